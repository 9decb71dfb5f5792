//! The static pods without which a control-plane node is no use, however Ready it is.

use itertools::Itertools;

use crate::model::{ClusterView, Node, Pod};

/// How their names begin, whichever tool made the cluster.
const COMPONENTS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// Those that any of a pool's nodes has. Some distributions run none as pods.
pub fn components<'n>(cluster: &ClusterView, pool: impl Iterator<Item = &'n Node>) -> Vec<&'static str> {
    let names = pool.flat_map(|node| running_on(cluster, node)).map(|pod| &pod.metadata.name).collect_vec();
    COMPONENTS.into_iter().filter(|component| names.iter().any(|name| name.starts_with(component))).collect()
}

/// One that is missing or not ready.
pub fn lacking<'a>(cluster: &'a ClusterView, node: &Node, components: &[&'static str]) -> Option<&'a str> {
    let pods = running_on(cluster, node).collect_vec();
    let is_missing = |component: &&str| !pods.iter().any(|pod| pod.metadata.name.starts_with(component));
    let unready = pods.iter().find(|pod| !pod.is_ready()).map(|pod| pod.metadata.name.as_str());
    unready.or_else(|| components.iter().copied().find(is_missing))
}

fn running_on<'a>(cluster: &'a ClusterView, node: &Node) -> impl Iterator<Item = &'a Pod> + use<'a> {
    let pods = cluster.pods_on(node.name()).map(|pod| &**pod);
    pods.filter(|pod| pod.is_mirror() && *pod.metadata.namespace == "kube-system" && !pod.is_finished())
}
