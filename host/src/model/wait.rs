//! Every reason for which something waits.

use derive_more::Display;
use serde::Serialize;

use super::{GroupId, HookPoint, PoolName, Timestamp};

/// A reason to wait, displayed as the end of "waiting for". Pods, PDBs and workloads are named `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, Display, Serialize)]
#[serde(tag = "for", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Wait {
    #[display("the API server: {error}")]
    ApiServer { error: String },
    #[display("the cloud: {detail}")]
    Cloud { detail: String },
    #[display("the cloud's listing to catch up")]
    Listing,
    #[display("noderoll's watch cache to catch up with the API server")]
    Watch,
    #[display("another try at {what}: {error}")]
    Retry { what: String, error: String },

    #[display("pool {pool}")]
    Pool { pool: PoolName },
    #[display("the control plane: {} not healthy", some(nodes))]
    ControlPlane { nodes: Vec<String> },
    #[display("the API server to be ready{}", detail.as_ref().map(|it| format!(": {it}")).unwrap_or_default())]
    ApiServerReady { detail: Option<String> },
    #[display("the pool to reach its size")]
    Size,
    #[display("the canary")]
    Canary,
    #[display("a surge node in group {group}")]
    Spare { group: GroupId },
    #[display("the soak of step {step_number}, until {until:.0}")]
    Soak { step_number: usize, until: Timestamp },
    #[display("the approval of step {step_number}, which `noderoll approve NAME` gives")]
    Approval { step_number: usize },
    #[display("the nodes of step {step_number} to be healthy: {}", some(nodes))]
    Step { step_number: usize, nodes: Vec<String> },
    #[display("`noderoll resume NAME`, as {by} has paused the rollout")]
    Resume { by: String },
    #[display("zone {zone} to be back at full capacity")]
    Zone { zone: String },
    #[display("the other nodes, as the node that noderoll runs on is rolled last")]
    OtherNodes,
    #[display("room under maxInFlight")]
    InFlight,
    #[display("the interval, until {until:.0}")]
    Interval { until: Timestamp },
    #[display("room under maxUnavailable: {}", if nodes.is_empty() { "the pool is short of nodes".to_owned() } else { some(nodes) + " unavailable" })]
    Unavailable { nodes: Vec<String> },
    #[display("room under maxSurge: {} still leaving", some(instances))]
    Leaving { instances: Vec<String> },
    #[display("a surge node, for which the size limits of group {group} leave no room")]
    Bounds { group: GroupId },
    #[display("group {group} to launch {missing} more{}", detail.as_ref().map(|it| format!(": {it}")).unwrap_or_default())]
    Launch { group: GroupId, missing: u32, detail: Option<String> },
    #[display("the launch in group {group} to end, as the cloud may still delete its machines")]
    UnfinishedLaunch { group: GroupId },
    #[display("the minimum size of group {group} to be lowered")]
    Minimum { group: GroupId },
    #[display("group {group} to be held")]
    Hold { group: GroupId },
    #[display("a blocker to be resolved: {detail}")]
    Blocker { group: GroupId, detail: String },
    #[display("the turn of group {group}: {detail}")]
    GroupTurn { group: GroupId, detail: String },
    #[display("{instance}, which cannot be rolled: {detail}")]
    Blocked { instance: String, detail: String },
    #[display("policy {plugin}: {detail}")]
    Policy { plugin: String, detail: String },
    #[display("hook {plugin} at {point}: {detail}")]
    Hook { plugin: String, point: HookPoint, detail: String },

    #[display("its Node to register")]
    Join,
    #[display("its instance to be running")]
    Running,
    #[display("its Node to be Ready")]
    NodeReady,
    #[display("its static pod {pod} to be ready")]
    StaticPod { pod: String },
    #[display("its update: {detail}")]
    Update { detail: String },
    #[display("its kubelet's first heartbeat since the update")]
    Heartbeat,
    #[display("a heartbeat: its kubelet has not renewed its Lease")]
    Lease,
    #[display("it to accept the pods that have to move: {detail}")]
    ShutsOut { detail: String },
    #[display("it to be healthy in the load balancer {balancer}: {detail}")]
    Balancer { balancer: String, detail: String },
    #[display("the API server, at {server}, to be as new as {what}")]
    ServerVersion { server: String, what: String },
    #[display("its kubelet to be {wanted}, not {found}")]
    Kubelet { wanted: String, found: String },
    #[display("validator {plugin}: {detail}")]
    Validator { plugin: String, detail: String },
    #[display("it to settle, until {until:.0}")]
    Settle { until: Timestamp },

    #[display("the change to Node {node}")]
    Mark { node: String },
    #[display("PodDisruptionBudget {budget} to allow evicting pod {pod}{}", because(cause))]
    Budget {
        pod: String,
        budget: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<String>,
    },
    #[display(
        "PodDisruptionBudget {budget} to allow evicting pod {pod}, which was already unhealthy \
         (see unhealthyPodEvictionPolicy: AlwaysAllow)"
    )]
    UnhealthyWorkload { pod: String, budget: String },
    #[display("pod {pod}, which cannot be evicted while several PDBs select it: {}", budgets.join(", "))]
    OverlappingBudgets { pod: String, budgets: Vec<String> },
    #[display("another ready replica of {workload}, as pod {pod} is the last{}", because(cause))]
    LastReplica {
        pod: String,
        workload: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<String>,
    },
    #[display("more ready pods of {workload}, which may have only {most} unavailable{}", because(cause))]
    MaxUnavailable {
        pod: String,
        workload: String,
        most: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<String>,
    },
    #[display("the replacement of pod {pod} to be ready{}", because(cause))]
    Successor {
        pod: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<String>,
    },
    #[display("its kubelet, as the node is unreachable")]
    Unreachable,
    #[display("{workload} to be ready again ({ready} of {wanted}){}", because(cause))]
    Recovery {
        workload: String,
        ready: u32,
        wanted: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<String>,
    },
    #[display("its evicted pods' replacements to stay ready")]
    RecoverySettle,
    #[display("the pods from {} to be ready again", some(nodes))]
    Recoveries { nodes: Vec<String> },
    #[display("{workload}, which has been ready on old nodes and is not on new ones: {cause}")]
    Regression { workload: String, cause: String },
    #[display("pod {pod}, which no controller would recreate")]
    OwnerlessPod { pod: String },
    #[display("pod {pod} to finish, as its {convention} asks{}", because(cause))]
    LeftToFinish {
        pod: String,
        convention: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<String>,
    },
    #[display("{owner} to stop putting pods on the cordoned node")]
    Returning { owner: String },
    #[display("the turn of pod {pod} to be evicted")]
    Turn { pod: String },
    #[display("pod {pod} to stop")]
    Stopping { pod: String },
    #[display("finalizer {} on pod {pod}", finalizers.join(", "))]
    Finalizer { pod: String, finalizers: Vec<String> },
    #[display("pod {pod} to be deleted with its namespace")]
    Namespace { pod: String },
    #[display("the eviction of pod {pod}, which was refused: {error}")]
    Refused { pod: String, error: String },
    #[display("{} to detach", some(volumes))]
    Volumes { volumes: Vec<String> },
    #[display("load balancers: {detail}")]
    Traffic { detail: String },
    #[display("a final check of the node")]
    LastLook,
    #[display("proof that it has no Node: it could be {}, which no pool lists", some(nodes))]
    Unexplained { nodes: Vec<String> },
    #[display("its instance to be gone")]
    Gone,
    #[display("its Node to be deleted")]
    NodeDeletion,
}

impl Wait {
    pub fn is_for_a_person(&self) -> bool {
        matches!(self, Self::Approval { .. } | Self::Resume { .. })
    }

    /// Returns what is wrong with the pod whose readiness would end this wait.
    pub fn cause(&self) -> Option<&str> {
        match self {
            Self::Budget { cause, .. }
            | Self::LastReplica { cause, .. }
            | Self::MaxUnavailable { cause, .. }
            | Self::Successor { cause, .. }
            | Self::Recovery { cause, .. } => cause.as_deref(),
            Self::Regression { cause, .. } => Some(cause),
            _ => None,
        }
    }

    /// Whether this wait is brief in a healthy rollout, and so is reported only if it lasts.
    pub fn is_routine(&self) -> bool {
        matches!(
            self,
            Self::Listing
                | Self::Canary
                | Self::Spare { .. }
                | Self::Size
                | Self::Watch
                | Self::UnfinishedLaunch { .. }
                | Self::OtherNodes
                | Self::Heartbeat
                | Self::Lease
                | Self::MaxUnavailable { cause: None, .. }
                | Self::Recovery { cause: None, .. }
                | Self::RecoverySettle
                | Self::Recoveries { .. }
                | Self::ApiServerReady { detail: None }
                | Self::Hold { .. }
                | Self::Running
                | Self::NodeReady
                | Self::Mark { .. }
                | Self::Turn { .. }
                | Self::Stopping { .. }
                | Self::LastLook
                | Self::Gone
                | Self::NodeDeletion
                | Self::Leaving { .. }
                | Self::Launch { detail: None, .. }
        )
    }
}

fn because(cause: &Option<String>) -> String {
    cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default()
}

/// Joins the first few items of a list, and says how many more there are.
pub fn some(items: &[impl ToString]) -> String {
    const SHOWN: usize = 3;
    let shown = items.iter().take(SHOWN).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
