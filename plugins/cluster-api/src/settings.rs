//! What a group must be told so that later Machines match the pool.

use std::collections::{BTreeMap, BTreeSet};

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Bounds, Pool, PoolSettings};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::objects::{Scalable, Taint, key};
use crate::target::Target;

/// A merge patch for a group, and what it does in words.
#[derive(Default)]
pub struct Changes {
    pub patch: Value,
    words: Vec<String>,
}

/// The labels, and the taints as `key:effect`, that noderoll put in a template and so may take off.
#[derive(Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
struct Carried {
    labels: BTreeSet<String>,
    taints: BTreeSet<String>,
}

impl Changes {
    pub fn of_template(pool: &Pool, group: &Scalable) -> Result<Self> {
        let mut changes = Self::default();
        pool.target::<Target>()?.iter().for_each(|target| changes.set_template(group, target));
        Ok(changes)
    }

    pub fn for_group(pool: &Pool, group: &Scalable) -> Result<Self> {
        let mut changes = Self::of_template(pool, group)?;
        if pool.target::<Target>()?.is_some() {
            changes.set_drain_timeout(group, pool.settings.drain_timeout_seconds);
        }
        changes.set_labels_and_taints(group, &pool.settings);
        if let Some(size) = pool.settings.size {
            changes.set_autoscaling(group, size);
        }
        Ok(changes)
    }

    pub fn summary(&self) -> Option<String> {
        (!self.words.is_empty()).then(|| self.words.join("; "))
    }

    pub fn annotate(&mut self, key: &str, value: Option<&str>, words: String) {
        self.patch["metadata"]["annotations"][key] = json!(value);
        self.words.push(words);
    }

    fn machine_spec(&mut self) -> &mut Value {
        &mut self.patch["spec"]["template"]["spec"]
    }

    fn set_template(&mut self, group: &Scalable, target: &Target) {
        let wanted = target.applied_to(group.blueprint());
        if let Some(difference) = group.blueprint().difference(&wanted) {
            // Its nulls take off the other kind of bootstrap.
            *self.machine_spec() = json!(wanted);
            self.words.push(format!("its template has {difference}"));
        }
    }

    fn set_drain_timeout(&mut self, group: &Scalable, seconds: u64) {
        let seconds = seconds.min(i32::MAX as u64);
        if group.spec.template.spec.deletion.node_drain_timeout_seconds != seconds {
            self.machine_spec()["deletion"]["nodeDrainTimeoutSeconds"] = json!(seconds);
            self.words.push(format!("its drain timeout is to be {seconds}s"));
        }
    }

    fn set_labels_and_taints(&mut self, group: &Scalable, settings: &PoolSettings) {
        let before: Carried =
            group.annotation(key::CARRIED).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let template = &group.spec.template;
        let (labels, label_keys) = carry(&template.metadata.labels, &settings.node_labels, &before.labels);
        let found_taints = by_key(template.spec.taints.iter().cloned());
        let wanted_taints = by_key(settings.node_taints.iter().map(|it| for_machines(it, &template.spec.taints)));
        let (taints, taint_keys) = carry(&found_taints, &wanted_taints, &before.taints);
        let after = Carried { labels: label_keys, taints: taint_keys };
        if labels == template.metadata.labels && taints == found_taints && after == before {
            return;
        }
        for key in before.labels.union(&after.labels) {
            self.patch["spec"]["template"]["metadata"]["labels"][key] = json!(labels.get(key));
        }
        if taints != found_taints {
            // The API refuses an empty list.
            self.machine_spec()["taints"] = json!((!taints.is_empty()).then(|| Vec::from_iter(taints.values())));
        }
        let record = (after != Carried::default()).then(|| json!(after).to_string());
        self.annotate(key::CARRIED, record.as_deref(), "its template's labels or taints differ from the pool's".into());
    }

    fn set_autoscaling(&mut self, group: &Scalable, size: Bounds) {
        let Some(max) = size.max else { return };
        let (min, max) = if size.min == max { (0, 0) } else { (size.min, max) };
        for (key, end, wanted) in [(key::AUTOSCALER_MIN, "minimum", min), (key::AUTOSCALER_MAX, "maximum", max)] {
            let wanted = wanted.to_string();
            if group.annotation(key) != Some(&wanted) {
                self.annotate(key, Some(&wanted), format!("its autoscaling {end} is to be {wanted}"));
            }
        }
    }
}

/// The range that the autoscaler keeps it in. A maximum of 0 turns the autoscaler off.
pub fn autoscaling(group: &Scalable) -> Option<Bounds> {
    let [min, max] = [key::AUTOSCALER_MIN, key::AUTOSCALER_MAX].map(|key| group.annotation(key)?.parse::<u32>().ok());
    Some(Bounds::new(min?, max.filter(|&max| max > 0)?))
}

/// The entries as they should be, and which of them are ours then. One that was there already stays its author's.
fn carry<T: Clone + PartialEq>(
    found: &BTreeMap<String, T>,
    wanted: &BTreeMap<String, T>,
    ours: &BTreeSet<String>,
) -> (BTreeMap<String, T>, BTreeSet<String>) {
    let theirs = found.iter().filter(|(key, _)| !ours.contains(*key));
    let entries = theirs.chain(wanted).map(|(key, value)| (key.clone(), value.clone())).collect();
    let claimed = wanted.iter().filter(|(key, value)| ours.contains(*key) || found.get(*key) != Some(value));
    (entries, claimed.map(|(key, _)| key.clone()).collect())
}

fn by_key(taints: impl Iterator<Item = Taint>) -> BTreeMap<String, Taint> {
    taints.map(|taint| (format!("{}:{}", taint.key, taint.effect), taint)).collect()
}

/// `Always` reaches the Nodes of all the group's Machines at once, where `NoExecute` would delete pods past
/// their budgets. A taint that the template has already stays as it is.
fn for_machines(taint: &noderoll_sdk::kube::Taint, found: &[Taint]) -> Taint {
    let (key, value, effect) = (taint.key.clone(), taint.value.clone().unwrap_or_default(), taint.effect.clone());
    let same = found.iter().find(|it| (&it.key, &it.value, &it.effect) == (&key, &value, &effect));
    let propagation = if effect == "NoExecute" { "OnInitialization" } else { "Always" }.into();
    same.cloned().unwrap_or(Taint { key, value, effect, propagation })
}
