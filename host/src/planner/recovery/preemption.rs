//! Pods that the scheduler preempts to make room for an evicted pod's replacement.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use crate::{
    model::{ClusterView, Expected, Pod, Uid},
    planner::workloads::{expected_of, is_excused},
};

/// What to expect of their workloads. A negative priority marks a placeholder, which is there to be preempted.
pub fn victims_of<'p>(cluster: &ClusterView, pods: impl Iterator<Item = &'p Arc<Pod>>) -> BTreeMap<Uid, Expected> {
    let nodes = pods.map(|pod| pod.status.nominated_node_name.as_str()).filter(|node| !node.is_empty()).unique();
    let was_ready = |pod: &Pod| pod.status.conditions.is_true("Ready");
    let is_missed =
        |pod: &&Arc<Pod>| was_ready(pod) && pod.spec.priority >= 0 && !pod.runs_to_completion() && !is_excused(pod);
    let victims = nodes.flat_map(|node| cluster.pods_on(node)).filter(|pod| pod.is_preempted()).filter(is_missed);
    let by_controller = victims.filter_map(|pod| Some((&pod.metadata.controller()?.uid, pod))).into_group_map();
    let expected = by_controller.into_iter().map(|(uid, victims)| {
        let ready = cluster.count_ready_pods_of(uid) + victims.len() as u32;
        (uid.clone(), expected_of(cluster, victims[0], ready))
    });
    expected.collect()
}
