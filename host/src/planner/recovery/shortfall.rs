//! How far one workload is from being as ready as it was, and which of its pods should make that up.

use std::{cell::LazyCell, cmp::Reverse, collections::HashSet, hash::Hash, sync::Arc};

use itertools::Itertools;

use crate::{
    model::{ClusterView, Expected, Pod, RESTARTED_AT, Recovery, Shape, Workload},
    planner::{
        symptom::Symptom,
        workloads::{is_excused, name_of, pod_revision},
    },
};

#[derive(Debug)]
pub struct Shortfall<'a> {
    /// Such as `Deployment shop/web`.
    pub workload: String,
    /// Its ready pods that are not about to be evicted.
    pub ready: u32,
    /// Those and the rest, as kubectl counts them.
    pub serving: u32,
    pub wanted: u32,
    /// Its pods that the drain has yet to evict.
    pub to_evict: u32,
    /// The unready pods that are most likely to make up the difference, the best first.
    pub replacements: Vec<&'a Arc<Pod>>,
    /// How many replacements are due and do not exist.
    pub uncreated: u32,
    /// Its Terminating pods on other nodes. A StatefulSet replaces none until it is gone.
    pub terminating: Vec<&'a Arc<Pod>>,
}

impl<'a> Shortfall<'a> {
    /// While the node `is_emptying`, the pods on it are as good as gone.
    pub fn of(
        cluster: &'a ClusterView,
        recovery: &Recovery,
        (uid, expected): (&str, &Expected),
        is_emptying: bool,
        is_new_node: &dyn Fn(&str) -> bool,
    ) -> Self {
        let workload = cluster.workload(uid);
        let replicas = match (workload, &expected.custom) {
            (Some(workload), _) => workload.replicas().unwrap_or_default(),
            (None, Some(_)) => u32::MAX,
            (None, None) => 0,
        };
        // A ReplicaSet that has shrunk may be making way for another of its Deployment's.
        let deployment = workload.filter(|_| replicas < expected.ready).and_then(|it| deployment_of(cluster, it));
        let owner = deployment.map_or(uid, |it| &it.id.uid);
        let leaving = if is_emptying { cluster.pods_of_on(owner, &recovery.node) } else { Vec::new() };
        let ready_and_leaving = leaving.iter().filter(|pod| pod.is_ready()).count() as u32;
        let mut not_ready = cluster.unready_pods_of(owner);
        not_ready.retain(|pod| !is_emptying || *pod.spec.node_name != recovery.node);
        let has_done_its_work =
            |pod: &Pod| pod.runs_to_completion() && *pod.status.phase == "Succeeded" && recovery.began_before(pod);
        let counts_as_ready = |pod: &Pod| has_done_its_work(pod) || (pod.is_active() && is_excused(pod));
        let as_good_as_ready = not_ready.iter().filter(|pod| counts_as_ready(pod)).count() as u32;
        let ready = cluster.count_ready_pods_of(owner) - ready_and_leaving + as_good_as_ready;
        let unready = not_ready.iter().copied().filter(|pod| pod.is_active() && !counts_as_ready(pod)).collect_vec();

        let ready_pods = || cluster.pods_of(owner).filter(|pod| pod.is_ready());
        let revision = |pod: &'a Pod| {
            let set = pod.metadata.controller().filter(|_| deployment.is_some());
            (set.map_or(uid, |it| &it.uid), pod_revision(pod))
        };
        let is_on_an_old_node = |pod: &Pod| !pod.spec.node_name.is_empty() && !is_new_node(&pod.spec.node_name);
        // It is rarely needed, and a large workload has many labels to look up.
        let ready_revisions = LazyCell::new(|| ready_pods().map(|pod| revision(pod)).dedup().collect::<HashSet<_>>());
        let failing = unready.iter().copied().filter(|pod| is_on_an_old_node(pod)).map(|pod| revision(pod));
        let evicted = (uid, expected.revision.as_ref());
        let bad_updates: HashSet<_> = failing.filter(|it| is_a_bad_update(it, &evicted, &ready_revisions)).collect();
        let (of_a_bad_update, unready): (Vec<_>, Vec<_>) =
            unready.into_iter().partition(|pod| bad_updates.contains(&revision(pod)));
        let unschedulable = unready.iter().filter(|pod| pod.is_unschedulable()).count() as u32;
        let excused = unschedulable.min(expected.backlog.unwrap_or_default());
        let wanted = match deployment.and_then(Workload::replicas) {
            None => replicas.saturating_sub(of_a_bad_update.len() as u32),
            // An update is the Deployment's own business, unless it has no ready pod, or runs on old nodes alone.
            Some(total) => {
                let runs_on_new_nodes = ready_pods().any(|pod| is_new_node(&pod.spec.node_name));
                let is_sound = |pod: &'a Pod| ready_revisions.contains(&revision(pod));
                let on_trial = unready.iter().filter(|pod| is_new_node(&pod.spec.node_name) && is_sound(pod));
                let needed = (ready + on_trial.filter(|_| !runs_on_new_nodes).count() as u32).max(1);
                needed.min(total.saturating_sub(of_a_bad_update.len() as u32)).max(replicas)
            }
        };
        let wanted = expected.ready.min(wanted.saturating_sub(excused));

        // A pod that is still on the node may have no replacement yet, and an unready pod is then not one.
        let not_due = leaving.iter().filter(|pod| !pod.is_finished() && !is_superseded(workload, pod)).count() as u32;
        let due = wanted.saturating_sub(ready).saturating_sub(not_due);
        let by_promise = unready.into_iter().filter(|_| due > 0).sorted_by_cached_key(|pod| {
            (!recovery.began_before(pod), Symptom::of(cluster, pod, &[]).kind, Reverse(pod.metadata.creation_timestamp))
        });
        let replacements = by_promise.take(due as usize).collect_vec();
        Self {
            workload: name_of(cluster, uid, expected.custom.as_ref()),
            ready,
            serving: ready + ready_and_leaving,
            wanted,
            to_evict: leaving.iter().filter(|pod| pod.is_active()).count() as u32,
            uncreated: due - replacements.len() as u32,
            replacements,
            terminating: not_ready.into_iter().filter(|pod| pod.is_terminating()).collect(),
        }
    }

    pub fn missing(&self) -> u32 {
        self.wanted.saturating_sub(self.ready)
    }
}

/// Whether a revision that fails on an old node has no ready pod at all. The evicted pods' own revision counts as a bad
/// update only while another revision is ready.
fn is_a_bad_update<R: Eq + Hash>(failing: &R, evicted: &R, ready: &HashSet<R>) -> bool {
    !ready.contains(failing) && (!ready.is_empty() || failing != evicted)
}

fn deployment_of<'a>(cluster: &'a ClusterView, workload: &Workload) -> Option<&'a Workload> {
    cluster.workload(workload.owner.as_ref()?).filter(|owner| matches!(owner.shape, Shape::Deployment(_)))
}

/// Its Deployment has been restarted, so its successor starts while it runs.
fn is_superseded(workload: Option<&Workload>, pod: &Pod) -> bool {
    matches!(workload, Some(Workload { shape: Shape::Deployment(deployment), .. })
        if deployment.restarted_at.as_ref() != pod.metadata.annotations.get(RESTARTED_AT))
}
