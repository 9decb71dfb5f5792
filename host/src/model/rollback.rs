//! What a rollback needs to know. The record has the part that may be shown, and a Secret the targets.
//!
//! Whatever a release has stored of either must open in every later one.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Failure, GroupId, InstanceId, PoolName};
use crate::spec::Version;

/// A pool's rollback state. It is kept after the rollout, so that a finished one can be rolled back too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RollbackState {
    #[serde(rename = "leg")]
    pub phase: RollbackPhase,
    /// Whether the pool is part of the latest rollout.
    pub is_latest: bool,
    /// The groups whose previous targets are saved. Under `swap` the first is the one to roll back to.
    pub groups: Vec<GroupId>,
    /// The highest kubelet version among the nodes to roll back to.
    pub kubelet: Option<Version>,
    /// Why the pool cannot be rolled back, if it cannot.
    pub obstacle: Option<String>,
    /// The revisions that its groups were last rolled to.
    #[serde(rename = "aims")]
    pub revisions: BTreeSet<String>,
    /// The revisions that this rollout targeted before those.
    #[serde(rename = "formerAims")]
    pub former_revisions: BTreeSet<String>,
    /// The revisions that its groups have been rolled back from, in any rollout.
    pub rejected: BTreeSet<String>,
    /// The templates that its groups had when its rollback was aborted.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub templates_at_abort: BTreeSet<String>,
    /// The failure that called for the rollback, and the new nodes that were failing validation then.
    pub cause: Option<Failure>,
    pub unfit: BTreeSet<InstanceId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RollbackPhase {
    /// The pool has left the previous target, and has not reached the new one.
    #[default]
    #[serde(rename = "outbound")]
    Forward,
    #[serde(rename = "arrived")]
    Completed,
    /// Every run goes on with the rollback, until that is done or aborted.
    #[serde(rename = "returning")]
    RollingBack,
    /// The pool has been rolled back, or something else has rolled it since.
    #[serde(rename = "returned")]
    RolledBack,
    /// Its rollback was aborted.
    #[serde(rename = "stranded")]
    Aborted,
}

/// All that a provider is told about what to roll to.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PinnedTarget {
    pub target: Value,
    pub version: Option<Version>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedTargets {
    pub pools: BTreeMap<PoolName, Saved>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<StoredFile>,
}

/// The rollout file of the latest run from a command line. Whoever can write to the cluster may have changed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredFile {
    pub spec: serde_json::Value,
    /// What its relative paths resolve against.
    pub directory: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    pub earlier: BTreeMap<GroupId, PinnedTarget>,
    /// The current target. The next rollout rolls back to it if the provider cannot tell a machine's template.
    pub latest: Option<PinnedTarget>,
}

/// Asks what some groups were made from before the rollout.
#[derive(Clone, Debug)]
pub struct PreviousTargetQuery {
    pub rollout: String,
    pub pool: PoolName,
    /// The groups, each with an instance whose template is the one to roll back to, if it has one.
    pub samples: Vec<(GroupId, Option<InstanceId>)>,
    /// Whether to save the targets that are found.
    pub should_save: bool,
    /// Whether to go on without the saved targets if the Secret may not be read, as `plan` does.
    pub is_secret_optional: bool,
}

impl RollbackState {
    /// Whether the rollout is in progress and could be rolled back.
    pub fn is_rolling_forward(&self) -> bool {
        self.phase == RollbackPhase::Forward && self.obstacle.is_none()
    }

    pub fn start_rollback(&mut self) {
        self.phase = RollbackPhase::RollingBack;
        self.rejected.extend(self.revisions.union(&self.former_revisions).cloned());
    }
}

/// Prints no fields, because a target may hold a secret.
impl fmt::Debug for PinnedTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PinnedTarget").finish_non_exhaustive()
    }
}
