//! Whether a node is healthy, going by what has been seen and asked so far. `pool/validation.rs` does the asking.

use itertools::Itertools;

use super::{balancers, hook_points, labels, member::Member, pool_view::PoolView, run::UpdateHeartbeat};
use crate::{
    model::{Attempt, Failure, HookPoint, Moment, NodeEntry, Reply, Subject, Verb, Wait},
    planner::{mark::Mark, symptom::cause_among},
    spec::printable,
};

/// Whether the member has passed every check, without a break, for `settle`. Its Node's readiness, a validator or a load
/// balancer can end that.
/// In a pool that this run is not working on, being Ready is enough.
pub fn is_validated(view: PoolView, member: &Member) -> bool {
    let is_validating = view.has_record && view.record.closing.is_none() && view.run.started_at().is_some();
    member.is_ready() && (!is_validating || (has_settled(view, member) && !awaits_ready_hook(view, member)))
}

/// Whether the member counts towards the nodes that must stay available.
pub fn is_available(view: PoolView, member: &Member) -> bool {
    member.is_serving() && (member.is_outdated() || is_validated(view, member))
}

/// Whether pods can run on the member, as far as anyone knows.
pub fn can_run_pods(view: PoolView, member: &Member) -> bool {
    member.is_serving() && !is_failing(view, member)
}

/// Whether the validators have answered about this current member, and not with a pass.
pub fn is_failing(view: PoolView, member: &Member) -> bool {
    let has_objected = |check: &Attempt| check.last.is_some() && check.passing_since.is_none();
    !member.is_outdated() && view.node_attempt(member, Verb::Check).is_some_and(has_objected)
}

/// Whether the member lacks nothing but its `node-ready` hooks.
pub fn has_settled(view: PoolView, member: &Member) -> bool {
    let Some((entry, ready_since)) = member.entry.zip(member.ready_since) else { return false };
    let has_passed = |since| have_validators_passed(view, member, since) && has_passed_host_checks(view, member, since);
    healthy_since(view, member).is_some_and(has_passed)
        && wrong_kubelet(view, entry).is_none()
        && is_kubelet_too_new(view, entry) == Some(false)
        && is_api_server_ready(view, ready_since)
        && !labels::needs_change(view, member)
}

/// Since when the member has been Ready and passed by the validators, and has been heard from after any update.
pub fn healthy_since(view: PoolView, member: &Member) -> Option<Moment> {
    let since = member.ready_since?.max(view.node_attempt(member, Verb::Check)?.passing_since?);
    match view.run.update_heartbeats.get(member.id()) {
        Some(UpdateHeartbeat::Seen(heard)) => Some(since.max(*heard)),
        _ => Some(since),
    }
}

/// Whether the validators have been asked again at the end of `settle`.
pub fn have_validators_passed(view: PoolView, member: &Member, healthy_since: Moment) -> bool {
    let last = view.node_attempt(member, Verb::Check).and_then(|check| check.last.as_ref());
    last.is_some_and(|last| last.started >= healthy_since && last.started.time >= healthy_since.time + view.spec.settle)
}

/// The host's own checks are only for a node that the rollout has launched or updated.
pub fn has_passed_host_checks(view: PoolView, member: &Member, healthy_since: Moment) -> bool {
    let is_untouched = member.is_preexisting && !view.is_retiring(member);
    let has_passed = view.run.passed_host_checks.get(member.id()) == Some(&healthy_since);
    is_untouched || (has_passed && balancers::unhealthy_in(view, member).is_none())
}

fn awaits_ready_hook(view: PoolView, member: &Member) -> bool {
    !member.is_preexisting
        && !member.has_mark(Mark::ReadyHookDone)
        && !hook_points::hooks_at(view, HookPoint::NodeReady).is_empty()
}

/// The pool's `version` and the node's kubelet, if they differ.
pub fn wrong_kubelet(view: PoolView, entry: &NodeEntry) -> Option<(String, String)> {
    let (wanted, found) = (view.spec.version.as_ref()?, &entry.node.status.node_info.kubelet_version);
    (!wanted.admits(found)).then(|| (wanted.to_string(), found.clone()))
}

/// Whether the node's kubelet is newer than the API server. `None` until the server's version has been read.
pub fn is_kubelet_too_new(view: PoolView, entry: &NodeEntry) -> Option<bool> {
    // A new control-plane node brings its own API server.
    if view.is_control_plane() {
        return Some(false);
    }
    let versions = entry.kubelet.as_ref().zip(view.server_version.as_ref()?.as_ref());
    Some(versions.is_some_and(|(kubelet, server)| kubelet.minors_above(server) > 0))
}

/// Whether `/readyz` has passed since that moment. Only a control-plane pool asks.
pub fn is_api_server_ready(view: PoolView, since: Moment) -> bool {
    let has_passed = |attempt: &Attempt| {
        attempt.last.as_ref().is_some_and(|last| last.started > since)
            && matches!(attempt.reply(), Some(Reply::ReadyzFailure(None)))
    };
    !view.is_control_plane() || has_passed(view.attempt(Subject::Cluster, Verb::ReadReadiness))
}

/// Whether this control-plane member may have joined etcd and nothing else. Removing it could cost the quorum, so
/// that takes a person.
pub fn is_half_joined(view: PoolView, member: &Member) -> bool {
    let has_never_worked = member.entry.is_none() || (!member.is_preexisting && !member.is_ready());
    let will_be_fixed = member.is_outdated() && (!view.strategy.replaces_machines() || view.is_rolling_back);
    view.is_control_plane()
        && has_never_worked
        && member.may_be_running()
        && !view.input.intent.is_aborting()
        && !will_be_fixed
}

/// The wait for the other control-plane nodes, before this one goes or, with `None`, before one is added.
/// A node that is down itself has no vote in etcd to lose, so it waits only for the nodes in flight.
pub fn control_plane_wait(view: PoolView, member: Option<&Member>) -> Option<Wait> {
    if !view.is_control_plane() {
        return None;
    }
    let is_unready = |it: &Member| !it.is_ready() && it.entry.is_none_or(|entry| entry.ready_since.is_none());
    let is_down = member.is_some_and(|it| is_unready(it) || is_failing(view, it));
    let is_in_flight = |other: &Member| !other.is_alive() || view.is_retiring(other);
    // A node with the skip label is not validated, but it still has a vote.
    let is_unvalidated = |other: &Member| !other.is_outdated() && !other.is_skipped && !is_validated(view, other);
    let is_unhealthy = |other: &Member| !other.is_ready() || is_unvalidated(other);
    let others = view.all_members().filter(|other| member.is_none_or(|it| it.id() != other.id()));
    let awaited = others.filter(|other| is_in_flight(other) || (is_unhealthy(other) && !is_down));
    let unlisted = view.record.retiring.keys().filter(|id| view.member(id).is_none()).map(ToString::to_string);
    let nodes = awaited.map(|other| other.name().to_owned()).chain(unlisted).collect_vec();
    (!nodes.is_empty()).then_some(Wait::ControlPlane { nodes })
}

/// Adds to a failure what the member's Node or its own pods say, which is about to go with the machine.
pub fn with_evidence(view: PoolView, member: &Member, mut failure: Failure) -> Failure {
    let (cluster, mut conditions) =
        (view.cluster(), member.node().into_iter().flat_map(|node| &node.status.conditions));
    if let Some(unready) = conditions.find(|it| *it.kind == "Ready" && *it.status != "True" && !it.reason.is_empty()) {
        failure.cause += &format!(" ({})", printable(format!("{} {}", *unready.reason, *unready.message).trim(), 300));
    } else if let Some(cause) = cause_among(cluster, cluster.pods_on(member.name()).filter(|pod| pod.stays())) {
        failure.cause += &format!(" ({cause})");
    }
    failure
}
