//! The PersistentVolumes whose data goes with a node's machine.

use itertools::Itertools;

use crate::model::{ClusterView, Node, Volume};

/// Also those that no pod uses at present. A generic ephemeral volume ends with its pod in any case.
pub fn local_volumes<'c>(cluster: &'c ClusterView, node: &Node) -> Vec<&'c Volume> {
    let pods = || cluster.pods_on(node.name());
    let mounted =
        pods().filter(|pod| !pod.spec.volumes.is_empty() && !pod.stays()).flat_map(|pod| cluster.volumes_of(pod));
    let is_lasting = |volume: &&Volume| {
        volume.claim.as_ref().is_some_and(|claim| {
            !pods()
                .any(|pod| *pod.metadata.namespace == claim.namespace && pod.ephemeral_claims().contains(&claim.name))
        })
    };
    let local = cluster.volumes_tied_to(node).chain(mounted.filter(|volume| volume.node_local));
    local.filter(is_lasting).unique_by(|volume| &volume.id.uid).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        model::HOSTNAME_LABEL,
        planner::fixture::{Cluster, claiming, node},
    };

    #[test]
    fn a_volume_counts_with_or_without_a_pod_unless_it_is_ephemeral_or_elsewhere() {
        let cluster = Cluster::default()
            .node("here", json!({}))
            .volume("idle", HOSTNAME_LABEL, "here")
            .volume("mounted", HOSTNAME_LABEL, "here")
            .volume("web-b-scratch", HOSTNAME_LABEL, "here")
            .volume("far", HOSTNAME_LABEL, "there")
            .volume("zonal", "topology.kubernetes.io/zone", "a")
            .pod("web-a", "here", claiming("mounted"))
            .pod("web-b", "here", json!({"spec": {"volumes": [{"name": "scratch", "ephemeral": {}}]}}))
            .pod("web-c", "here", claiming("zonal"))
            .view();

        let found = local_volumes(&cluster, node(&cluster, "here"));

        assert_eq!(found.iter().map(|volume| &volume.id.name).collect_vec(), ["idle", "mounted"]);
    }
}
