//! Moving a pool through its canary and its steps. `view/steps.rs` says how many nodes each lets start.

use humantime::format_duration;
use itertools::Itertools;

use super::{
    failure::{FailureKind, blaming_the_target, fail},
    handle::PoolMut,
    recoveries::Recoveries,
    soak,
};
use crate::{
    model::{Ending, EventKind, Failure, Step, StepProgress, Wait},
    planner::{
        effects::{Effects, NotDone, StepResult, done_if},
        strategy::CanaryEvidence,
        time::Timer,
        view::{Counts, Mode, PoolView, health, steps},
    },
    spec::PoolStep,
};

/// Notes that the canary has passed, once enough new nodes are validated.
pub fn update_canary(pool: &mut PoolMut, effects: &mut Effects) {
    let view = pool.view();
    if view.record.canary_passed {
        return;
    }
    let done = match view.strategy.canary_evidence() {
        CanaryEvidence::CurrentNodes => view.record.rolled,
        CanaryEvidence::UpdatedNodes => {
            view.record.updated + view.record.retiring.values().filter(|it| it.is_updated()).count() as u32
        }
    };
    // A pool cannot have more canaries than it has nodes to roll.
    let wanted = steps::canaries(view, view.size().into()).min((view.count_outdated() + done).into());
    pool.record.canary_passed = steps::canaries_passed(view, &Counts::of(view)) >= wanted;
    // In a rollback the old nodes count as canaries, and the event would read as if the failed canary were healthy.
    if pool.record.canary_passed && wanted > 0 && !pool.is_rolling_back {
        effects.emit(None, EventKind::CanaryPassed);
    }
}

/// Puts the pool at its first step, unless it is part of the way through these very steps to these very revisions.
pub fn begin_steps(pool: &mut PoolMut) {
    let (view, name) = (pool.view(), &pool.observed.name);
    if view.spec.steps.is_empty() || view.spec.absent {
        pool.rollout.steps.remove(name);
        return;
    }
    let revisions = view.revisions_of(view.recorded_groups());
    let has_use_for_steps = view.has_outdated() || view.rollout.steps.contains_key(name);
    if has_use_for_steps && steps::progress(view).is_none_or(|progress| !revisions.is_subset(&progress.revisions)) {
        let progress = StepProgress { steps: view.spec.steps.clone(), revisions, ..StepProgress::default() };
        pool.rollout.steps.insert(name.clone(), progress);
        pool.run.healthy_in_soak.clear();
    }
    if let Some(progress) = pool.rollout.steps.get_mut(name) {
        progress.groups.extend(pool.record.groups.keys().cloned());
        progress.is_aborted = false;
    }
}

/// Drops the pool's progress through its steps, unless the run has merely stopped and the next is to go on from there.
/// A pool that fails or is aborted with no old node left keeps its step too, or else it would pass for up to date.
pub fn end_steps(pool: &mut PoolMut, ending: &Ending) {
    let is_through = !steps::has_steps_left(pool.view()) && !pool.has_outdated();
    let is_given_up = *ending == Ending::Aborted || ending.failures().iter().any(|failure| failure.stops_all);
    if is_through || (is_given_up && pool.has_outdated()) {
        pool.rollout.steps.remove(&pool.observed.name);
    } else if let Some(progress) = pool.step_progress_mut() {
        // Nobody is to approve what has not been watched since.
        progress.awaiting_approval_since = None;
        progress.soaking_since.take_if(|_| is_given_up);
        progress.is_aborted |= *ending == Ending::Aborted;
    }
}

/// Passes the present step once its nodes are done and healthy, have soaked and have been approved.
pub fn advance(pool: &mut PoolMut, recoveries: &Recoveries, effects: &mut Effects) {
    let Some((step, number)) = steps::current(pool.view()).filter(|_| pool.mode() == Mode::Roll) else { return };
    let passed = if number == 1 && !step.has_a_gate() {
        // That is the canary. A pool that has shrunk may have run out of nodes before its canary was complete.
        done_if(pool.record.canary_passed || has_its_nodes(pool.view()))
    } else {
        await_gate(pool, recoveries, effects, step, number)
    };
    match passed {
        Ok(()) => pass(pool, effects, step, number),
        Err(NotDone::Waiting) => {}
        Err(NotDone::Failed(failure)) => fail(pool, effects, FailureKind::BadTarget, blaming_the_target(pool, failure)),
    }
}

fn pass(pool: &mut PoolMut, effects: &mut Effects, step: &PoolStep, number: usize) {
    if let Some(progress) = pool.step_progress_mut() {
        (progress.passed, progress.soaking_since, progress.awaiting_approval_since) = (number, None, None);
        progress.moved.retain(|_, _| step.soak.is_zero());
    }
    pool.run.healthy_in_soak.clear();
    effects.emit(None, EventKind::StepPassed { step_number: number, steps: pool.spec.steps.len() });
}

/// Whether the step's nodes have all been replaced. Once its soak has begun, nodes that come and go do not undo that.
fn has_its_nodes(view: PoolView) -> bool {
    let counts = Counts::of(view);
    let is_at_rest = !view.record.has_nodes_in_flight() && counts.provisioning == 0 && counts.deficit() == 0;
    let is_out_of_nodes = counts.queued == 0 && !steps::is_stuck(view, &counts);
    (is_at_rest && (is_out_of_nodes || steps::is_full(view, &counts))) || steps::is_soaking(view)
}

fn await_gate(
    pool: &mut PoolMut,
    recoveries: &Recoveries,
    effects: &mut Effects,
    step: &PoolStep,
    number: usize,
) -> StepResult {
    let view = pool.view();
    done_if(has_its_nodes(view))?;
    check_earlier_nodes(view, effects, number)?;
    let unvalidated = steps::nodes_on_target(view).filter(|member| !health::is_validated(view, member));
    let nodes = unvalidated.map(|member| member.name().to_owned()).collect_vec();
    if nodes.is_empty() || steps::is_soaking(view) {
        soak::await_end(pool, recoveries, effects, step.soak, number)?;
    }
    effects.block_if((!nodes.is_empty()).then_some(Wait::Step { step_number: number, nodes }))?;
    // An instance that has yet to be listed may be the replacement of one that has failed.
    done_if(Counts::of(pool.view()).provisioning == 0)?;
    if step.approval { await_approval(pool, effects, number) } else { Ok(()) }
}

/// A node on the target that an earlier run brought has `readyTimeout` to be healthy too.
fn check_earlier_nodes(view: PoolView, effects: &mut Effects, step: usize) -> Result<(), Failure> {
    let limit = view.spec.ready_timeout;
    for member in steps::nodes_on_target(view).filter(|it| !it.must_become_healthy() && !health::is_validated(view, it))
    {
        if effects.run_deadline(Timer::NewNode, member.subject(), limit).is_expired() {
            let cause = format!("at the end of step {step}, it has not been healthy for {}", format_duration(limit));
            return Err(health::with_evidence(view, member, Failure::new(Step::Soak, cause)).on(member.name()));
        }
    }
    Ok(())
}

/// An approval names the moment at which the wait for it began, so that it can approve no other.
fn await_approval(pool: &mut PoolMut, effects: &mut Effects, step_number: usize) -> StepResult {
    let (now, approved) = (pool.input.now, pool.input.observed.requests.approvals.get(&pool.name).copied());
    let since = pool.step_progress_mut().map(|progress| *progress.awaiting_approval_since.get_or_insert(now));
    effects.block_if((since != approved).then_some(Wait::Approval { step_number }))
}
