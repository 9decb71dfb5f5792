//! When one pod may be evicted.

use std::{sync::Arc, time::Duration};

use super::{
    availability::{last_replica, max_unavailable, unconfirmed_replica},
    budgets::{allows, held_by, is_impossible, would_collide},
    node_drain::NodeDrain,
    rulings::Rulings,
    successor::start_successor,
};
use crate::{
    model::{
        Action, ApiErrorKind, Attempt, Budget, ClusterView, Failure, Pod, Shape, Step, Subject, TaskError, Verb,
        WRITE_DELAY, Wait, Workload,
    },
    planner::effects::{Effects, retry_wait},
};

/// A pod is offered for eviction this often even while its budget says no: some operators take the
/// attempt as their cue to move it.
const RETRY_BLOCKED_EVERY: Duration = Duration::from_secs(30);
/// After this many of an owner's pods have come back to the cordoned node, evicting more is futile.
const MAX_RETURNS: usize = 2;

/// Evicts the pod if it may go now, and returns what it waits for.
pub fn evict(drain: &NodeDrain, effects: &mut Effects, rulings: &Rulings, pod: &Arc<Pod>) -> Result<Wait, Failure> {
    if let Some(wait) = returning(drain, effects, pod) {
        return Ok(wait);
    }
    if drain.options.disable_eviction {
        return delete(drain, effects, rulings, pod);
    }
    let (attempt, cluster) = (effects.attempt(Subject::Object(&pod.metadata.uid), Verb::Evict), effects.cluster());
    // An admission webhook may have swallowed an eviction that seemed to succeed.
    if attempt.running || (attempt.reply().is_some() && !effects.has_paused(attempt, WRITE_DELAY)) {
        return Ok(refusal(cluster, attempt, pod, None).unwrap_or(Wait::Stopping { pod: pod.name() }));
    }
    let is_awaited = !drain.options.machine_stays && !rulings.excuses(pod);
    let wait = start_successor(drain, effects, rulings, pod)?.or_else(|| last_replica(effects, pod, is_awaited));
    if let Some(wait) = wait.or_else(|| is_awaited.then(|| max_unavailable(effects, pod)).flatten()) {
        return Ok(wait);
    }
    // The API server asks no budget about a pod that has not started, or has ended.
    let budgets =
        if *pod.status.phase == "Pending" || pod.is_finished() { Vec::new() } else { cluster.budgets_of(pod) };
    if budgets.len() > 1 {
        return Ok(Wait::OverlappingBudgets {
            pod: pod.name(),
            budgets: budgets.iter().map(|it| it.id.to_string()).collect(),
        });
    }
    retry_wait(attempt, Step::Drain, &format!("evicting pod {}", pod.name()))?;
    let budget = budgets.first().copied();
    let version = budget.map_or("", |budget| &budget.resource_version);
    let exhausted = budget.filter(|budget| !allows(effects, budget, pod));
    let is_due = match exhausted {
        Some(budget) => is_retry_due(drain, effects, attempt, budget),
        None => attempt.on(version).is_none() || effects.is_due(attempt),
    };
    let awaits_turn = is_due && budget.is_some() && would_collide(effects, pod);
    if is_due && let Some(wait) = unconfirmed_replica(effects, pod, budget) {
        return Ok(wait);
    }
    if is_due && !awaits_turn && rulings.confirm(drain, effects) {
        effects.move_pod(pod, version, Action::Evict { pod: pod.clone(), grace_period: drain.settings.grace_period });
    }
    let held =
        exhausted.map(|budget| held_by(cluster, budget, pod)).or(awaits_turn.then(|| Wait::Turn { pod: pod.name() }));
    Ok(held.or_else(|| refusal(cluster, attempt, pod, budget)).unwrap_or(Wait::Stopping { pod: pod.name() }))
}

/// Deletes the pod, which passes its budget by, and returns what it waits for.
pub fn delete(drain: &NodeDrain, effects: &mut Effects, rulings: &Rulings, pod: &Arc<Pod>) -> Result<Wait, Failure> {
    let attempt = effects.attempt(Subject::Object(&pod.metadata.uid), Verb::DeletePod);
    let retry = retry_wait(attempt, Step::Drain, &format!("deleting pod {}", pod.name()))?;
    if attempt.reply().is_none() && effects.is_due(attempt) && rulings.confirm(drain, effects) {
        effects.move_pod(pod, "", Action::DeletePod { pod: pod.clone(), grace_period: drain.settings.grace_period });
    }
    Ok(retry.unwrap_or(Wait::Stopping { pod: pod.name() }))
}

/// Whether it is time to send an eviction that the budget is expected to refuse.
fn is_retry_due(drain: &NodeDrain, effects: &Effects, attempt: &Attempt, budget: &Budget) -> bool {
    match (&attempt.last, drain.entry.cordoned_since) {
        (None, _) if is_impossible(budget) => true,
        (None, cordoned) => effects.has_reached(cordoned.unwrap_or_default().time + RETRY_BLOCKED_EVERY),
        (Some(_), _) => effects.has_paused(attempt, RETRY_BLOCKED_EVERY),
    }
}

/// The wait for an owner whose pods keep coming back. A pod that tolerates the cordon may be replaced on the same
/// node for ever.
fn returning(drain: &NodeDrain, effects: &Effects, pod: &Pod) -> Option<Wait> {
    let owner = pod.metadata.controller()?;
    let evicted = effects.input.observed.evicted.get(drain.entry.node.name())?;
    let has_returned =
        |it: &Pod| !evicted.residents.contains(&it.metadata.uid) && it.metadata.controller() == Some(owner);
    let returns = evicted.pods.iter().filter(|it| has_returned(it) && it.metadata.uid != pod.metadata.uid).count();
    let (kind, name) = match effects.cluster().workload_of(pod) {
        Some(Workload { id, shape: Shape::Deployment(_), .. }) => ("Deployment", &id.name),
        _ => (owner.kind.as_str(), &owner.name),
    };
    (has_returned(pod) && returns >= MAX_RETURNS)
        .then(|| Wait::Returning { owner: format!("{kind} {}/{name}", *pod.metadata.namespace) })
}

fn refusal(cluster: &ClusterView, attempt: &Attempt, pod: &Pod, budget: Option<&Budget>) -> Option<Wait> {
    let error: &TaskError = attempt.error()?;
    match (error.api_kind()?, budget) {
        (ApiErrorKind::NotFound | ApiErrorKind::Conflict, _) => None,
        (ApiErrorKind::NamespaceTerminating, _) => Some(Wait::Namespace { pod: pod.name() }),
        (ApiErrorKind::TooManyRequests, Some(budget)) => Some(held_by(cluster, budget, pod)),
        (ApiErrorKind::TooManyRequests, None) if attempt.running => None,
        _ => Some(Wait::Refused { pod: pod.name(), error: error.to_string() }),
    }
}
