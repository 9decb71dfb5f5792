//! The durable record of a rollout. It grows with the nodes in flight, not with the pools.
//!
//! Whatever a release has stored must open in every later one: add fields with defaults, and raise
//! `FORMAT` for a change that an older release must not misread.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    Bounds, Ending, Failure, Group, GroupId, InstanceId, Moved, NewMachines, Operation, PoolName, Recovery, Resize,
    Retirement, RollbackState, SizeLedger, Superseded, Timestamp, Uid, Unrecovered,
};
use crate::spec::PoolStep;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    format: u32,
    /// The runner that wrote it last, and how many writes there have been.
    pub written_by: String,
    pub revision: u64,
    /// The digest of the rollout file with which a pool was last begun or resumed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub file_digest: String,
    /// The pools that have been begun and not cleaned up.
    pub pools: BTreeMap<PoolName, PoolRecord>,
    /// What `--force` is replacing. It is kept until every pool in it is done.
    pub forced: BTreeMap<PoolName, Forced>,
    /// How far each pool has come through its steps. It outlasts a run that stops early.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub steps: BTreeMap<PoolName, StepProgress>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[serde(rename = "waysBack")]
    pub rollbacks: BTreeMap<PoolName, RollbackState>,
    /// The workloads that each pool has evicted and that have not recovered. They are kept after a failed run.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unrecovered: BTreeMap<PoolName, Unrecovered>,
    /// Whether the latest rollout is still in progress. A pool that begins now is then part of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_open: bool,
    /// How each pool's last rollout ended.
    pub results: BTreeMap<PoolName, PoolResult>,
    /// When a cloud was last written to. The next runner's first listings may not show that write yet.
    pub wrote_at: Option<Timestamp>,
    /// For each pool of the file, the last few facts that its listing has outdated. By them the next runner tells a
    /// listing from before this one's writes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub superseded: BTreeMap<PoolName, Vec<Superseded>>,
    /// For each pool of the file, the groups with its stamp that are known to serve this cluster without naming it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub adopted: BTreeMap<PoolName, BTreeSet<GroupId>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PoolRecord {
    /// The provider plugin, which gives the group IDs their meaning.
    pub plugin: String,
    /// A hash of the provider's config in the last run, which selects the groups.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub config_digest: String,
    /// The components that the last run used, by the plugin's name.
    pub digests: BTreeMap<String, String>,
    /// Under `zones: one-at-a-time`, the zone in which the pool has nodes down or not yet replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// The instances that were there at the start.
    #[serde(rename = "veterans")]
    pub preexisting: InstanceSnapshot,
    /// Whether it has been checked that no other rollout holds these groups.
    pub claimed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_rolling_back: bool,
    pub canary_passed: bool,
    /// Whether an evicted pod's replacement has run on a new node. Until then old nodes are drained one at a time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "hasMovedPods")]
    pub has_run_moved_pod: bool,
    /// The DaemonSets that had no ready pod on the old nodes, and so say nothing about a new node's health.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub broken_daemon_sets: BTreeSet<Uid>,
    /// The load balancers in which no old node was healthy at the start, and so no new one needs to be.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unused_balancers: BTreeSet<String>,
    /// How many unschedulable pods each controller had at the start.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub backlog: BTreeMap<Uid, u32>,
    /// How many nodes have been updated in place to the present target.
    pub updated: u32,
    pub groups: BTreeMap<GroupId, GroupRecord>,
    /// The operation that creates a swap's new group, and the bounds that the group inherits from the old ones.
    pub creation: Option<Operation>,
    pub inherited_bounds: Option<Bounds>,
    /// The groups that had the pool's stamp before that creation, and may be another cluster's. Release 0.1 did not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub foreign_groups: Option<BTreeSet<GroupId>>,
    /// The operation that sets the final bounds, once the holds are released.
    pub bounding: Option<Operation>,
    pub retiring: BTreeMap<InstanceId, Retirement>,
    /// The workloads that have yet to recover, by the instance that was drained, which may be gone.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub recovering: BTreeMap<InstanceId, Recovery>,
    /// How many ready pods each controller had before the drain of a node that failed validation began.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ready_before_unfit: BTreeMap<Uid, u32>,
    /// The new instances on which pods have failed.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub pods_failed_on: BTreeSet<InstanceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "evening")]
    pub zone_rebalance: Option<ZoneRebalance>,
    /// Nodes that could not be drained under `onTimeout: skip`, and changes that could not be undone. The key is the
    /// ID of the instance or the group, and is empty for the pool as a whole.
    #[serde(rename = "setAside")]
    pub nonfatal_failures: BTreeMap<String, Failure>,
    /// The state of each hook call, by `POINT/INSTANCE/INDEX`.
    pub hooks: BTreeMap<String, HookRun>,
    pub rolled: u32,
    /// When a node was last cordoned or removed, for `interval`.
    pub moved_at: Option<Timestamp>,
    /// The reason why the pool's temporary changes are being undone.
    #[serde(rename = "unwinding")]
    pub undo_reason: Option<Failure>,
    /// The reason why the last runner left the pool as it stood.
    pub halted: Option<Failure>,
    /// Set once only holds and marks are left to clean up.
    pub closing: Option<Ending>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StepProgress {
    /// The file's steps, and the groups and templates that they are about.
    pub steps: Vec<PoolStep>,
    pub groups: BTreeSet<GroupId>,
    #[serde(rename = "aims")]
    pub revisions: BTreeSet<String>,
    pub passed: usize,
    /// When the current step began to soak, and when it began to wait for approval.
    pub soaking_since: Option<Timestamp>,
    pub awaiting_approval_since: Option<Timestamp>,
    /// Whether the rollout was aborted with no old node left. Nothing is to be undone, but the step has yet to pass.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_aborted: bool,
    /// Up to a fixed number of the workloads that have been moved whole, for the next soak to watch.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub moved: BTreeMap<Uid, Moved>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GroupRecord {
    /// What the group is being rolled to: the target's revision, or else its own template.
    pub template: String,
    /// Its instances in each zone at the start.
    pub zones: BTreeMap<String, u32>,
    #[serde(flatten)]
    pub ledger: SizeLedger,
    /// Whether this rollout created the group.
    pub is_new: bool,
    pub update: Option<Operation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Timestamp>,
    pub deletion: Option<Operation>,
    /// New instances that someone has labelled to be skipped, and that no longer count as surge.
    pub left_out: BTreeSet<InstanceId>,
    pub resize: Option<Resize>,
    pub grown_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "NewMachines::is_default")]
    pub new_machines: NewMachines,
    pub hold: Option<Hold>,
}

/// The latest node that was chosen to be replaced for its zone alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ZoneRebalance {
    pub instance: InstanceId,
    /// The sum of the squares of the zones' counts, at that time.
    pub unevenness: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Hold {
    /// The group's bounds before the hold, and those that the hold was asked to cover.
    pub before: Bounds,
    pub room: Bounds,
    /// Whether the group had automation that the hold was to stop.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stops_automation: bool,
    /// Whether the instances had no protection from scale-in, which the provider may add without being asked.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacked_protection: bool,
    /// Whether it also protects the instances from scale-in.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub protects: bool,
    /// The provider's note on how to undo it.
    pub undo: Option<String>,
    pub holding: Option<Operation>,
    pub releasing: Option<Operation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HookRun {
    Running(Operation),
    Done,
}

/// The instances that existed at some moment, without a list of them all. It goes by the API
/// server's clock alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InstanceSnapshot {
    pub joined_before: Timestamp,
    /// The instances that had no Node, or that joined in the last second, whose timestamp a later one might share.
    pub also: BTreeSet<InstanceId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Forced {
    #[serde(rename = "cohort")]
    pub snapshot: InstanceSnapshot,
    pub done: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolResult {
    pub at: Timestamp,
    pub rolled: u32,
    #[serde(flatten)]
    pub ending: Ending,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("it is in format {0}, which a later release of noderoll wrote; use that release")]
    TooNew(u32),
    #[error("it is damaged ({0})")]
    Damaged(#[from] serde_json::Error),
}

impl Default for Record {
    fn default() -> Self {
        let (written_by, revision, file_digest, pools, forced, steps, results, wrote_at) = Default::default();
        let (rollbacks, unrecovered, is_open, superseded, adopted) = Default::default();
        Self {
            format: FORMAT,
            written_by,
            revision,
            file_digest,
            pools,
            forced,
            steps,
            rollbacks,
            unrecovered,
            is_open,
            results,
            wrote_at,
            superseded,
            adopted,
        }
    }
}

impl Record {
    pub fn parse(text: &str) -> Result<Self, RecordError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        match serde_json::from_str::<Header>(text)?.format {
            ..=FORMAT => Ok(serde_json::from_str(text)?),
            later => Err(RecordError::TooNew(later)),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("the record's maps all have string keys")
    }

    /// Whether one of its unfinished pools has this group.
    ///
    /// Group IDs recur across regions, so a group with the same ID is another one if its zones are in another region.
    /// A zone's name is taken to be its region's and one more character, as in `us-east-1a` and `westeurope-2`.
    pub fn holds(&self, plugin: &str, group: &Group) -> bool {
        let region = |zone: &String| zone.chars().rev().skip(1).collect::<String>();
        let own: BTreeSet<String> = group.instances.iter().flat_map(|instance| &instance.zone).map(region).collect();
        let mut with_same_id =
            self.pools.values().filter(|it| it.plugin == plugin).flat_map(|it| it.groups.get(&group.id));
        with_same_id
            .any(|it| own.is_empty() || it.zones.is_empty() || it.zones.keys().any(|zone| own.contains(&region(zone))))
    }
}

impl PoolRecord {
    /// Whether the pool has given up on the instance or the group with this ID, and goes on without it.
    pub fn has_given_up(&self, id: &str) -> bool {
        self.nonfatal_failures.contains_key(id)
    }

    /// Whether every group is at its owner's size, and no resize is open.
    pub fn has_owners_sizes(&self) -> bool {
        self.groups.values().all(GroupRecord::has_owners_size)
    }

    /// Whether the pool has no temporary change that would have to be undone.
    pub fn is_untouched(&self) -> bool {
        self.retiring.is_empty() && self.groups.values().all(|group| group.ledger.surge() == 0 && group.hold.is_none())
    }

    /// The instances that are being retired, or whose pods have yet to recover. One may be named twice.
    pub fn nodes_in_flight(&self) -> impl Iterator<Item = &InstanceId> {
        self.retiring.keys().chain(self.recovering.keys())
    }

    pub fn has_nodes_in_flight(&self) -> bool {
        self.nodes_in_flight().next().is_some()
    }

    /// Whether the record says anything about this instance or its Node.
    pub fn names(&self, instance: &InstanceId, node: &str) -> bool {
        self.retiring.iter().any(|(id, retirement)| id == instance || retirement.node_name() == Some(node))
            || self.has_given_up(instance)
            || self.recovering.contains_key(instance)
            || self.pods_failed_on.contains(instance)
            || self.groups.values().any(|group| group.new_machines.instances().contains(instance))
            || self.zone_rebalance.as_ref().is_some_and(|it| it.instance == *instance)
    }
}

impl GroupRecord {
    pub fn has_owners_size(&self) -> bool {
        self.ledger.surge() == 0 && self.resize.is_none()
    }
}

impl InstanceSnapshot {
    pub fn contains(&self, instance: &InstanceId, joined: Option<Timestamp>) -> bool {
        joined.is_some_and(|joined| joined < self.joined_before) || self.also.contains(instance)
    }
}

/// The pool that `perGroup` makes of one group.
pub fn split_name(declared: &str, group: &str) -> PoolName {
    format!("{declared}/{group}")
}

/// The pool of the file that a pool was made from.
pub fn declared_name(pool: &str) -> &str {
    pool.split_once('/').map_or(pool, |(declared, _)| declared)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Never edit that file: clusters have records like it.
    #[test]
    fn a_record_in_format_1_opens_whole() {
        let stored = include_str!("record-format-1.json");
        let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();

        assert_eq!(json(&Record::parse(stored).unwrap().to_json()), json(stored));
    }
}
