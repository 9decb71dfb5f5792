//! What a pool asks of the API server: that it is ready, and that no kubelet is newer than it.

use std::time::Duration;

use crate::{
    model::{Action, Failure, Moment, NodeEntry, Reply, Step, Subject, Verb, Wait},
    planner::{
        effects::{Effects, StepResult},
        skew::ServerGate,
        time::{Timer, elapsed},
        view::{Member, Mode, PoolView, health},
    },
};

/// How long a pass of `/readyz` counts as the present.
const READINESS_LASTS: Duration = Duration::from_secs(5);
const ASK_EVERY: Duration = Duration::from_secs(1);
/// How long after an update a Node, or the API server, may go on showing its old version.
const REPORTS_WITHIN: Duration = Duration::from_secs(60);

/// Asks `/readyz`, and returns the wait for its pass.
pub fn ask_readiness(effects: &mut Effects) -> Wait {
    let attempt = effects.attempt(Subject::Cluster, Verb::ReadReadiness);
    let failing = if let Some(Reply::ReadyzFailure(checks)) = attempt.reply() { checks.clone() } else { None };
    if failing.is_none() || effects.has_paused(attempt, ASK_EVERY) {
        effects.start_if_due(Subject::Cluster, Action::ReadReadiness);
    }
    Wait::ApiServerReady { detail: failing.or(attempt.error().map(ToString::to_string)) }
}

/// Holds a control-plane node back until `/readyz` passes, unless that node is broken and may be the cause.
pub fn await_ready_to_lose(view: PoolView, effects: &mut Effects, member: &Member) -> StepResult {
    if view.is_control_plane() && member.is_ready() { await_ready(view, effects) } else { Ok(()) }
}

fn await_ready(view: PoolView, effects: &mut Effects) -> StepResult {
    let last = view.attempt(Subject::Cluster, Verb::ReadReadiness).last.as_ref();
    let is_recent = last.is_some_and(|last| elapsed(last.finished.time, view.input.now) <= READINESS_LASTS);
    if is_recent && health::is_api_server_ready(view, Moment::default()) {
        return Ok(());
    }
    let wait = ask_readiness(effects);
    effects.block(wait)
}

/// A worker pool checks the server's version before it touches a node. A control plane is what upgrades the server.
pub fn await_before_workers(view: PoolView, gate: &mut ServerGate, effects: &mut Effects) -> StepResult {
    if view.is_control_plane() { Ok(()) } else { await_version(view, gate, effects) }
}

/// Waits until the API server is as new as the control plane's kubelets and the pool's version. A hosted one must
/// also be ready, since no node's validation has shown that.
pub fn await_version(view: PoolView, gate: &mut ServerGate, effects: &mut Effects) -> StepResult {
    let is_rolling_forward = view.mode() == Mode::Roll && !view.is_rolling_back && view.order.wait.is_none();
    let is_at_rest = view.record.retiring.is_empty() && view.record.has_owners_sizes();
    let brings_kubelets = view.count_outdated() + view.record.rolled > 0 && !view.spec.absent;
    if !(is_rolling_forward && is_at_rest && (brings_kubelets || view.is_hosted())) {
        return Ok(());
    }
    let limit = if view.is_hosted() { view.spec.ready_timeout } else { REPORTS_WITHIN.min(view.spec.ready_timeout) };
    let wait = gate.wait(effects, view.wanted_version().as_ref(), limit)?;
    effects.block_if(wait)?;
    if view.is_hosted() { await_ready(view, effects) } else { Ok(()) }
}

/// Checks that a node's kubelet is the pool's `version`, and is not newer than the API server.
pub fn check_kubelet(
    view: PoolView,
    effects: &mut Effects,
    member: &Member,
    entry: &NodeEntry,
) -> Result<Option<Wait>, Failure> {
    if let Some((wanted, found)) = health::wrong_kubelet(view, entry) {
        if view.is_retiring(member)
            && !effects.run_deadline(Timer::Kubelet, member.subject(), REPORTS_WITHIN).is_expired()
        {
            return Ok(Some(Wait::Kubelet { wanted, found }));
        }
        let cause = format!("its kubelet is {found}, and the pool's version is {wanted}");
        return Err(Failure::new(Step::Validate, cause).remedy("make the target and `version` agree, then run again"));
    }
    let read = effects.attempt(Subject::Cluster, Verb::ReadVersion);
    match (health::is_kubelet_too_new(view, entry), read.reply()) {
        (Some(false), _) => return Ok(None),
        // The server may have been upgraded since an earlier reading.
        (_, Some(Reply::Version(server))) if read.last.as_ref().map(|last| last.started) > entry.ready_since => {
            let kubelet = &entry.node.status.node_info.kubelet_version;
            let cause = format!("its kubelet, {kubelet}, is newer than the API server, {server}");
            return Err(Failure::new(Step::Validate, cause).remedy("upgrade the control plane first"));
        }
        _ => effects.start_if_due(Subject::Cluster, Action::ReadVersion),
    }
    Ok(Some(read.error().map_or(Wait::NodeReady, |error| Wait::ApiServer { error: error.to_string() })))
}
