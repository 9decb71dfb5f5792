//! The workloads on nodes that have failed validation.
//!
//! Such a node goes whatever becomes of its pods, so nothing waits for them and they have no recovery. But its evictions
//! count against each workload's `maxUnavailable`, in its own drain and in the others.

use crate::{
    model::{Pod, Purpose, Subject},
    planner::{effects::Effects, pool::handle::PoolMut, symptom::Symptom, time::Timer},
};

/// Records how ready the workloads are whose pods are about to be evicted from this node.
pub fn note_workloads(pool: &mut PoolMut, node: &str) {
    let cluster = pool.input.cluster();
    let pods = cluster.pods_on(node).filter(|pod| pod.is_ready() && !pod.stays());
    for controller in pods.filter_map(|pod| pod.metadata.controller()) {
        let ready = pool.record.ready_before_unfit.entry(controller.uid.clone()).or_default();
        *ready = cluster.count_ready_pods_of(&controller.uid).max(*ready);
    }
}

/// Once those nodes are gone, keeps only the workloads whose pods are still starting. A pod that fails, or that takes
/// longer than `recoveryTimeout`, must not hold up the drains of an undo or a rollback.
pub fn forget_settled(pool: &mut PoolMut, effects: &mut Effects) {
    if pool.record.ready_before_unfit.is_empty() || pool.record.retiring.values().any(|it| it.purpose == Purpose::Unfit)
    {
        return;
    }
    let cluster = pool.input.cluster();
    let is_late = effects.run_deadline(Timer::UnfitPods, Subject::Pool, pool.spec.drain.recovery_timeout).is_expired();
    let is_starting = |pod: &Pod| pod.is_active() && !pod.is_ready() && !Symptom::of(cluster, pod, &[]).is_failing();
    pool.record.ready_before_unfit.retain(|controller, ready| {
        !is_late
            && cluster.count_ready_pods_of(controller) < *ready
            && cluster.pods_of(controller).any(|pod| is_starting(pod))
    });
}
