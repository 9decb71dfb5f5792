//! The JSON that policies, validators and hooks are given. `docs/plugin-contract.md` describes it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{GroupId, InstanceId, Node, ObjectRef, Pod, Timestamp};
use crate::spec::Role;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Context {
    pub now: Timestamp,
    pub rollout: String,
    pub activity: Activity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolContext>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<InstanceContext>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Arc<Node>>,
    pub pods: Vec<Arc<Pod>>,
    pub daemon_sets: Vec<ObjectRef>,
    pub in_flight: Vec<InFlight>,
}

/// What noderoll is doing when it calls the plugin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activity {
    #[default]
    Rollout,
    Soak,
    Rollback,
    /// `noderoll drain`.
    Drain,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PoolContext {
    pub name: String,
    #[serde(default)]
    pub role: Role,
    pub size: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InstanceContext {
    pub id: InstanceId,
    pub group: GroupId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outdated: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct InFlight {
    pub pool: String,
    pub node: Arc<Node>,
    pub pods: Vec<Arc<Pod>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct HookEvent {
    #[serde(rename = "type")]
    pub point: HookPoint,
    pub message: String,
    #[serde(flatten)]
    pub context: Context,
    #[serde(flatten)]
    pub overview: Option<Overview>,
}

/// What an announcement tells besides its message.
#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    pub cluster: String,
    pub counts: NodeCounts,
}

#[derive(Clone, Copy, Debug, Default, Serialize, derive_more::Display)]
#[display("{rolled} rolled, {outdated} of {size} outdated")]
pub struct NodeCounts {
    pub size: u32,
    pub rolled: u32,
    pub outdated: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum HookPoint {
    Started,
    NodeReady,
    BeforeDrain,
    AfterDrain,
    NodeRemoved,
    NodeRestored,
    Finished,
    Failed,
    AwaitingApproval,
    Paused,
    Stalled,
    RollingBack,
    RolloutEnded,
}

impl HookPoint {
    pub const ALL: [Self; 13] = [
        Self::Started,
        Self::NodeReady,
        Self::BeforeDrain,
        Self::AfterDrain,
        Self::NodeRemoved,
        Self::NodeRestored,
        Self::Finished,
        Self::Failed,
        Self::AwaitingApproval,
        Self::Paused,
        Self::Stalled,
        Self::RollingBack,
        Self::RolloutEnded,
    ];

    /// Whether it is news for people. No step waits for such an event, and a hook gets it only by naming it.
    pub fn is_announcement(self) -> bool {
        self >= Self::AwaitingApproval
    }
}
