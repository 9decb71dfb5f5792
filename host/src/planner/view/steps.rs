//! Where a pool stands in its canary and its steps. `pool/gates.rs` moves it through them.

use std::time::Duration;

use itertools::Itertools;

use super::{counts::Counts, member::Member, pool_view::PoolView};
use crate::{
    model::{Group, Phase, StepProgress, Wait},
    planner::{strategy::CanaryEvidence, time::elapsed},
    spec::PoolStep,
};

/// The pool's progress, if that is through the steps that the file has now.
pub fn progress<'s>(view: PoolView<'_, 's>) -> Option<&'s StepProgress> {
    view.rollout.steps.get(&view.name).filter(|progress| progress.steps == view.spec.steps)
}

/// The step that is under way, and its number.
pub fn current<'a>(view: PoolView<'a, '_>) -> Option<(&'a PoolStep, usize)> {
    let passed = progress(view)?.passed;
    Some((view.observed.spec.steps.get(passed)?, passed + 1))
}

pub fn has_steps_left(view: PoolView) -> bool {
    current(view).is_some() && !view.spec.absent
}

pub fn is_soaking(view: PoolView) -> bool {
    progress(view).is_some_and(|progress| progress.soaking_since.is_some())
}

/// Whether the steps are about this group. A group that is done still has its nodes watched, also by a later run.
pub fn includes(view: PoolView, group: &Group) -> bool {
    has_steps_left(view) && progress(view).is_some_and(|progress| progress.groups.contains(&group.id))
}

/// How many new nodes must be validated before the rest follow, in a pool of this size.
pub fn canaries(view: PoolView, size: i64) -> i64 {
    // A later run of a pool that has come further must not take that many nodes for granted again.
    let is_past_it = progress(view).is_some_and(|progress| progress.passed > 0);
    if is_past_it { 1 } else { view.spec.canaries(size.try_into().unwrap_or_default()).into() }
}

pub fn canaries_passed(view: PoolView, counts: &Counts) -> i64 {
    match view.strategy.canary_evidence() {
        CanaryEvidence::CurrentNodes => counts.validated,
        CanaryEvidence::UpdatedNodes => view.record.updated.into(),
    }
}

/// How many more nodes may start in this step. `None` means any number.
pub fn nodes_left(view: PoolView, counts: &Counts) -> Option<i64> {
    let (step, number) = current(view)?;
    // A first step with no gate is the canary, which limits itself. It still must not go past the first gate, which
    // nodes from an earlier rollout may have reached.
    let last = if number == 1 { view.spec.steps.iter().find(|step| step.has_a_gate())? } else { step };
    // The step is about the groups that are being rolled. The pool's size has no skipped nodes, but a group's has.
    let others = counts.groups.values().filter(|it| !view.is_recorded(it.group));
    let skipped = i64::from(view.count_skipped(|group| !view.is_recorded(group)));
    let size = (counts.size + skipped - others.map(|group| group.size).sum::<i64>()).max(0);
    let nodes_of = |step: &PoolStep| i64::from(step.nodes.rounded_up(size.try_into().unwrap_or(u32::MAX)));
    let wanted = nodes_of(step).max(nodes_of(last)).max(1);
    Some(wanted.min(size) - (size - counts.queued - given_up(view)))
}

/// Counts the nodes that could not be drained. They are not queued, and are not on the target either.
fn given_up(view: PoolView) -> i64 {
    view.outdated().filter(|it| view.record.has_given_up(it.id())).count() as i64
}

/// Whether the step has all its nodes, so that no other may start.
pub fn is_full(view: PoolView, counts: &Counts) -> bool {
    nodes_left(view, counts).is_some_and(|more| more <= 0)
}

/// Whether the step cannot get its nodes in this run, because the old ones that are left could not be drained.
pub fn is_stuck(view: PoolView, counts: &Counts) -> bool {
    has_steps_left(view) && counts.queued == 0 && given_up(view) > 0 && !is_full(view, counts) && !is_soaking(view)
}

/// The nodes that a step is about: those on the target, whoever launched them.
pub fn nodes_on_target<'a>(view: PoolView<'a, '_>) -> impl Iterator<Item = &'a Member<'a>> {
    view.observed.current().filter(move |member| view.is_recorded(member.group) && !view.is_retiring(member))
}

/// The soak time that is still to come, in this step and the later ones.
pub fn soak_left(view: PoolView) -> Duration {
    let Some(progress) = progress(view) else { return Duration::ZERO };
    let soaks = view.spec.steps.iter().skip(progress.passed).map(|step| step.soak).collect_vec();
    let spent =
        progress.soaking_since.zip(soaks.first()).map(|(since, soak)| elapsed(since, view.input.now).min(*soak));
    soaks.iter().sum::<Duration>() - spent.unwrap_or_default()
}

/// The soak or approval that the record shows the pool waiting at.
pub fn gate(view: PoolView) -> Option<(Phase, Wait)> {
    let ((step, step_number), progress) = current(view).zip(progress(view)).filter(|_| view.has_record)?;
    match (progress.awaiting_approval_since, progress.soaking_since) {
        (Some(_), _) => Some((Phase::AwaitingApproval, Wait::Approval { step_number })),
        (None, since) => Some((Phase::Soaking, Wait::Soak { step_number, until: since? + step.soak })),
    }
}
