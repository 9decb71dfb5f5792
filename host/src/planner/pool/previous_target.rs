//! Saving what a pool was made from before anything is changed, and keeping its rollback state up to date.

use itertools::Itertools;

use super::handle::PoolMut;
use crate::{
    model::{
        Action, Ending, Failure, GroupId, Notice, PreviousTargetQuery, Reply, RollbackPhase, RollbackState, Step,
        Subject, Verb, Wait,
    },
    planner::{
        effects::{Effects, StepResult},
        view::{Mode, PoolView, previous},
    },
    spec::OnFailure,
};

#[derive(Debug, Default)]
pub struct PreviousTarget {
    /// This runner has asked the provider. If that found nothing, asking again would not either.
    has_asked: bool,
}

impl PreviousTarget {
    /// Waits until the previous target is saved. A pool whose previous target cannot be known is rolled without one.
    pub fn save(&mut self, pool: &mut PoolMut, effects: &mut Effects) -> StepResult {
        let view = pool.view();
        let is_in_vain = self.has_asked && view.rollback_state().is_some_and(|state| state.obstacle.is_some());
        let query = (view.mode() == Mode::Roll && !is_in_vain).then(|| previous::query(view, true)).flatten();
        let Some(query) = query else { return Ok(()) };
        let groups = query.samples.iter().map(|(group, _)| group.clone()).collect_vec();
        let obstacle = ask(
            view,
            effects,
            query,
            format!("{} to {}", groups.iter().join(" "), previous::revisions(view).iter().join(" ")),
        )?;
        record(pool, effects, groups, obstacle);
        self.has_asked = true;
        Ok(())
    }
}

/// Runs the search, and returns the reason if no rollback is possible.
fn ask(view: PoolView, effects: &mut Effects, query: PreviousTargetQuery, basis: String) -> StepResult<Option<String>> {
    let attempt = effects.attempt(Subject::Pool, Verb::FindPreviousTarget);
    match (attempt.on(&basis).map(|last| &last.result), attempt.permanent_error()) {
        (Some(Ok(Reply::RollbackObstacle(why))), _) => return Ok(why.clone()),
        (_, Some(error)) => return Ok(Some(format!("the rollback target could not be saved: {error}"))),
        _ => {}
    }
    if effects.is_due(attempt) {
        effects.start(Subject::Pool, basis, Action::FindPreviousTarget { pool: view.index, query });
    }
    let retry =
        attempt.error().map(|it| Wait::Retry { what: "saving the rollback target".to_owned(), error: it.to_string() });
    let wait =
        effects.wait_for_task(Verb::FindPreviousTarget, Subject::Pool, Step::Begin, retry.unwrap_or(Wait::Listing))?;
    effects.block(wait)
}

fn record(pool: &mut PoolMut, effects: &mut Effects, groups: Vec<GroupId>, obstacle: Option<String>) {
    let view = pool.view();
    let saved = previous::saved(view).filter(|state| state.obstacle.is_none()).cloned().unwrap_or_default();
    let samples = groups.iter().filter_map(|id| previous::sample(view, view.group(id)?));
    let state = RollbackState {
        is_latest: true,
        kubelet: samples.filter_map(|member| member.node()?.kubelet()).max().max(saved.kubelet),
        groups: [saved.groups, groups].concat(),
        obstacle,
        revisions: previous::revisions(view),
        former_revisions: &saved.former_revisions | &saved.revisions,
        rejected: view.rollback_state().map(|state| state.rejected.clone()).unwrap_or_default(),
        ..RollbackState::default()
    };
    if let Some(why) = state.obstacle.as_ref().filter(|_| view.spec.on_failure == OnFailure::Rollback) {
        effects.notice(Notice::RollbackUnavailable, None, format!("rollback is unavailable: {why}"));
    }
    if !std::mem::replace(&mut pool.rollout.is_open, true) {
        pool.rollout.rollbacks.values_mut().for_each(|state| state.is_latest = false);
    }
    pool.rollout.rollbacks.insert(pool.observed.name.clone(), state);
}

pub fn forget_if_superseded(pool: &mut PoolMut) {
    if pool.mode() == Mode::Roll && previous::is_superseded(pool.view()) {
        pool.rollback_state_mut().into_iter().for_each(|state| state.phase = RollbackPhase::RolledBack);
    }
}

/// Refuses a target that has been rolled back, unless `--retry` accepts it again, and a control plane's downgrade.
pub fn check_target(pool: &mut PoolMut) -> Result<(), Failure> {
    if pool.input.intent.retry && previous::rejected_target(pool.view()).is_some() {
        let revisions = previous::revisions(pool.view());
        pool.rollback_state_mut().into_iter().for_each(|state| state.rejected.retain(|it| !revisions.contains(it)));
    }
    let view = pool.view();
    previous::rejected_target(view)
        .or_else(|| previous::downgrade(view).filter(|_| view.is_rolling_back))
        .map_or(Ok(()), Err)
}

/// Moves the pool's rollback state on as the pool ends.
pub fn on_pool_ended(pool: &mut PoolMut, ending: &Ending) {
    let (observed, is_aborted) = (pool.observed, pool.input.intent.is_aborting() && !pool.view().has_record);
    let Some(state) = pool.rollback_state_mut() else { return };
    state.phase = match (state.phase, ending) {
        (RollbackPhase::RollingBack, Ending::RolledBack { .. }) => RollbackPhase::RolledBack,
        (RollbackPhase::RollingBack, _) if is_aborted => RollbackPhase::Aborted,
        (RollbackPhase::Forward, Ending::UpToDate) => RollbackPhase::Completed,
        _ => return,
    };
    (state.cause, state.unfit) = Default::default();
    if state.phase == RollbackPhase::Aborted {
        state.templates_at_abort = observed.groups.iter().map(|group| group.template.clone()).collect();
    }
    if state.phase == RollbackPhase::RolledBack {
        // The rollout may have been aimed at the previous target too, and that one is not rejected.
        let is_restored = |revision: &str| {
            observed.groups.iter().any(|it| revision == it.template || revision == observed.revision_of(it))
        };
        state.rejected.retain(|revision| !is_restored(revision));
    }
}
