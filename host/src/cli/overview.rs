//! Where a rollout stands, going by what its runners have stored. That takes no file, plugin or cloud credentials.

use serde::Serialize;

use crate::{
    model::{ClusterName, ControlRequests, Pause, Phase, PoolDigest, Record, Timestamp},
    runner::{RolloutControl, RunError},
};

/// The age at which a Lease counts as stale. A runner renews it every two seconds; the rest allows for clock skew.
const LEASE_STALE_SECONDS: i64 = 30;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub time: Timestamp,
    pub rollout: String,
    pub cluster: ClusterName,
    pub state: State,
    pub runner: Option<Holder>,
    pub pause: Option<Pause>,
    /// The fleet whose unfinished rollout has reached this cluster.
    pub fleet: Option<String>,
    pub pools: Vec<PoolDigest>,
}

/// The Lease's holder.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub holder: String,
    pub renewed_at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum State {
    Running,
    /// Nobody runs it, and it has left something to finish or undo.
    Unfinished,
    Ended,
}

impl Holder {
    pub async fn of(control: &RolloutControl) -> Result<Option<Self>, RunError> {
        let lease = control.lease().await?;
        Ok(lease.and_then(|lease| Some(Self { holder: lease.holder?, renewed_at: lease.renewed_at })))
    }

    pub fn is_alive(&self, now: Timestamp) -> bool {
        now.duration_since(self.renewed_at).as_secs() < LEASE_STALE_SECONDS
    }
}

impl Overview {
    pub async fn read(control: &RolloutControl) -> Result<Self, RunError> {
        let (record, requests) = tokio::join!(control.record(), control.requests());
        Self::complete(control, &record?, &requests?).await
    }

    /// Reads the rest, for a caller that has read the record and the control requests.
    pub async fn complete(
        control: &RolloutControl,
        record: &Record,
        requests: &ControlRequests,
    ) -> Result<Self, RunError> {
        let (history, runner) = tokio::join!(control.history(), Holder::of(control));
        let (runner, time) = (runner?, Timestamp::now());
        let state = match &runner {
            Some(runner) if runner.is_alive(time) => State::Running,
            _ if record.pools.is_empty() && record.steps.is_empty() => State::Ended,
            _ => State::Unfinished,
        };
        let mut pools = history.ok().flatten().map(|it| it.latest).unwrap_or_default();
        // The record is stored before the history is, and it is all that a run of release 0.1 has left.
        for (name, pool) in &record.pools {
            if pools.iter().all(|it| it.name != *name || it.phase.is_conclusive()) {
                let phase = if pool.halted.is_some() { Phase::Failed } else { Phase::Rolling };
                let errors = pool.halted.iter().map(ToString::to_string).collect();
                let (name, rolled, in_flight) = (name.clone(), pool.rolled, pool.retiring.len());
                pools.retain(|it| it.name != name);
                pools.push(PoolDigest { name, phase, rolled, in_flight, errors, ..PoolDigest::default() });
            }
        }
        for (name, result) in &record.results {
            if pools.iter().all(|it| it.name != *name) {
                let (phase, rolled) = (result.ending.phase(), result.rolled);
                pools.push(PoolDigest { name: name.clone(), phase, rolled, ..PoolDigest::default() });
            }
        }
        pools.iter_mut().filter(|_| state != State::Running).for_each(|pool| pool.deadline = None);
        let (rollout, cluster) = (control.rollout.clone(), control.cluster.name());
        let (pause, fleet) = (requests.pause.clone(), requests.unfinished_fleet().map(str::to_owned));
        Ok(Self { time, rollout, cluster, state, runner, pause, fleet, pools })
    }

    /// The pool that says most about the rollout: one that is under way, or else one that has not ended well.
    pub fn leading_pool(&self) -> Option<&PoolDigest> {
        let open = || self.pools.iter().filter(|pool| !pool.phase.has_ended());
        let pool = open().find(|pool| pool.phase != Phase::Pending).or(open().next());
        pool.or(self.pools.iter().find(|pool| pool.phase != Phase::UpToDate)).or(self.pools.first())
    }

    /// One word for where it stands.
    pub fn headline(&self) -> String {
        match self.leading_pool().map(|pool| pool.phase) {
            _ if self.pause.is_some() && self.state == State::Running => Phase::Paused.to_string(),
            Some(phase) if self.state != State::Unfinished || phase == Phase::Failed => phase.to_string(),
            _ => self.state.to_string(),
        }
    }
}
