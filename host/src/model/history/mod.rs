//! What has happened in a rollout, over all its runs, for the summary, the estimate and the report.
//!
//! Nothing is decided by it. It is stored apart from the record, and is capped to fit a ConfigMap.

mod digest;
mod workload;

use std::{collections::BTreeMap, time::Duration};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Event, EventKind, InstanceId, Phase, PoolName, PoolStatus, Step, Timestamp, Wait};
use crate::spec::printable;

pub use digest::PoolDigest;
pub use workload::{WorkloadHistory, WorkloadReading};

const MAX_LANES: usize = 2000;
const MAX_SPANS: usize = 8;
const MAX_WORKLOADS: usize = 150;
const MAX_WAIT_SPANS: usize = 200;
const MAX_RUNNERS: usize = 20;
const MAX_SAMPLES: usize = 4000;
const MAX_NOTES: usize = 200;
const MAX_HOLDUPS: usize = 100;
const MAX_TEXT_LENGTH: usize = 300;

/// Milliseconds since the history began, or a duration in milliseconds.
pub type Millis = u64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct History {
    pub began: Timestamp,
    pub length: Millis,
    /// Whether every pool has ended up to date, rolled back or aborted. The next run then begins a new history.
    pub is_over: bool,
    pub pools: BTreeMap<PoolName, PoolHistory>,
    /// The time spent waiting, by what blocked the rollout, such as `PodDisruptionBudget shop/web`.
    pub holdups: BTreeMap<String, Holdup>,
    pub notes: Vec<(Millis, String)>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cluster: String,
    /// Who has run it, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runners: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub latest: Vec<PoolDigest>,
    /// The first workloads whose pods were moved, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub workloads: BTreeMap<String, WorkloadHistory>,
    /// Whether more workloads were moved than that has room for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_workloads: bool,
    /// The latest status in this run, with its time. The time between runs is not counted.
    #[serde(skip)]
    last: Option<(Millis, Vec<PoolStatus>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PoolHistory {
    pub phase: Phase,
    pub removed: u32,
    pub updated: u32,
    pub pods_moved: u32,
    /// The time in which the pool had nodes joining or retiring.
    pub working: Millis,
    /// The value of `working` when the latest node was done.
    pub worked: Millis,
    /// The time spent in each step, summed over the pool's nodes.
    pub spent: BTreeMap<Step, Millis>,
    pub lanes: BTreeMap<InstanceId, Lane>,
    /// Whether some nodes have no lane, because `MAX_LANES` was reached.
    pub is_cut: bool,
    pub capacity: Vec<Sample>,
    /// How the new nodes differ from the old, as the plan said.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<String>,
    /// When it was held up, by keys of `holdups`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<(String, Millis, Millis)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Lane {
    pub name: String,
    pub spans: Vec<(Step, Millis, Millis)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<NodeResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods_moved: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "lowercase")]
pub enum NodeResult {
    Added,
    Removed,
    Updated,
    Restored,
    Vanished,
    Failed,
}

/// A pool's capacity from that time on: serving nodes, the fewest allowed, machines, and the most allowed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample(pub Millis, pub [u32; 4]);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holdup {
    /// The kind of wait, as in a wait's `for` field.
    pub kind: String,
    /// The name of the PodDisruptionBudget, workload or plugin.
    pub name: Option<String>,
    pub time: Millis,
    /// The latest message of the wait.
    pub detail: String,
}

impl History {
    pub fn new(began: Timestamp) -> Self {
        Self { began, ..Self::default() }
    }

    /// Notes the start of a run. `differences` are by pool.
    pub fn add_run(&mut self, cluster: String, runner: &str, differences: &BTreeMap<PoolName, Vec<String>>) {
        self.cluster = cluster;
        self.runners.truncate(MAX_RUNNERS - 1);
        self.runners.push(runner.to_owned());
        for (name, differences) in differences.iter().filter(|(_, it)| !it.is_empty()) {
            let pool = self.pools.entry(name.clone()).or_default();
            if pool.differences.is_empty() {
                pool.differences = differences.iter().take(10).map(|it| printable(it, MAX_TEXT_LENGTH)).collect();
            }
        }
    }

    pub fn add_reading(&mut self, reading: &WorkloadReading) {
        let at = self.extend_to(reading.time);
        if self.workloads.len() < MAX_WORKLOADS || self.workloads.contains_key(&reading.name) {
            self.workloads.entry(reading.name.clone()).or_default().add(at, reading);
        } else {
            self.lacks_workloads = true;
        }
    }

    pub fn add_event(&mut self, event: &Event) {
        let at = self.extend_to(event.time);
        if let Some(pool) = event.pool.as_ref().map(|name| self.pools.entry(name.clone()).or_default()) {
            pool.removed += u32::from(event.what == EventKind::Removed);
            pool.updated += u32::from(event.what == EventKind::Updated);
            if matches!(event.what, EventKind::Removed | EventKind::Updated) {
                pool.worked = pool.working;
            }
            pool.pods_moved +=
                u32::from(matches!(event.what, EventKind::Evicted { .. } | EventKind::PodDeleted { .. }));
            if let Some(lane) = event.instance.as_ref().and_then(|instance| pool.lanes.get_mut(instance)) {
                lane.add_event(&event.what);
            }
        }
        if event.what.is_milestone() {
            let subject = event.pool.iter().chain(&event.node).map(|name| format!("{name}: ")).join("");
            self.notes.push((at, printable(&format!("{subject}{}", event.what), MAX_TEXT_LENGTH)));
            // The beginning and the end matter most.
            if self.notes.len() > MAX_NOTES {
                self.notes.remove(MAX_NOTES / 2);
            }
        }
    }

    /// Records the pools' status. The time since the last call is attributed to the previous status.
    pub fn add_status(&mut self, time: Timestamp, pools: Vec<PoolStatus>) {
        let now = self.extend_to(time);
        if let Some((then, before)) = self.last.take() {
            before.iter().for_each(|pool| self.add_node_time(pool, then, now));
            self.add_wait_time(&before, now - then);
            for status in &before {
                self.pools
                    .get_mut(&status.name)
                    .into_iter()
                    .for_each(|it| it.add_waits(status, then, now, before.len()));
            }
        }
        for status in pools.iter().filter(|pool| !pool.groups.is_empty()) {
            let pool = self.pools.entry(status.name.clone()).or_default();
            pool.phase = status.phase;
            pool.sample(now, status, MAX_SAMPLES / pools.len());
        }
        // A rollback also ends the rollout of the pools that it has stopped.
        let has_rolled_back = self.pools.values().any(|pool| pool.phase == Phase::RolledBack);
        self.is_over =
            self.pools.values().all(|it| it.phase.is_conclusive() || (has_rolled_back && it.phase == Phase::Stopped));
        self.latest = pools.iter().map(PoolDigest::from).collect();
        self.last = Some((now, pools));
    }

    /// Estimates the time left from the pool's pace so far and its soaks. Waits for a person or other pools are left
    /// out.
    pub fn time_left(&self, status: &PoolStatus) -> Option<Duration> {
        let pool = self.pools.get(&status.name)?;
        let is_going = matches!(status.phase, Phase::Rolling | Phase::RollingBack | Phase::Soaking);
        let per_node = pool.worked.checked_div((pool.removed + pool.updated).into()).filter(|_| is_going)?;
        let under_way = pool.working.saturating_sub(pool.worked).min(per_node);
        let left = per_node.saturating_mul(status.outdated.into()).saturating_sub(under_way);
        Some(Duration::from_millis(left) + status.soak_left)
    }

    /// Returns what blocked the rollout for a second or more, the longest first.
    pub fn worst_holdups(&self) -> impl Iterator<Item = (&String, &Holdup)> {
        self.holdups.iter().filter(|(_, it)| it.time >= 1000).sorted_by_key(|(_, it)| std::cmp::Reverse(it.time))
    }

    /// Extends the history to `time`, and returns its length. That never shrinks, as another runner's clock may be
    /// behind.
    fn extend_to(&mut self, time: Timestamp) -> Millis {
        self.length = self.length.max(time.duration_since(self.began).as_millis().try_into().unwrap_or_default());
        self.length
    }

    fn add_node_time(&mut self, status: &PoolStatus, from: Millis, to: Millis) {
        let has_room = self.pools.values().map(|pool| pool.lanes.len()).sum::<usize>() < MAX_LANES;
        let Some(pool) = self.pools.get_mut(&status.name).filter(|_| !status.nodes.is_empty()) else { return };
        pool.working += to - from;
        for node in &status.nodes {
            *pool.spent.entry(node.step).or_default() += to - from;
            if !has_room && !pool.lanes.contains_key(&node.instance) {
                pool.is_cut = true;
                continue;
            }
            let lane = pool.lanes.entry(node.instance.clone()).or_default();
            lane.name = node.node.clone().unwrap_or(std::mem::take(&mut lane.name));
            let is_full = lane.spans.len() >= MAX_SPANS;
            match lane.spans.last_mut() {
                Some((step, _, end)) if is_full || (*step == node.step && *end == from) => *end = to,
                _ if to > from => lane.spans.push((node.step, from, to)),
                _ => {}
            }
        }
    }

    fn add_wait_time(&mut self, pools: &[PoolStatus], time: Millis) {
        let waits = pools.iter().flat_map(|pool| pool.nodes.iter().flat_map(|it| &it.waiting).chain(&pool.waiting));
        for ((kind, name), wait) in waits.filter_map(|wait| Some((blocker_of(wait)?, wait))).unique_by(|(it, _)| *it) {
            let new = || Holdup { kind: kind.to_owned(), name: name.cloned(), ..Holdup::default() };
            let holdup = self.holdups.entry(blocker_label(kind, name)).or_insert_with(new);
            (holdup.time, holdup.detail) = (holdup.time + time, printable(&wait.to_string(), MAX_TEXT_LENGTH));
        }
        if self.holdups.len() > 2 * MAX_HOLDUPS {
            let worst = self.worst_holdups().take(MAX_HOLDUPS).map(|(name, it)| (name.clone(), it.clone()));
            self.holdups = worst.collect();
        }
    }
}

impl Lane {
    fn add_event(&mut self, what: &EventKind) {
        match what {
            EventKind::Evicted { .. } | EventKind::PodDeleted { .. } => *self.pods_moved.get_or_insert(0) += 1,
            EventKind::Failed { .. } => self.result = Some(NodeResult::Failed),
            EventKind::Updated => self.result = Some(NodeResult::Updated),
            EventKind::Vanished => self.result = Some(NodeResult::Vanished),
            EventKind::Removed if self.result != Some(NodeResult::Failed) => self.result = Some(NodeResult::Removed),
            EventKind::Validated => self.result = self.result.or(Some(NodeResult::Added)),
            EventKind::Restored { .. } => self.result = self.result.or(Some(NodeResult::Restored)),
            _ => {}
        }
    }
}

impl PoolHistory {
    /// Extends or begins a span for each cause that holds the pool up. Once there are too many, the shortest goes.
    fn add_waits(&mut self, status: &PoolStatus, from: Millis, to: Millis, pools: usize) {
        let waits = status.waiting.iter().chain(status.nodes.iter().flat_map(|node| &node.waiting));
        for (kind, name) in waits.filter(|wait| !wait.is_routine()).filter_map(blocker_of).unique() {
            let label = blocker_label(kind, name);
            match self.waits.iter_mut().rfind(|(it, _, end)| *it == label && *end == from) {
                Some((_, _, end)) => *end = to,
                None => self.waits.push((label, from, to)),
            }
        }
        let shortest = |waits: &[(String, Millis, Millis)]| {
            waits.iter().position_min_by_key(|(_, from, end)| (*end == to, end.saturating_sub(*from)))
        };
        while let Some(index) = (self.waits.len() > MAX_WAIT_SPANS / pools).then(|| shortest(&self.waits)).flatten() {
            self.waits.remove(index);
        }
    }

    fn sample(&mut self, now: Millis, status: &PoolStatus, most: usize) {
        let PoolStatus { size, serving, machines, window, .. } = *status;
        let counts = [serving, size.saturating_sub(window.unavailable), machines, size + window.surge];
        self.capacity.pop_if(|last| last.0 == now);
        if self.capacity.last().is_none_or(|last| last.1 != counts) {
            self.capacity.push(Sample(now, counts));
        }
        if self.capacity.len() > most.max(2) {
            self.capacity = self.capacity.chunks(2).map(|pair| pair[0].worst_with(pair[pair.len() - 1])).collect();
        }
    }
}

impl Sample {
    /// Merges two samples into their extremes, so that downsampling hides no dip and no peak.
    fn worst_with(self, Self(_, [serving, floor, machines, ceiling]): Self) -> Self {
        let Self(at, own) = self;
        Self(at, [own[0].min(serving), own[1].min(floor), own[2].max(machines), own[3].max(ceiling)])
    }
}

fn blocker_of(wait: &Wait) -> Option<(&'static str, Option<&String>)> {
    Some(match wait {
        Wait::Budget { budget, .. } | Wait::UnhealthyWorkload { budget, .. } => ("budget", Some(budget)),
        Wait::LastReplica { workload, .. } => ("last-replica", Some(workload)),
        Wait::MaxUnavailable { workload, .. } | Wait::Recovery { workload, .. } => ("workload", Some(workload)),
        Wait::Policy { plugin, .. } => ("policy", Some(plugin)),
        Wait::Hook { plugin, .. } => ("hook", Some(plugin)),
        Wait::Validator { plugin, .. } => ("validator", Some(plugin)),
        Wait::Soak { .. } => ("soak", None),
        Wait::Approval { .. } => ("approval", None),
        Wait::Resume { .. } => ("resume", None),
        _ => return None,
    })
}

fn blocker_label(kind: &str, name: Option<&String>) -> String {
    match (kind, name) {
        ("last-replica", Some(name)) => format!("the last replica of {name}"),
        ("budget", Some(name)) => format!("PodDisruptionBudget {name}"),
        ("workload", Some(name)) => name.clone(),
        (_, Some(name)) => format!("{kind} {name}"),
        ("resume", None) => "pauses".to_owned(),
        (_, None) => format!("{kind}s"),
    }
}
