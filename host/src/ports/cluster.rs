//! What the runner needs from a Kubernetes cluster: one trait for each job.
//!
//! Every call is a single attempt with a timeout. The planner decides whether to retry.

use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;

use crate::model::{
    Change, ClusterError, ClusterName, ControlRequests, CustomController, DeprecatedApi, History, Kind, Node,
    NodeEvent, NodePatch, ObjectRef, Permission, Pod, PodEvent, SavedTargets, Scale, Timestamp,
};

pub type ClusterResult<T> = Result<T, ClusterError>;

/// Everything that a rollout needs. Code that needs only one job takes that job's trait.
pub trait Cluster: ClusterReader + ClusterWriter + StateStore + LeaseStore + EventRecorder {}

impl<T: ClusterReader + ClusterWriter + StateStore + LeaseStore + EventRecorder> Cluster for T {}

/// Reads the cluster's objects and the API server's own state.
#[async_trait]
pub trait ClusterReader: Send + Sync {
    fn name(&self) -> ClusterName;

    /// Watches these kinds for ever. Each kind is first `Listed`, and is listed again after it is `Lost`.
    fn watch(&self, kinds: &[Kind]) -> BoxStream<'static, Change>;

    /// Returns the API server's version, such as `v1.34.3`.
    async fn version(&self) -> ClusterResult<String>;
    /// Returns the deprecated APIs that this API server has been asked for since it started.
    async fn deprecated_apis(&self) -> ClusterResult<Vec<DeprecatedApi>>;
    /// Returns the checks of `/readyz` that fail, if any do.
    async fn readyz_failure(&self) -> ClusterResult<Option<String>>;
    /// Returns when a node's kubelet last renewed its Lease, by the kubelet's clock.
    async fn heartbeat(&self, node: &str) -> ClusterResult<Option<Timestamp>>;
    async fn permits(&self, permission: &Permission) -> ClusterResult<bool>;

    /// Lists the Nodes with a consistent read, not from a cache or a watch.
    async fn nodes(&self) -> ClusterResult<Vec<Node>>;
    /// Lists a node's pods with a consistent read.
    async fn pods_on(&self, node: &str) -> ClusterResult<Vec<Pod>>;

    async fn pod_events(&self, pod: &ObjectRef) -> ClusterResult<Vec<PodEvent>>;
    async fn scale_of(&self, controller: &CustomController) -> ClusterResult<Scale>;
}

/// Changes Nodes, pods and Deployments. Each call applies only to the object with the given UID.
#[async_trait]
pub trait ClusterWriter: Send + Sync {
    async fn patch_node(&self, patch: &NodePatch) -> ClusterResult<()>;
    /// Has the API server check the patch, admission included, without making it.
    async fn try_patch_node(&self, patch: &NodePatch) -> ClusterResult<()>;

    async fn delete_node(&self, node: &ObjectRef) -> ClusterResult<()>;
    async fn evict(&self, pod: &ObjectRef, removal: PodRemoval) -> ClusterResult<()>;
    async fn delete_pod(&self, pod: &ObjectRef, removal: PodRemoval) -> ClusterResult<()>;

    /// Begins a rolling restart, if the Deployment is still at that resource version.
    async fn restart(&self, deployment: &ObjectRef, resource_version: &str, now: Timestamp) -> ClusterResult<()>;
}

/// Keeps a rollout's state in ConfigMaps and a Secret.
///
/// A write with a `version` replaces exactly that resource version, and one without creates the object. Both return
/// the new version.
#[async_trait]
pub trait StateStore: Send + Sync {
    /// Returns the namespace of the state and of the Lease.
    fn namespace(&self) -> String;

    /// Returns the stored records of all rollouts, each with its rollout's name.
    async fn records(&self) -> ClusterResult<Vec<(String, String)>>;
    async fn read_record(&self, rollout: &str) -> ClusterResult<Option<Versioned<String>>>;
    async fn write_record(&self, rollout: &str, record: &str, version: Option<&str>) -> ClusterResult<String>;

    /// Yields whenever the control requests may have changed, for ever.
    fn watch_requests(&self, rollout: &str) -> BoxStream<'static, ()>;
    async fn read_requests(&self, rollout: &str) -> ClusterResult<Option<Versioned<ControlRequests>>>;
    async fn write_requests(
        &self,
        rollout: &str,
        requests: &ControlRequests,
        version: Option<&str>,
    ) -> ClusterResult<String>;

    /// Reads the targets for a rollback. They are in a Secret, because a target may hold credentials.
    async fn read_targets(&self, rollout: &str) -> ClusterResult<Option<Versioned<SavedTargets>>>;
    async fn write_targets(
        &self,
        rollout: &str,
        targets: &SavedTargets,
        version: Option<&str>,
    ) -> ClusterResult<String>;

    async fn read_history(&self, rollout: &str) -> ClusterResult<Option<History>>;
    /// Writes the history with no precondition. Only the Lease's holder writes it, and no decision depends on it.
    async fn write_history(&self, rollout: &str, history: &History) -> ClusterResult<()>;
}

/// Reads and writes Leases, with versions as in `StateStore`.
#[async_trait]
pub trait LeaseStore: Send + Sync {
    async fn read_lease(&self, rollout: &str) -> ClusterResult<Option<Versioned<Lease>>>;
    async fn write_lease(&self, rollout: &str, lease: &Lease, version: Option<&str>) -> ClusterResult<String>;
}

/// Posts Kubernetes Events about Nodes.
#[async_trait]
pub trait EventRecorder: Send + Sync {
    async fn record_event(&self, event: &NodeEvent) -> ClusterResult<()>;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodRemoval {
    /// `None` means the pod's own.
    pub grace_period: Option<Duration>,
    /// The server checks the request and changes nothing.
    pub dry_run: bool,
}

/// An object's content with its resource version.
#[derive(Clone, Debug, PartialEq)]
pub struct Versioned<T> {
    pub value: T,
    pub version: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub holder: Option<String>,
    pub renewed_at: Timestamp,
    pub duration: Duration,
}
