//! Why a run ends without a result for its pools.

use crate::{
    model::{ClusterError, FleetEnd, StopRequest},
    planner::PreflightError,
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum RunError {
    #[error("{holder} is running this rollout")]
    Held { holder: String },
    #[error("this runner has lost its Lease{}", holder.as_ref().map(|it| format!(" to {it}")).unwrap_or_default())]
    LeaseLost { holder: Option<String> },
    #[error("{to} has taken the rollout over {purpose}")]
    HandedOver { to: String, purpose: String },
    #[error("{} has asked for the rollout's {}", .0.by, .0.action)]
    AskedToStop(StopRequest),
    #[error("the fleet's rollout is over: {0}")]
    FleetEnded(FleetEnd),
    #[error("someone else has changed the rollout's record")]
    RecordConflict,
    #[error("there is no namespace `{0}` to keep the record in")]
    NoNamespace(String),
    #[error("stopped on request")]
    Interrupted,
    #[error("waited {limit} for the API server: {error}")]
    ApiServerTimeout { limit: humantime::Duration, error: String },
    #[error("cannot use the record in the ConfigMap {place}: {error}")]
    Record { place: String, error: String },
    #[error("pool {pool} cannot be rolled back, as the Secret {place} no longer holds its rollback target")]
    PreviousTargetLost { pool: String, place: String },
    #[error("a rollback is under way, and its target is in the Secret {place}, which you may not read")]
    PreviousTargetsForbidden { place: String },
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(transparent)]
    Preflight(#[from] PreflightError),
}
