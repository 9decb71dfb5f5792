//! What `plan` shows.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Access, GroupId, InstanceId, Pause, PoolName, PoolResult, PoolStatus, Timestamp};
use crate::spec::{OnFailure, PoolStep, Zones};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan {
    pub time: Timestamp,
    pub rollout: String,
    pub cluster: ClusterName,
    pub pause: Option<Pause>,
    /// Control-plane pools first.
    pub pools: Vec<PoolPlan>,
    /// The nodes that are in no pool. `None` if some pool has not been listed.
    pub unpooled: Option<Vec<Unpooled>>,
    /// One for each place in the file that uses a plugin.
    pub plugins: Vec<Access>,
    /// The most severe first.
    pub concerns: Vec<Concern>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Unpooled {
    /// Who seems to manage them, going by their labels.
    pub manager: Option<String>,
    pub nodes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, derive_more::Display)]
#[display("{context} ({server})")]
pub struct ClusterName {
    pub context: String,
    pub server: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolPlan {
    #[serde(flatten)]
    pub status: PoolStatus,
    /// Whether it is a control plane that a cloud service runs, and so has no nodes.
    pub hosted: bool,
    pub max_surge: u32,
    pub max_unavailable: u32,
    pub canary: u32,
    /// How the new nodes differ from the outdated ones, for a person to read.
    pub differences: Vec<String>,
    pub procedure: Procedure,
    /// Whether an earlier run began the pool, and left something to finish or undo.
    pub unfinished: bool,
    /// Whether an earlier run has evicted workloads that are not known to be ready again.
    #[serde(skip)]
    pub has_unrecovered: bool,
    /// Whether an abort came after its last node was replaced, and before its last step had passed.
    #[serde(skip)]
    pub has_aborted_step: bool,
    /// Whether a rollback of it was aborted, and it has not been rolled since.
    #[serde(skip)]
    pub has_aborted_rollback: bool,
    /// Whether it has had no new template or target since then, so that its work is just the rest of that rollback.
    #[serde(skip)]
    pub is_half_rolled_back: bool,
    /// Whether its nodes are compared with the previous target, and not the file's.
    pub rolls_back: bool,
    pub last_result: Option<PoolResult>,
    /// Its target's revision, or else its groups' templates.
    #[serde(skip)]
    pub revisions: BTreeSet<String>,
    /// The images that its target stands for now, where the revision leaves those out.
    #[serde(skip)]
    pub unpinned_images: BTreeSet<String>,
    /// The UIDs of all its Nodes.
    #[serde(skip)]
    pub members: Vec<String>,
    /// The expected order of the nodes. The zones that new nodes land in may change it.
    pub order: Vec<PlannedNode>,
}

/// The pool's fields that say how its rollout goes.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Procedure {
    pub steps: Vec<PoolStep>,
    pub zones: Zones,
    pub after: Vec<String>,
    pub on_failure: OnFailure,
}

#[derive(Clone, Debug, Serialize)]
pub struct PlannedNode {
    pub node: Option<String>,
    pub instance: InstanceId,
    pub group: GroupId,
    pub zone: Option<String>,
    pub reason: String,
    /// How many pods would move.
    pub pods: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Concern {
    pub severity: Severity,
    pub pool: Option<PoolName>,
    /// A stable identifier, for scripts.
    pub code: String,
    pub message: String,
    pub remedy: Option<String>,
    /// All the pods, nodes, groups or APIs that it is about. The message may name only the first few.
    pub names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Blocker,
    Warning,
    Note,
}

impl Plan {
    pub fn is_blocked(&self) -> bool {
        self.concerns.iter().any(|concern| concern.severity == Severity::Blocker)
    }

    /// The groups that it would roll, with the template that each would be rolled to.
    pub fn templates(&self) -> BTreeMap<(PoolName, GroupId), String> {
        let groups = self.pools.iter().flat_map(|pool| pool.status.groups.iter().map(move |group| (pool, group)));
        let rolled = groups.filter(|(pool, group)| {
            pool.has_work_from_earlier_runs() || group.outdated > 0 || !pool.status.changes.is_empty()
        });
        rolled.map(|(pool, group)| ((pool.status.name.clone(), group.id.clone()), group.template.clone())).collect()
    }

    pub fn is_unfinished(&self) -> bool {
        self.pools.iter().any(|pool| pool.unfinished)
    }

    pub fn rolls_back(&self) -> bool {
        self.pools.iter().any(|pool| pool.rolls_back)
    }

    pub fn has_work(&self) -> bool {
        self.pools.iter().any(PoolPlan::has_work)
    }
}

impl PoolPlan {
    pub fn has_work(&self) -> bool {
        self.has_work_from_earlier_runs() || !self.status.is_up_to_date()
    }

    pub fn has_work_from_earlier_runs(&self) -> bool {
        self.unfinished || self.has_unrecovered || self.has_aborted_step
    }
}

impl Concern {
    pub fn new(severity: Severity, code: &str, message: impl Into<String>) -> Self {
        Self { severity, pool: None, code: code.to_owned(), message: message.into(), remedy: None, names: Vec::new() }
    }

    pub fn blocker(code: &str, message: impl Into<String>) -> Self {
        Self::new(Severity::Blocker, code, message)
    }

    pub fn warning(code: &str, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, message)
    }

    pub fn about(self, names: &[impl ToString]) -> Self {
        Self { names: names.iter().map(ToString::to_string).collect(), ..self }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }
}
