//! What a decision is made from, besides the record.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use crate::{
    model::{
        ClusterView, ControlRequests, GroupId, Observation, Phase, PoolName, PoolStatus, RollbackPhase, RollbackState,
        StopAction, StopState, SuspendReason, Suspension, Timestamp, Wait, declared_name,
    },
    spec::Rollout,
};

/// What this runner was asked to do.
#[derive(Clone, Debug, Default)]
pub struct Intent {
    pub goal: Goal,
    /// The pools in scope. Empty means all.
    pub pools: Vec<String>,
    pub force: bool,
    /// With `force`: the names of the only nodes to roll. Empty means all.
    pub nodes: Vec<String>,
    /// Also roll to a target that has been rolled back.
    pub retry: bool,
    /// Nothing is run, as in `noderoll plan`. Someone else may carry the plan out, with other credentials.
    pub is_only_planned: bool,
    /// The pools that this run rolls back. `Direction::of` fills it in.
    pub rolling_back: BTreeSet<PoolName>,
    /// The groups that the confirmed plan showed as having work, with their templates. No other group is rolled.
    pub agreed: Option<BTreeMap<(PoolName, GroupId), String>>,
    /// The `id` of the fleet rollout that this run is part of. The run stops if that is aborted.
    pub fleet_rollout: Option<(u32, Timestamp)>,
    /// The node that the runner itself is on.
    pub own_node: Option<String>,
    /// Where the record is kept.
    pub state_namespace: String,
    /// The digests of the plugins that were loaded, by name.
    pub digests: BTreeMap<String, String>,
    pub file_digest: String,
    /// Unique to this runner. Operation IDs derive from it.
    pub run: Uuid,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    #[default]
    Roll,
    /// Use up the spares, finish the nodes in flight, clean up and stop.
    WindDown,
    /// Undo all that is temporary.
    Undo,
    /// Go back to what the pools were before the latest rollout.
    RollBack,
}

impl From<StopAction> for Goal {
    fn from(action: StopAction) -> Self {
        match action {
            StopAction::Abort => Self::Undo,
            StopAction::Rollback => Self::RollBack,
        }
    }
}

#[derive(Clone, Copy)]
pub struct PlanInput<'a> {
    pub rollout: &'a Rollout,
    pub intent: &'a Intent,
    pub observed: &'a Observation,
    pub now: Timestamp,
}

impl Intent {
    /// Whether this run rolls any pool back. It then rolls none forward.
    pub fn is_rolling_back(&self) -> bool {
        self.goal == Goal::RollBack || !self.rolling_back.is_empty()
    }

    pub fn is_aborting(&self) -> bool {
        self.goal == Goal::Undo
    }

    /// Whether the pool is in scope.
    pub fn covers(&self, pool: &str) -> bool {
        self.pools.is_empty() || self.pools.iter().any(|it| it == pool || it == declared_name(pool))
    }

    /// Whether a person has asked for this pool to be rolled back.
    pub(super) fn requests_rollback(&self, pool: &str, state: &RollbackState) -> bool {
        let is_meant = self.covers(pool) && (state.is_latest || !self.pools.is_empty());
        self.goal == Goal::RollBack && is_meant && state.phase != RollbackPhase::RolledBack
    }

    /// Updates the control requests as a run begins: it clears what the run overrules, and suspends the operator
    /// after an abort or a rollback.
    pub fn on_run_start(&self, requests: &mut ControlRequests) {
        requests.pause.take_if(|_| self.goal == Goal::RollBack);
        requests.retry = false;
        // An answered request stays, since whoever made it may not have read the answer yet.
        requests.stop.take_if(|request| request.state == StopState::Open);
        requests.suspension = match self.goal {
            Goal::Undo => Some(Suspension::new(SuspendReason::Abort, "it has been aborted")),
            Goal::RollBack => Some(Suspension::new(SuspendReason::Rollback, "it has been rolled back on request")),
            Goal::WindDown => requests.suspension.take(),
            Goal::Roll => None,
        };
    }

    /// Takes the pools that have ended out of scope for a loop that begins again, and returns them. If one has failed,
    /// the others start nothing more, as they may have depended on it.
    pub fn leave_ended_pools(&mut self, pools: Vec<PoolStatus>) -> Vec<PoolStatus> {
        let (ended, open): (Vec<_>, Vec<_>) = pools.into_iter().partition(|pool| pool.phase.has_ended());
        if ended.is_empty() || open.is_empty() {
            return Vec::new();
        }
        if self.goal == Goal::Roll && ended.iter().any(|pool| pool.phase == Phase::Failed) {
            self.goal = Goal::WindDown;
        }
        self.pools = open.into_iter().map(|pool| pool.name).collect();
        ended
    }

    /// Whether a run that ends like this has ended the whole rollout, so that a pause would only hold up the next.
    pub fn ends_the_rollout(&self, pools: &[PoolStatus]) -> bool {
        self.pools.is_empty() && pools.iter().all(|pool| pool.phase.is_conclusive())
    }
}

impl<'a> PlanInput<'a> {
    pub fn cluster(self) -> &'a ClusterView {
        &self.observed.cluster
    }

    /// The wait for `noderoll resume`, if someone has paused the rollout. An abort is not paused.
    pub fn pause(self) -> Option<Wait> {
        let pause = self.observed.requests.pause.as_ref().filter(|_| !self.intent.is_aborting())?;
        Some(Wait::Resume { by: pause.by.clone() })
    }
}
