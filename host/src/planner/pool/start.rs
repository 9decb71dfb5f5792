//! Starting a pool, or resuming it after an earlier run.

use super::{
    deadline, ending,
    failure::{FailureKind, fail},
    groups,
    handle::PoolMut,
    host_checks, listing, previous_target, sizing,
};
use crate::{
    model::{Ending, EventKind, Failure, HookPoint, PoolRecord, Step, Transition, WRITE_DELAY, Wait},
    planner::{
        effects::{Effects, NotDone, StepResult},
        recovery::backlog,
        view::{Mode, PoolState, PoolView, balancers, changes, forced, hook_points, marks, ownership},
    },
};

/// Takes a pool from `Pending` or `Interrupted` to `Working`. The work begins in the next round, because this round's
/// members were classified by the record as it was before.
pub fn start_or_resume(pool: &mut PoolMut, effects: &mut Effects) -> StepResult {
    let view = pool.view();
    if matches!(view.state(), PoolState::Working | PoolState::CleaningUp) {
        return Ok(());
    }
    let has_leftovers = view.has_record || marks::has_any(view);
    let has_work = ending::awaits_force(view) || changes::has_work(view);
    if !has_leftovers && (!has_work || view.mode() != Mode::Roll) {
        ending::await_proof_of_rollback(view, effects)?;
        let ending = ending::ending_now(view);
        ending::end(pool, effects, ending);
        return Err(NotDone::Waiting);
    }
    if let Some(written_at) = view.run_start.earlier_write.max(view.run.earlier_run_ended_at()) {
        // A listing that lags by more is told by the superseded facts in the record.
        listing::await_listing_after(view, effects, written_at + WRITE_DELAY)
            .or_else(|_| effects.block(Wait::Listing))?;
    }
    // A worker's rollback does not wait for its turn to put the previous template back.
    let is_its_turn = view.order.wait.is_none() || (view.is_rolling_back && !view.is_control_plane());
    if ending::awaits_force(view) {
        let forced = forced::begin(view.observed, view.input, view.rollout);
        pool.rollout.forced.insert(pool.observed.name.clone(), forced);
        retarget(pool, effects);
    } else if view.has_record {
        resume(pool, effects);
    } else if has_leftovers || is_its_turn {
        groups::await_listing_if_unplanned(view, effects)?;
        start(pool, effects);
    } else {
        await_turn(pool, effects);
    }
    Err(NotDone::Waiting)
}

/// A pool that fails here has nothing to undo, and so just ends.
fn await_turn(pool: &mut PoolMut, effects: &mut Effects) {
    effects.wait_for_all(pool.order.wait.clone());
    if let Err(failure) = deadline::check(pool.view(), effects) {
        effects.emit(None, EventKind::Failed { failure: failure.clone() });
        ending::end(pool, effects, Ending::Failed { failures: vec![failure] });
    }
}

fn start(pool: &mut PoolMut, effects: &mut Effects) {
    previous_target::forget_if_superseded(pool);
    let cluster = pool.input.cluster();
    pool.create_record(PoolRecord {
        plugin: pool.spec.provider.plugin.clone(),
        config_digest: ownership::config_digest(pool.spec),
        digests: ownership::plugin_digests(pool.view()),
        preexisting: pool.snapshot(cluster),
        is_rolling_back: pool.is_rolling_back,
        backlog: backlog(cluster),
        ..PoolRecord::default()
    });
    pool.rollout.file_digest.clone_from(&pool.input.intent.file_digest);
    host_checks::note_broken_daemon_sets(pool);
    pool.record.unused_balancers = balancers::unused(pool.view());
    pool.run.start(pool.input.now);
    announce(pool.view(), effects, |outdated, size| EventKind::Started { outdated, size });
    if marks::has_any(pool.view()) && !pool.rollout.results.contains_key(&pool.name) {
        let cause = "its nodes have noderoll's cordons, taints or annotations, but the rollout's record is gone";
        let failure = Failure::new(Step::Restore, cause)
            .remedy("restore its groups' sizes, size limits, automation and scale-in protection yourself");
        fail(pool, effects, FailureKind::Leftover(String::new()), failure);
    }
}

/// What the earlier run gave up on is tried again. What it was undoing when it died is still undone.
fn resume(pool: &mut PoolMut, effects: &mut Effects) {
    pool.record.config_digest = ownership::config_digest(pool.spec);
    pool.record.digests = ownership::plugin_digests(pool.view());
    pool.rollout.file_digest.clone_from(&pool.input.intent.file_digest);
    let was_halted = pool.record.halted.take().is_some();
    if was_halted {
        (pool.record.undo_reason, pool.record.pods_failed_on) = Default::default();
        pool.record.hooks.retain(|key, _| !hook_points::is_at(key, HookPoint::Failed));
    }
    pool.record.nonfatal_failures.retain(|_, failure| failure.step == Step::Restore);

    let has_reversed = pool.is_rolling_back && !pool.record.is_rolling_back;
    let has_born_outdated = was_halted
        && pool.strategy.replaces_within_groups()
        && pool.outdated().any(|member| !member.is_preexisting && member.is_ready());
    if has_reversed || has_born_outdated || changes::moved_template(pool.view()).is_some() {
        retarget(pool, effects);
    }
    match &pool.record.closing {
        // The failure is this run's result too.
        Some(Ending::Failed { .. }) if !has_reversed => pool.run.start(pool.input.now),
        Some(_) => pool.run.start_to_finish_earlier_run(pool.input.now),
        None => {
            if has_reversed {
                (pool.record.is_rolling_back, pool.record.rolled) = (true, 0);
            }
            pool.run.start(pool.input.now);
        }
    }
    effects.decide_again();
    announce(pool.view(), effects, |outdated, size| EventKind::Continued { outdated, size });
}

fn announce(view: PoolView, effects: &mut Effects, forward: fn(u32, u32) -> EventKind) {
    let (outdated, size) = (view.count_outdated(), view.size());
    let back = EventKind::RollingBack { outdated, size: size.max(outdated) };
    effects.emit(None, if view.is_rolling_back { back } else { forward(outdated, size) });
}

/// Aims the pool at its groups' present templates. Every node counts as preexisting, and the canary begins again.
fn retarget(pool: &mut PoolMut, effects: &mut Effects) {
    sizing::keep_skipped_spares(pool, effects);
    let (observed, record) = (pool.observed, &mut pool.record);
    record.preexisting = observed.snapshot(pool.input.cluster());
    (record.canary_passed, record.has_run_moved_pod, record.updated) = (false, false, 0);
    (record.pods_failed_on, record.undo_reason, record.zone_rebalance) = Default::default();
    for (id, state) in &mut record.groups {
        // A lagging listing may lack a group that has just been created.
        if let Some(revision) = observed.target_revision().or(observed.group(id).map(|it| it.template.as_str())) {
            state.template = revision.to_owned();
        }
    }
    record.retiring.values_mut().for_each(|retirement| retirement.apply(Transition::TargetChanged));
}
