//! How many ready pods a workload keeps where no PodDisruptionBudget says so.

use std::sync::Arc;

use itertools::Itertools;

use super::{moving::is_going, read_now::read_recently};
use crate::{
    model::{Action, Budget, ClusterView, Pod, Reply, Shape, Subject, Wait, Workload},
    planner::{
        effects::Effects,
        symptom::{Symptom, cause_among},
        workloads::siblings,
    },
};

/// The pod's workload, if that is of a built-in kind and has several replicas.
pub fn replicated<'a>(cluster: &'a ClusterView, pod: &Pod) -> Option<&'a Workload> {
    cluster
        .workload_of(pod)
        .filter(|it| !matches!(it.shape, Shape::Job(_)) && it.replicas().is_some_and(|count| count > 1))
}

/// Whether going down with its machine could break a budget, or take a workload's last ready replica.
pub fn is_missed(cluster: &ClusterView, pod: &Pod) -> bool {
    let is_last = replicated(cluster, pod).is_some() && !has_a_replica_elsewhere(cluster, pod);
    pod.is_ready() && (is_last || !cluster.budgets_of(pod).is_empty())
}

pub fn has_a_replica_elsewhere(cluster: &ClusterView, pod: &Pod) -> bool {
    siblings(cluster, pod).any(|other| {
        other.is_ready() && !cluster.is_cordoned(&other.spec.node_name) && other.spec.node_name != pod.spec.node_name
    })
}

/// A workload with several replicas keeps a ready one, budget or no budget. A custom controller does so only if
/// its pods' replacements are `awaited`.
pub fn last_replica(effects: &Effects, pod: &Pod, is_awaited: bool) -> Option<Wait> {
    let cluster = effects.cluster();
    let owner = pod.metadata.controller().filter(|_| pod.is_ready())?;
    let others = || siblings(cluster, pod).filter(|other| other.metadata.uid != pod.metadata.uid);
    let had_several = effects.scope.disruptions.ready_before_any_drain(&owner.uid).is_some_and(|ready| ready > 1);
    let workload = match cluster.workload_of(pod) {
        Some(_) => replicated(cluster, pod)?.id.to_string(),
        None if is_awaited && !pod.runs_to_completion() && (had_several || others().any(|it| it.is_active())) => {
            format!("{}/{}", *pod.metadata.namespace, owner.name)
        }
        None => return None,
    };
    let is_last = !others().any(|other| other.is_ready() && !is_going(effects, other));
    is_last.then(|| Wait::LastReplica { pod: pod.name(), workload, cause: cause_among(cluster, others()) })
}

/// Asks the API server itself for the replica that is to stay ready, unless a budget makes it check that anyway.
/// Call it for a pod that `last_replica` lets go.
pub fn unconfirmed_replica(effects: &mut Effects, pod: &Pod, budget: Option<&Budget>) -> Option<Wait> {
    let cluster = effects.cluster();
    let is_checked = budget.is_some_and(|budget| budget.desired_healthy > 0);
    if is_checked || !pod.is_ready() || pod.runs_to_completion() {
        return None;
    }
    let others = siblings(cluster, pod).filter(|it| it.metadata.uid != pod.metadata.uid && it.is_ready());
    let staying = others.filter(|other| !is_going(effects, other)).collect_vec();
    let node = staying.iter().map(|other| &*other.spec.node_name).min_by_key(|node| cluster.is_cordoned(node))?.clone();
    let is_staying = |it: &Pod| it.is_ready() && staying.iter().any(|other| other.metadata.uid == it.metadata.uid);
    match read_recently(effects, Subject::Object(&pod.metadata.uid), Action::ReadPods { node }) {
        Some(Reply::Pods(pods)) if pods.iter().any(is_staying) => None,
        _ => Some(Wait::Watch),
    }
}

/// A workload without a budget is disrupted no more than its own rolling update would disrupt it.
pub fn max_unavailable(effects: &Effects, pod: &Pod) -> Option<Wait> {
    let cluster = effects.cluster();
    let is_limited = || cluster.budgets_of(pod).is_empty() || would_not_be_recreated(cluster, pod);
    let workload = replicated(cluster, pod).filter(|_| pod.is_ready() && is_limited())?;
    let ready = siblings(cluster, pod).filter(|pod| pod.is_ready()).collect_vec();
    let (most, wanted) = match &workload.shape {
        // Its pods that were unready before do not count, or one broken pod would hold every drain.
        Shape::Deployment(deployment) => {
            (deployment.max_unavailable.max(1), ready_before(effects, pod, &ready).min(deployment.replicas))
        }
        // Its members may need a quorum, so any that is down counts.
        Shape::StatefulSet { replicas, .. } => (1, *replicas),
        _ => return None,
    };
    let staying =
        ready.iter().filter(|other| other.metadata.uid == pod.metadata.uid || !is_going(effects, other)).count();
    (wanted.saturating_sub(staying as u32) >= most).then(|| Wait::MaxUnavailable {
        pod: pod.name(),
        workload: format!("{:?} {}", workload.kind(), workload.id),
        most,
        cause: cause_among(cluster, siblings(cluster, pod)),
    })
}

/// Under `OrderedReady` a StatefulSet creates no member while one with a lower ordinal is failing.
pub fn would_not_be_recreated(cluster: &ClusterView, pod: &Pod) -> bool {
    let ordinal = |pod: &Pod| pod.metadata.name.rsplit('-').next().and_then(|it| it.parse::<u32>().ok());
    let is_failing = |pod: &Pod| pod.is_active() && !pod.is_ready() && Symptom::of(cluster, pod, &[]).is_failing();
    matches!(cluster.workload_of(pod), Some(Workload { shape: Shape::StatefulSet { is_ordered: true, .. }, .. }))
        && siblings(cluster, pod).any(|other| ordinal(other) < ordinal(pod) && is_failing(other))
}

/// How many ready pods a Deployment's ReplicaSets had before the drains, as far as they still want them.
fn ready_before(effects: &Effects, pod: &Pod, ready: &[&Arc<Pod>]) -> u32 {
    let cluster = effects.cluster();
    let ready = ready.iter().filter_map(|pod| Some(&pod.metadata.controller()?.uid)).counts();
    let sets = siblings(cluster, pod).filter_map(|pod| Some(&pod.metadata.controller()?.uid)).unique();
    let each = sets.map(|uid| {
        let replicas = cluster.workload(uid).and_then(Workload::replicas).unwrap_or_default();
        let before = effects.scope.disruptions.ready_before_any_drain(uid).unwrap_or_default().min(replicas);
        before.max(ready.get(uid).map_or(0, |count| *count as u32))
    });
    each.sum()
}
