use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kube::{Node, Pod};

/// What a policy, validator or hook is told about a node.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Context {
    /// The host's time. A plugin has no clock of its own.
    pub now: Timestamp,
    /// The rollout's name.
    pub rollout: String,
    /// What noderoll is doing.
    #[serde(deserialize_with = "null_as_default")]
    pub activity: Activity,
    /// The node's pool. `noderoll drain` has none.
    pub pool: Option<PoolInfo>,
    /// The node's machine. `noderoll drain` has none.
    pub instance: Option<InstanceInfo>,
    /// The node. It is empty in an event about a whole pool, and when a policy is called during a soak.
    #[serde(deserialize_with = "null_as_default")]
    pub node: Node,
    /// The pods on the node.
    pub pods: Vec<Pod>,
    /// The DaemonSets that should have a pod on the node, whether or not they have one yet.
    /// A validator is not given those that are already broken on the old nodes.
    pub daemon_sets: Vec<DaemonSet>,
    /// The other nodes being retired, in all pools.
    pub in_flight: Vec<InFlight>,
}

fn null_as_default<'de, D: serde::Deserializer<'de>, T: Default + Deserialize<'de>>(value: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(value)?.unwrap_or_default())
}

/// What noderoll is doing when it calls a policy, validator or hook.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Activity {
    /// Bringing nodes to the target. This is also assumed when the host does not say.
    #[default]
    Rollout,
    /// Watching the new nodes after a step. A policy is called only if it [asks to be](crate::Needs::soak).
    Soak,
    /// Bringing nodes back to the earlier target.
    Rollback,
    /// Running `noderoll drain`.
    Drain,
    /// Something that this version of the SDK does not know. Treat it as a rollout.
    #[serde(other)]
    Other,
}

/// A pool of the rollout.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PoolInfo {
    /// The pool's name in the rollout file.
    pub name: String,
    /// `worker` or `control-plane`.
    pub role: String,
    /// The pool's node count, not including surge nodes.
    pub size: u32,
}

/// The machine behind a node.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct InstanceInfo {
    /// The provider's ID for the instance.
    pub id: String,
    /// The ID of the instance's group.
    pub group: String,
    /// The instance's availability zone.
    pub zone: Option<String>,
    /// How the instance differs from the target, or `None` if it is up to date.
    pub outdated: Option<String>,
}

/// A reference to a DaemonSet.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DaemonSet {
    /// The DaemonSet's namespace.
    pub namespace: String,
    /// The DaemonSet's name.
    pub name: String,
    /// The DaemonSet's UID, as it appears in its pods' `ownerReferences`.
    pub uid: String,
}

/// Another node that is being retired: drained, and then removed or updated.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct InFlight {
    /// The name of the node's pool. `noderoll drain` has none.
    pub pool: Option<String>,
    /// The node.
    #[serde(deserialize_with = "null_as_default")]
    pub node: Node,
    /// The pods still on the node.
    pub pods: Vec<Pod>,
}

/// A point in a rollout at which hooks are called.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// The type of the event.
    #[serde(rename = "type")]
    pub kind: EventType,
    /// A one-line, human-readable description of the event.
    #[serde(default)]
    pub message: String,
    /// The pool, and the node if the event is about one.
    #[serde(flatten)]
    pub context: Context,
    /// In an announcement: the name of the kubeconfig's context.
    pub cluster: Option<String>,
    /// In an announcement: how far the rollout has come.
    pub counts: Option<NodeCounts>,
}

/// The points at which hooks are called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum EventType {
    /// Before anything in a pool is changed.
    Started,
    /// A new node has proven itself.
    NodeReady,
    /// After the cordon, before the first eviction.
    BeforeDrain,
    /// The node is empty, and its instance not yet removed.
    AfterDrain,
    /// The node's instance is gone.
    NodeRemoved,
    /// A node that was to be drained has been given back instead.
    NodeRestored,
    /// The pool is done.
    Finished,
    /// The pool has failed.
    Failed,
    /// An announcement: a step waits for approval. A hook gets an announcement only if it names it, and nothing waits
    /// for the hook.
    AwaitingApproval,
    /// An announcement: someone has paused the rollout. It has no pool.
    Paused,
    /// An announcement: a pool has made no progress for `stalledAfter`.
    Stalled,
    /// An announcement: a pool has begun to go back to its earlier target.
    RollingBack,
    /// An announcement: all pools have ended, with any result. It has no pool.
    RolloutEnded,
}

/// The nodes of the pool that an announcement is about, or of all pools.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct NodeCounts {
    /// How many there are, without surge nodes.
    pub size: u32,
    /// How many have been replaced or updated.
    pub rolled: u32,
    /// How many are still outdated.
    pub outdated: u32,
}
