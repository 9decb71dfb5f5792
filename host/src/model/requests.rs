//! Control requests, such as pause and approve. They are stored beside the record, which only the runner writes.
//!
//! Like the record, whatever a release has stored must open in every later one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{FleetProgress, PoolName, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ControlRequests {
    pub pause: Option<Pause>,
    /// The approvals by pool. Each holds the time at which its wait began, so it cannot approve a later step.
    pub approvals: BTreeMap<PoolName, Timestamp>,
    pub handover: Option<Handover>,
    #[serde(rename = "standstill")]
    pub suspension: Option<Suspension>,
    /// When `resume` last asked the operator to reconcile.
    pub resumed: Option<Timestamp>,
    /// Whether the operator's next run may go to a target that has been rolled back.
    pub retry: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<StopRequest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet: Option<FleetProgress>,
}

/// Asks whoever runs the rollout to abort it or to roll it back, with its own file and credentials.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StopRequest {
    pub action: StopAction,
    pub by: String,
    /// When it was made, which tells it from any other.
    pub at: Timestamp,
    /// Empty means all.
    pub pools: Vec<PoolName>,
    pub state: StopState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "lowercase")]
pub enum StopAction {
    Abort,
    Rollback,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopState {
    Open,
    Taken,
    Done,
    Failed(String),
}

impl ControlRequests {
    /// The name of the fleet that this cluster is part of, while that fleet's rollout has not ended.
    pub fn unfinished_fleet(&self) -> Option<&str> {
        self.fleet.as_ref().filter(|it| it.rollout.end.is_none()).map(|it| it.rollout.fleet.as_str())
    }

    /// Lifts the pause of a rollout that has ended. It stays during a fleet's rollout, since it also stops other clusters.
    pub fn end_pause(&mut self) {
        if self.unfinished_fleet().is_none() {
            self.pause = None;
        }
    }

    pub fn open_stop(&self) -> Option<&StopRequest> {
        self.stop.as_ref().filter(|request| request.state == StopState::Open)
    }
}

/// Keeps the operator from restarting a rollout that has just been stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspension {
    pub after: SuspendReason,
    pub message: String,
    /// The revisions that the suspended pools were being rolled to. `None` until the operator has reconciled.
    #[serde(rename = "aims")]
    pub revisions: Option<BTreeMap<PoolName, BTreeSet<String>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SuspendReason {
    Abort,
    Rollback,
    BadNodes,
}

impl Suspension {
    pub fn new(after: SuspendReason, message: impl Into<String>) -> Self {
        Self { after, message: message.into(), revisions: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    pub by: String,
    pub since: Timestamp,
}

/// One runner's request that another stop and release the Lease. Both are named by their unique holder identities.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handover {
    pub from: String,
    pub to: String,
    /// Why the rollout is taken over, such as "to abort it".
    pub purpose: String,
}
