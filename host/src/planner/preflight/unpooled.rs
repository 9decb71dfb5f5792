//! The cluster's nodes that no pool of the file has, and about which "up to date" says nothing.

use std::collections::HashSet;

use itertools::Itertools;

use crate::model::{ClusterView, KARPENTER_LABEL, Listing, Node, Unpooled};

/// A label or annotation that a manager puts on its nodes, and what its value names. The first that fits counts.
const MANAGERS: [(&str, &str); 9] = [
    ("eks.amazonaws.com/nodegroup", "EKS node group"),
    (KARPENTER_LABEL, "Karpenter NodePool"),
    ("eks.amazonaws.com/compute-type", "EKS compute type"),
    ("kubernetes.azure.com/agentpool", "AKS node pool"),
    ("cloud.google.com/gke-nodepool", "GKE node pool"),
    ("kops.k8s.io/instancegroup", "kOps instance group"),
    ("alpha.eksctl.io/nodegroup-name", "eksctl node group"),
    ("cluster.x-k8s.io/owner-name", "Cluster API"),
    ("machine.openshift.io/machine", "OpenShift Machine API"),
];

pub fn find<'l>(cluster: &ClusterView, listings: impl Iterator<Item = &'l Listing>) -> Vec<Unpooled> {
    let instances = listings.flat_map(|listing| &listing.groups).flat_map(|group| &group.instances);
    let pooled: HashSet<_> = instances.filter_map(|it| cluster.node_of(&it.node)).map(|it| it.node.name()).collect();
    let others = cluster.nodes().map(|entry| &*entry.node).filter(|node| !pooled.contains(node.name()));
    let by_manager = others.map(|node| (manager(node), node.name().to_owned())).into_group_map().into_iter().sorted();
    by_manager.map(|(manager, nodes)| Unpooled { manager, nodes: nodes.into_iter().sorted().collect() }).collect()
}

fn manager(node: &Node) -> Option<String> {
    let of = |(key, kind): &(&str, &str)| {
        let value = node.metadata.labels.get(*key).or(node.metadata.annotations.get(*key))?;
        // A value with a namespace names one machine, and not its pool.
        Some(if value.contains('/') { (*kind).to_owned() } else { format!("{kind} {value}") })
    };
    MANAGERS.iter().find_map(of).or_else(|| node.is_control_plane().then(|| "control plane".to_owned()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::planner::fixture::Cluster;

    #[test]
    fn nodes_are_grouped_by_who_seems_to_manage_them() {
        let labelled = |key: &str| json!({"metadata": {"labels": {key: "blue"}}});
        let cluster = Cluster::default().node("b", labelled(KARPENTER_LABEL)).node("a", labelled(KARPENTER_LABEL));
        let cluster = cluster.node("c", labelled("node-role.kubernetes.io/control-plane")).node("d", json!({}));

        assert_eq!(
            json!(find(&cluster.view(), std::iter::empty())),
            json!([
                {"manager": null, "nodes": ["d"]},
                {"manager": "Karpenter NodePool blue", "nodes": ["a", "b"]},
                {"manager": "control plane", "nodes": ["c"]},
            ])
        );
    }
}
