//! Concerns about pods, gathered so that the plan stays short.

use std::collections::BTreeMap;

use crate::model::{Concern, Pod, some};

/// Pods that share a concern share a line.
#[derive(Default)]
pub struct PodConcerns(BTreeMap<Concern, Vec<String>>);

impl PodConcerns {
    /// Adds a concern, whose message is to follow the pods' names.
    pub fn add(&mut self, pod: &Pod, concern: Concern) {
        self.0.entry(concern).or_default().push(pod.name());
    }

    pub fn add_without_pod(&mut self, concern: Concern) {
        self.0.entry(concern).or_default();
    }

    pub fn into_concerns(self) -> impl Iterator<Item = Concern> {
        self.0.into_iter().map(|(concern, mut pods)| {
            pods.sort();
            let noun = match pods.len() {
                0 => return concern,
                1 => "pod",
                _ => "pods",
            };
            Concern { message: format!("{noun} {}: {}", some(&pods), concern.message), names: pods, ..concern }
        })
    }
}
