//! The plan for one pool.

use std::task::{Poll, ready};

use itertools::{EitherOrBoth, Itertools};

use super::{
    capacity, deprecated_apis, groups, in_progress, outlook, permissions, pods,
    reads::{self, Answer},
    report::Report,
    rollback, window,
};
use crate::{
    model::{
        Action, Concern, Finding, Phase, PlannedNode, PoolPlan, PoolStatus, RollbackPhase, Severity, Subject, Wait,
        short_digest,
    },
    planner::{
        effects::{Effects, NotDone, done_if},
        pool::queue,
        view::{Counts, Member, PoolView, changes, marks, ownership, status, steps},
    },
};

pub fn of(view: PoolView, effects: &mut Effects, report: &mut Report) -> Answer<PoolPlan> {
    ready!(reads::fetch(
        view,
        effects,
        Subject::Provider,
        Action::List { pool: view.index, lag: view.lag() },
        "listing its groups"
    ))?;
    let is_forced = report.stored.forced.get(&view.name).is_some_and(|forced| !forced.done);
    let step = steps::progress(view).filter(|_| steps::has_steps_left(view));
    let (has_open_step, has_aborted_step) =
        (step.is_some_and(|it| !it.is_aborted), step.is_some_and(|it| it.is_aborted));
    let unfinished = view.has_record || view.is_rolling_back || is_forced || marks::has_any(view) || has_open_step;
    let (foresee, is_rollback) = (report.request.foresee, view.input.intent.is_rolling_back());
    let has_work = if is_rollback { view.is_rolling_back } else { unfinished || changes::has_work(view) };

    check_earlier_runs(view, report);
    check_plugins(view, report);
    // Every read is asked for before any is waited for.
    let mut checks = Vec::new();
    if foresee && is_rollback {
        rollback::check_rolling_back(view, report);
    } else if foresee {
        checks.push(groups::check_with_or_without_work(view, effects, report)?);
        match has_work {
            true => checks.push(rollback::check_rolling_forward(view, effects, report)?),
            false => rollback::check_pin(view, report),
        }
    }
    if foresee && has_work {
        checks.push(capacity::check(view, effects, report)?);
        checks.push(permissions::check(view, effects, report)?);
        checks.push(deprecated_apis::check(view, effects, report));
        // Going through every pod is in vain in a round that must be repeated, unless that asks the policies about them.
        if !effects.scope.policies.is_empty() || checks.iter().all(Poll::is_ready) {
            checks.push(pods::check(view, effects, report));
        }
    }
    let order = match (foresee && has_work) || view.has_record {
        true => ready!(node_order(view, effects, report)),
        false => view.observed.outdated().collect(),
    };
    if checks.iter().any(Poll::is_pending) {
        return Poll::Pending;
    }
    if foresee && has_work {
        window::unplaced_pods(view, &order).into_iter().for_each(|concern| report.add(concern));
    }
    ready!(in_progress::show(view, effects));

    let (window, findings) = (Counts::of(view).window, view.groups.iter().flat_map(|group| &group.findings));
    let aborted = view.rollback_state().filter(|it| it.phase == RollbackPhase::Aborted);
    Poll::Ready(Ok(PoolPlan {
        hosted: view.is_hosted(),
        max_surge: window.surge,
        max_unavailable: window.unavailable,
        canary: steps::canaries(view, view.size().into()) as u32,
        differences: outlook::differences(view, effects),
        procedure: outlook::procedure(view),
        unfinished,
        has_aborted_step,
        has_aborted_rollback: aborted.is_some(),
        is_half_rolled_back: view.spec.wanted_target().is_none()
            && aborted
                .is_some_and(|it| view.groups.iter().all(|group| it.templates_at_abort.contains(&group.template))),
        has_unrecovered: view.rollout.unrecovered.contains_key(&view.name),
        rolls_back: view.is_rolling_back,
        last_result: view.rollout.results.get(&view.name).cloned(),
        revisions: view.revisions(),
        unpinned_images: findings
            .filter(|it| it.code == Finding::UNPINNED_IMAGE)
            .filter_map(|it| it.value.clone())
            .collect(),
        members: view.all_members().filter_map(|member| Some(member.node()?.metadata.uid.clone())).collect(),
        order: order.into_iter().map(|member| planned(view, member)).collect(),
        status: stored_status(view, effects),
    }))
}

fn check_earlier_runs(view: PoolView, report: &mut Report) {
    let is_left_undone = view.has_outdated() || view.rollout.unrecovered.contains_key(&view.name);
    let last = view.rollout.results.get(&view.name).filter(|_| !view.has_record && is_left_undone);
    if let Some(failure) = view.record.halted.as_ref().or(last.and_then(|result| result.ending.failures().first())) {
        report.add(Concern::warning("failed-before", format!("its last run failed: {failure}")));
    }
    if view.input.intent.force && view.rollout.forced.get(&view.name).is_some_and(|forced| forced.done) {
        let message = "the forced rollout that is under way has rolled it already";
        let concern = Concern::new(Severity::Note, "already-forced", message);
        report.add(concern.remedy("to force it again, finish or abort the other pools first"));
    }
}

/// Warns if an unfinished pool would be resumed with other plugins than it was last run with.
fn check_plugins(view: PoolView, report: &mut Report) {
    let now = ownership::plugin_digests(view);
    for pair in view.record.digests.iter().merge_join_by(&now, |old, new| old.0.cmp(new.0)).filter(|_| view.has_record)
    {
        let change = match pair {
            EitherOrBoth::Both((_, old), (_, new)) if old == new => continue,
            EitherOrBoth::Both((name, old), (_, new)) => {
                format!("plugin `{name}` was {} and is now {}", short_digest(old), short_digest(new))
            }
            EitherOrBoth::Left((name, _)) => format!("plugin `{name}` is no longer used"),
            EitherOrBoth::Right((name, _)) => format!("plugin `{name}` is new"),
        };
        let concern = Concern::warning("plugin-changed", format!("since its last run, {change}"));
        report.add(concern.remedy("if that is not intended, restore the plugin before you continue"));
    }
}

/// The outdated nodes: those in flight, then the queue, then those that cannot go.
fn node_order<'a>(view: PoolView<'a, '_>, effects: &mut Effects, report: &mut Report) -> Poll<Vec<&'a Member<'a>>> {
    let mut queue = Vec::new();
    let admitted = queue::sorted(view, &Counts::of(view), effects).and_then(|sorted| {
        queue = sorted;
        done_if(queue::first_admitted(view, effects, &queue)?.is_some() || queue.is_empty())
    });
    match (admitted, effects.waits().last()) {
        (Ok(()), _) => {}
        (Err(NotDone::Failed(failure)), _) => report.block(Concern::blocker("policy-refuses", failure.to_string())),
        (Err(NotDone::Waiting), Some(wait @ Wait::Policy { .. })) => {
            report.add(outlook::policy_concern(effects, &queue, wait));
        }
        (Err(NotDone::Waiting), _) => return Poll::Pending,
    }
    let in_flight = view.observed.outdated().filter(|member| view.is_retiring(member));
    Poll::Ready(in_flight.chain(queue).chain(view.observed.outdated()).unique_by(|member| member.id()).collect())
}

fn planned(view: PoolView, member: &Member) -> PlannedNode {
    PlannedNode {
        node: member.node().map(|node| node.name().to_owned()),
        instance: member.id().clone(),
        group: member.group.id.clone(),
        zone: member.instance.zone.clone(),
        reason: member.outdated.unwrap_or_default().to_owned(),
        pods: view.cluster().pods_on(member.name()).filter(|pod| !pod.stays()).count() as u32,
    }
}

/// The status as the record and the listing show it, whether or not a runner is at work on the pool.
fn stored_status(view: PoolView, effects: &Effects) -> PoolStatus {
    let status = status::of(view, effects);
    let phase = match status.phase {
        _ if view.record.halted.is_some() => Phase::Failed,
        Phase::Pending if view.is_rolling_back => Phase::RollingBack,
        Phase::Pending if status.is_up_to_date() => Phase::UpToDate,
        phase => phase,
    };
    PoolStatus { phase, deadline: None, ..status }
}
