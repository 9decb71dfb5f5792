//! Pods that select a managed node pool by its name. A swap gives the new pool another, so they would not follow.

use super::pod_concerns::PodConcerns;
use crate::{
    model::{ClusterView, Concern, Finding, Group, Node, Pod, Shape},
    planner::view::{ObservedPool, PoolView},
};

/// Stands for the new pool's name, which no selector has.
const ANOTHER_NAME: &str = "noderoll-new-pool";
const REMEDY: &str = "give the node pool a label of your own, which its copy keeps, and select that";

/// The keys of the labels whose value is the group's name, if the group is to be swapped for another.
pub fn keys<'g>(pool: &ObservedPool, group: &'g Group) -> Vec<&'g str> {
    let findings = group.findings.iter().filter(|it| it.code == Finding::POOL_LABEL);
    let is_swapped = pool.strategy.creates_group() && pool.is_old_group(group);
    findings.filter(|_| is_swapped).filter_map(|it| it.value.as_deref()).collect()
}

/// The node as it would be in the new pool.
pub fn renamed(mut node: Node, keys: &[&str]) -> Node {
    for key in keys.iter().filter(|key| node.metadata.labels.contains_key(**key)).collect::<Vec<_>>() {
        node.metadata.labels.edit(|labels| labels.insert((*key).into(), ANOTHER_NAME.into()));
    }
    node
}

/// Whether the pod's controller could run it only in this pool, and only while that has its present name.
pub fn ties(view: PoolView, pod: &Pod, node: &Node, keys: &[&str]) -> bool {
    let placement = &pod.spec.placement;
    let mut elsewhere = view.cluster().nodes().map(|it| &it.node).filter(|it| view.member_named(it.name()).is_none());
    !keys.is_empty()
        && pod.metadata.controller().is_some()
        && placement.selects(node)
        && !placement.selects(&renamed(node.clone(), keys))
        && !elsewhere.any(|other| placement.fits(other))
}

pub fn concern(group: &Group) -> Concern {
    let message = format!("the node pool {} is selected by its name, and its copy will have another", group.id);
    Concern::blocker("selects-pool-name", message).remedy(REMEDY)
}

/// A DaemonSet's pods are not evicted, and the new nodes would silently go without them.
pub fn check_daemon_sets(cluster: &ClusterView, group: &Group, node: &Node, keys: &[&str], concerns: &mut PodConcerns) {
    let Some(new) = (!keys.is_empty()).then(|| renamed(node.clone(), keys)) else { return };
    for pod in cluster.pods_on(node.name()) {
        if let Some(Shape::DaemonSet(placement)) = cluster.workload_of(pod).map(|it| &it.shape)
            && placement.fits(node)
            && !placement.fits(&new)
        {
            concerns.add(pod, concern(group));
        }
    }
}
