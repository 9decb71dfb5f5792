//! How ready each workload was before the drains that are under way, and what each of those has taken from it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use itertools::Itertools;

use super::workloads::{controller_of, expected_of};
use crate::model::{ClusterView, Expected, Pod, Recovery, Timestamp, Uid};

/// Across all pools, by the UID of the pods' controller.
#[derive(Debug, Default)]
pub struct Disruptions {
    workloads: HashMap<Uid, Disruption>,
    entries: usize,
    /// How ready the workloads were before the drains of nodes that have failed validation. No recovery waits for those pods.
    before_unfit: HashMap<Uid, u32>,
}

#[derive(Debug, Default)]
struct Disruption {
    ready_before: u32,
    shares: Vec<Share>,
}

/// One drain's part in a disruption. Drains are in the order in which they are expected to recover.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Share {
    has_more_to_evict: bool,
    since: Timestamp,
    node: Arc<str>,
    evicted: u32,
}

/// With more workloads than this in the record, no further drain begins, so that the record fits its ConfigMap.
const MAX_ENTRIES: usize = 2500;

impl Disruptions {
    pub fn new<'r>(cluster: &ClusterView, recoveries: impl Iterator<Item = &'r Recovery>) -> Self {
        let mut all = Self::default();
        for recovery in recoveries {
            let node: Arc<str> = recovery.node.as_str().into();
            let pods = cluster.pods_on(&node).filter(|pod| pod.is_ready());
            let left = pods.filter_map(|pod| Some(pod.metadata.controller()?.uid.as_str())).counts();
            for (uid, expected) in &recovery.workloads {
                let left = left.get(uid.as_str()).map_or(0, |count| *count as u32);
                let disruption = all.workloads.entry(uid.clone()).or_default();
                disruption.ready_before = disruption.ready_before.max(expected.ready);
                let (evicted, since) = (expected.moved.saturating_sub(left), recovery.since);
                disruption.shares.push(Share { has_more_to_evict: left > 0, since, node: node.clone(), evicted });
            }
            all.entries += recovery.workloads.len();
        }
        all
    }

    pub fn with_unfit<'r>(self, ready: impl Iterator<Item = (&'r Uid, &'r u32)>) -> Self {
        Self { before_unfit: ready.map(|(uid, ready)| (uid.clone(), *ready)).into_grouping_map().max(), ..self }
    }

    pub fn is_full(&self) -> bool {
        self.entries >= MAX_ENTRIES
    }

    /// Counts workloads that have been added to the record since.
    pub fn reserve(&mut self, entries: usize) {
        self.entries += entries;
    }

    /// Like `ready_before`, but also before the drains of nodes that have failed validation. Evictions are limited by this.
    pub fn ready_before_any_drain(&self, controller: &str) -> Option<u32> {
        self.ready_before(controller).max(self.before_unfit.get(controller).copied())
    }

    pub fn ready_before(&self, controller: &str) -> Option<u32> {
        Some(self.workloads.get(controller)?.ready_before)
    }

    /// How many of a workload's missing pods the drains after this node's will answer for. Otherwise the drains of a
    /// large workload would all wait for the slowest. The last has none to pass on, so no missing pod is forgotten.
    pub fn evicted_after(&self, node: &str, controller: &str) -> u32 {
        let shares = self.workloads.get(controller).map_or(&[][..], |disruption| &disruption.shares);
        let own = shares.iter().filter(|share| *share.node == *node).max();
        shares.iter().filter(|share| own.is_some_and(|own| *share > own)).map(|share| share.evicted).sum()
    }

    /// What to expect of the workloads of these pods, which are about to be evicted.
    pub fn expect<'p>(
        &self,
        cluster: &ClusterView,
        pods: impl Iterator<Item = &'p Arc<Pod>>,
        start_first: bool,
    ) -> BTreeMap<Uid, Expected> {
        let by_controller = pods.filter_map(|pod| Some((controller_of(cluster, pod, start_first)?, pod)));
        let expected = by_controller.into_group_map().into_iter().map(move |(uid, pods)| {
            let ready = cluster.count_ready_pods_of(uid);
            let ready = ready.max(self.ready_before(uid).unwrap_or_default());
            (uid.to_owned(), Expected { moved: pods.len() as u32, ..expected_of(cluster, pods[0], ready) })
        });
        expected.collect()
    }
}
