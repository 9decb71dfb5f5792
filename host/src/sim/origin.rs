//! The real nodes and workloads that simulated ones stand for, in a forecast.

use std::sync::Arc;

use crate::model::{Node, Pod, PodSpec, RESTARTED_AT, Resources, Shape};

const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// The real group that a simulated one stands for.
#[derive(Clone, Debug, Default)]
pub struct GroupOrigin {
    /// Its new nodes are like these.
    pub nodes: Vec<Arc<Node>>,
    /// What DaemonSets and static pods request on each node. They are not simulated.
    pub overhead: Resources,
}

/// The real workload that a simulated one stands for.
#[derive(Clone, Debug)]
pub struct AppOrigin {
    pub uid: String,
    pub pod: Arc<Pod>,
    pub shape: Option<Shape>,
    pub budget_name: String,
}

impl GroupOrigin {
    pub(super) fn node_in(&self, zone: &str) -> Option<&Arc<Node>> {
        let is_there = |node: &&Arc<Node>| node.metadata.labels.get(ZONE_LABEL).is_some_and(|own| own == zone);
        self.nodes.iter().find(is_there).or(self.nodes.first())
    }
}

impl AppOrigin {
    /// Volumes are left out, since the simulation has none.
    pub(super) fn shape_pod(&self, pod: &mut Pod) {
        pod.spec = PodSpec { volumes: Default::default(), ..self.pod.spec.clone() };
        pod.metadata.labels = self.pod.metadata.labels.clone();
        pod.metadata.annotations = self.pod.metadata.annotations.clone();
        pod.metadata.annotations.edit(|annotations| annotations.remove(RESTARTED_AT));
    }
}

/// Gives a node the labels, the size and the lasting taints of a real one.
pub(super) fn shape_node(node: &mut Node, real: &Node) {
    let is_lasting = |key: &str| !["noderoll.dev/", "node.kubernetes.io/"].iter().any(|prefix| key.starts_with(prefix));
    node.spec.taints = real.spec.taints.iter().filter(|taint| is_lasting(&taint.key)).cloned().collect();
    node.status.allocatable.clone_from(&real.status.allocatable);
    let name = node.name().to_owned();
    node.metadata.labels = real.metadata.labels.clone();
    if name != real.name() {
        node.metadata.labels.edit(|labels| {
            labels.remove("noderoll.dev/skip");
            labels.insert(HOSTNAME_LABEL.to_owned(), name)
        });
    }
}
