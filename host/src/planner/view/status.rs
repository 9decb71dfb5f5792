//! The pool as the user sees it.

use itertools::Itertools;

use super::{
    changes,
    counts::{Counts, GroupCounts},
    member::Member,
    pool_view::{Mode, PoolView},
    steps,
};
use crate::{
    model::{GroupStatus, PendingChange, Phase, PoolCondition, PoolStatus},
    planner::effects::Effects,
    spec::Version,
};

/// The pool's status, with the waits and the nodes that the steps have reported to `effects`.
pub fn of(view: PoolView, effects: &Effects) -> PoolStatus {
    let counts = Counts::of(view);
    let groups = counts.groups.values().map(|group| group_status(view, group)).collect_vec();
    let failures = match view.run.ending() {
        Some(ending) => ending.failures().to_vec(),
        None => view.record.undo_reason.iter().chain(&view.record.halted).cloned().collect(),
    };
    let status = PoolStatus {
        name: view.name.clone(),
        role: view.spec.role,
        strategy: view.spec.strategy,
        phase: phase(view),
        time: None,
        waiting_since: None,
        deadline: effects.deadline(),
        version: view
            .members()
            .filter_map(|member| member.entry?.kubelet.as_ref())
            .min()
            .cloned()
            .or(view.hosted_version()),
        conditions: Vec::new(),
        size: view.size(),
        available: counts.available.try_into().unwrap_or_default(),
        current: groups.iter().map(|group| group.current).sum(),
        outdated: groups.iter().map(|group| group.outdated).sum(),
        rolled: view.record.rolled.max(view.run.rolled()),
        steps_passed: steps::progress(view).map_or(0, |progress| progress.passed),
        steps: view.spec.steps.len(),
        seconds_left: None,
        soak_left: steps::soak_left(view),
        serving: view.count(Member::is_serving),
        machines: view.count_all(|member| !member.is_skipped),
        window: counts.window,
        groups,
        changes: changes::pending(view),
        in_flight: view.record.retiring.len(),
        nodes: effects.shown_nodes().cloned().collect(),
        waiting: effects.waits().to_vec(),
        left_out: view.all_members().filter(|it| it.is_skipped).map(|it| it.name().to_owned()).collect(),
        failures,
    };
    PoolStatus { conditions: conditions(view, &status), ..status }
}

fn group_status(view: PoolView, counts: &GroupCounts) -> GroupStatus {
    let group = counts.group;
    let count = |is_outdated| view.count(|member| member.group.id == group.id && member.is_outdated() == is_outdated);
    let hold = view.record.groups.get(&group.id).and_then(|state| state.hold.as_ref());
    GroupStatus {
        id: group.id.clone(),
        size: counts.size.try_into().unwrap_or_default(),
        surge: counts.surge as i32,
        bounds: group.autoscaling.unwrap_or(group.bounds),
        held: hold.is_some_and(|hold| hold.undo.is_some()),
        template: group.template.clone(),
        current: count(false),
        outdated: count(true),
    }
}

fn phase(view: PoolView) -> Phase {
    match (view.run.ending(), view.mode()) {
        (Some(ending), _) => ending.phase(),
        _ if !view.has_record => Phase::Pending,
        (_, Mode::Undo) => Phase::Undoing,
        _ if view.record.closing.is_some() => Phase::Finishing,
        (_, Mode::Roll) if let Some((phase, _)) = steps::gate(view) => phase,
        (_, Mode::Roll) if view.input.observed.requests.pause.is_some() => Phase::Paused,
        (_, Mode::Roll) if view.is_rolling_back => Phase::RollingBack,
        (_, Mode::Roll) if view.record.canary_passed => Phase::Rolling,
        (_, Mode::Roll) => Phase::Canary,
        (_, Mode::WindDown | Mode::Stop | Mode::Halt) => Phase::Stopping,
    }
}

/// The pool's state in the terms that Kubernetes users, and `kubectl wait`, expect.
fn conditions(view: PoolView, status: &PoolStatus) -> Vec<PoolCondition> {
    let nodes = status.current + status.outdated;
    let wanted = view.spec.version.clone().or_else(|| version_of_current_nodes(view));
    let is_behind =
        |it: &Member| wanted.as_ref().zip(it.kubelet()).is_some_and(|(wanted, found)| !wanted.admits(found));
    let behind = view.count(is_behind);
    let version = wanted.as_ref().filter(|_| behind > 0).map(|it| format!("{behind} of {nodes} nodes are not at {it}"));

    let outdated = view.count(|member| member.is_outdated() && !is_behind(member));
    // A change of version brings changes to groups with it.
    let is_config = |it: &&PendingChange| behind == 0 || it.comes_last() || matches!(it, PendingChange::Rescale { .. });
    let config = (outdated > 0)
        .then(|| format!("{outdated} of {nodes} nodes are outdated"))
        .or_else(|| status.changes.iter().find(is_config).map(|change| format!("it has yet to {change}")));

    let is_ready = status.available >= status.size;
    let ready = PoolCondition {
        kind: "Ready",
        status: if is_ready { "True" } else { "False" },
        reason: if is_ready { "AsExpected" } else { "NodesUnavailable" },
        message: format!("{} of {} nodes are available", status.available.min(status.size), status.size),
    };
    let reached = status.version.as_ref().map_or("it has no node".to_owned(), |it| format!("it has reached {it}"));
    vec![
        ready,
        updating(view, status, "UpdatingVersion", version.ok_or(reached)),
        updating(view, status, "UpdatingConfig", config.ok_or_else(|| "no change of configuration is left".to_owned())),
    ]
}

/// Without a `version`, the nodes that are done show which one the rest will get.
fn version_of_current_nodes(view: PoolView) -> Option<Version> {
    view.outdated().next()?;
    view.current().filter_map(|it| it.entry?.kubelet.as_ref()).max().cloned()
}

/// A condition that is true while something is left to do. `left` says what that is, or else why nothing is.
fn updating(view: PoolView, status: &PoolStatus, kind: &'static str, left: Result<String, String>) -> PoolCondition {
    let last = view.rollout.results.get(&view.name).filter(|_| !view.has_record);
    let failure = status.failures.first().or(last.and_then(|it| it.ending.failures().first()));
    let (status, reason, message) = match (left, failure) {
        (Err(done), _) => ("False", "AsExpected", done),
        (Ok(left), Some(failure)) => ("True", "Failed", format!("{left}; {failure}")),
        (Ok(left), None) if view.has_record => ("True", "InProgress", left),
        (Ok(left), None) => ("True", "Pending", left),
    };
    PoolCondition { kind, status, reason, message }
}
