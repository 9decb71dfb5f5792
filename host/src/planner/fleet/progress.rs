//! Where a fleet's clusters and waves stand, going by what each cluster has stored.

use std::collections::BTreeSet;

use serde::Serialize;

use super::rollout::Ownership;
use crate::{
    model::{
        Approval, Changes, ControlRequests, Ending, FleetProgress, FleetRollout, Pause, Record, RollbackPhase, Stage,
        Timestamp,
    },
    spec::Wave,
};

/// What one cluster has stored, without its copy of the fleet rollout.
#[derive(Clone, Debug, Default)]
pub struct ClusterState {
    /// The `id` of the last fleet rollout that has reached it. The stage and the approval belong to that.
    pub rollout: Option<(u32, Timestamp)>,
    pub stage: Stage,
    pub approval: Option<Approval>,
    pub pause: Option<Pause>,
    changes: Option<Changes>,
    is_unfinished: bool,
    /// When one of its pools last ended.
    last_result: Option<Timestamp>,
    /// Whether a rollout outside the fleet has begun or ended since the fleet finished with it.
    is_rolled_outside: bool,
    is_rolling_back: bool,
    /// When a rollback of one of its pools last ended or was aborted, unless that pool has been rolled since.
    rolled_back_at: Option<Timestamp>,
    /// The revisions that its latest rollout has taken its pools to, or tried to.
    latest_revisions: BTreeSet<String>,
    rejected_revisions: BTreeSet<String>,
}

/// What a rollback of the fleet can do for one cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RollbackReach {
    /// The fleet has not changed it.
    NotNeeded,
    /// It returns to what it ran before the fleet changed it.
    Whole,
    /// The fleet has rolled it more than once, and a cluster remembers only what it ran before its latest rollout.
    LatestOnly,
    /// Its latest rollout is not the fleet's, so a rollback would undo that one and return to the fleet's release.
    Superseded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum WaveState {
    Pending,
    AwaitingApproval,
    Rolling,
    Soaking,
    Failed,
    Passed,
}

impl ClusterState {
    pub fn new(fleet: &str, record: &Record, requests: &ControlRequests) -> Self {
        let progress = requests.fleet.as_ref().filter(|it| it.rollout.fleet == fleet);
        let changes = progress.and_then(|it| it.changes.clone());
        let latest = record.rollbacks.values().filter(|it| it.is_latest);
        let phase = |pool: &String| record.rollbacks.get(pool).map(|it| it.phase).unwrap_or_default();
        let goes_forward = |pool: &String| matches!(phase(pool), RollbackPhase::Forward | RollbackPhase::Completed);
        let is_rolled_since = |time: Timestamp| {
            let ended_since = record.results.iter().filter(|(_, result)| result.at > time).map(|(pool, _)| pool);
            ended_since.chain(record.pools.keys()).any(goes_forward)
        };
        let rolled_back = record.results.iter().filter(|(pool, result)| {
            matches!(result.ending, Ending::RolledBack { .. }) || phase(pool) == RollbackPhase::Aborted
        });
        Self {
            is_rolling_back: !record.pools.keys().all(goes_forward),
            rolled_back_at: rolled_back.map(|(_, result)| result.at).max(),
            is_rolled_outside: changes.as_ref().and_then(|it| it.ended_at).is_some_and(is_rolled_since),
            latest_revisions: latest.flat_map(|it| it.revisions.union(&it.former_revisions)).cloned().collect(),
            rejected_revisions: record.rollbacks.values().flat_map(|it| &it.rejected).cloned().collect(),
            changes,
            rollout: progress.map(|it| it.rollout.id()),
            stage: progress.map(|it| it.stage.clone()).unwrap_or_default(),
            approval: progress.and_then(|it| it.approval.clone()),
            pause: requests.pause.clone(),
            is_unfinished: !record.pools.is_empty(),
            last_result: record.results.values().map(|result| result.at).max(),
        }
    }

    /// Drops the stage and the approval, unless they belong to this rollout.
    pub fn within(self, rollout: Option<&FleetRollout>) -> Self {
        match self.rollout == rollout.map(FleetRollout::id) {
            true => self,
            false => Self { stage: Stage::Pending, approval: None, ..self },
        }
    }

    /// Whether the fleet has rolled any of its pools, in whole or in part, in `latest` or in the rollouts that led up to it
    /// and did not complete.
    pub fn is_changed(&self, latest: &FleetRollout) -> bool {
        let is_recent = self.rollout.map(|(_, began)| began) > latest.last_completed;
        is_recent && self.changes.as_ref().is_some_and(|changes| self.has_run_since(changes.since))
    }

    /// Whether it is being rolled, or an earlier run has left it in mid-rollout.
    pub fn is_in_flight(&self) -> bool {
        self.is_unfinished || self.stage == Stage::Rolling
    }

    /// Whether a rollback is under way in it, or has ended since this rollout began.
    pub fn is_rolled_back_in(&self, rollout: &FleetRollout) -> bool {
        self.is_rolling_back || self.rolled_back_at >= Some(rollout.began)
    }

    fn has_run_since(&self, time: Timestamp) -> bool {
        self.is_unfinished || self.last_result >= Some(time)
    }

    pub fn rollback_reach(&self, latest: &FleetRollout) -> RollbackReach {
        let can_be_undone = |it: &String| self.latest_revisions.contains(it) || self.rejected_revisions.contains(it);
        match &self.changes {
            _ if !self.is_changed(latest) => RollbackReach::NotNeeded,
            _ if self.is_rolled_outside => RollbackReach::Superseded,
            Some(changes) if !changes.revisions.iter().all(can_be_undone) => RollbackReach::LatestOnly,
            _ => RollbackReach::Whole,
        }
    }

    /// Notes that the cluster, which is in this state, is up to date. It is the fleet's doing if the fleet has started it.
    pub fn note_end(&self, progress: &mut FleetProgress) {
        if let Some(changes) =
            progress.changes.as_mut().filter(|it| it.ended_at.is_none() && self.has_run_since(it.since))
        {
            changes.ended_at = self.last_result;
            changes.revisions.extend(self.latest_revisions.iter().cloned());
        }
    }

    /// Whether its next run needs `--force`. Once a forced run has begun, the record says which nodes are left.
    pub fn needs_force(&self, rollout: &FleetRollout) -> bool {
        let has_begun = self.stage != Stage::Pending && self.has_run_since(rollout.began);
        rollout.force && !self.stage.is_rolled() && !has_begun
    }
}

impl WaveState {
    /// The state of each wave, given its clusters. Only a rollout that `is_open` waits for an approval.
    pub fn of_all(waves: &[Wave], clusters: &[(usize, &ClusterState)], is_open: bool) -> Vec<Self> {
        let mut is_its_turn = is_open;
        let state = |(position, wave): (usize, &Wave)| {
            let own = || clusters.iter().filter(|(wave, _)| *wave == position).map(|(_, state)| *state);
            let any = |is_it: fn(&Stage) -> bool| own().any(|it| is_it(&it.stage));
            let lacks_approval = wave.approval && own().any(|it| !it.stage.is_rolled() && it.approval.is_none());
            let state = match () {
                () if own().all(|it| it.stage.has_passed()) => Self::Passed,
                () if is_its_turn && lacks_approval => Self::AwaitingApproval,
                () if any(|it| matches!(it, Stage::Failed { .. } | Stage::Unhealthy { .. })) => Self::Failed,
                () if own().all(|it| it.stage.is_rolled()) => Self::Soaking,
                () if any(|it| *it != Stage::Pending) => Self::Rolling,
                () => Self::Pending,
            };
            is_its_turn &= state == Self::Passed;
            state
        };
        waves.iter().enumerate().map(state).collect()
    }
}

/// Returns a cluster's progress in this rollout, which takes the place of an earlier one's. Fails if the rollout is over.
pub fn join<'p>(
    stored: &'p mut Option<FleetProgress>,
    rollout: &FleetRollout,
) -> Result<&'p mut FleetProgress, Ownership> {
    let earlier = match stored.as_ref().filter(|it| it.rollout.fleet == rollout.fleet) {
        Some(same) if same.rollout.id() == rollout.id() && same.rollout.end.is_none() => {
            return Ok(stored.get_or_insert_default());
        }
        Some(later) if later.rollout.id() >= rollout.id() => return Err(Ownership::of(rollout, Some(&later.rollout))),
        // What is broken by now may be the fault of a rollout that did not complete, whatever the target is this time.
        earlier => earlier.filter(|it| Some(it.rollout.began) > rollout.last_completed),
    };
    let (baseline, changes) = earlier.map(|it| (it.baseline.clone(), it.changes.clone())).unwrap_or_default();
    Ok(stored.insert(FleetProgress { rollout: rollout.clone(), baseline, changes, ..FleetProgress::default() }))
}
