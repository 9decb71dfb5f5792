//! What the clouds' providers share when they look for a cluster's pools.

use noderoll_sdk::kube::Node;

pub const SWAP_ADVICE: &str = "To move the nodes to a copy of this pool, with the newest node image:";

/// Whether Karpenter or Cluster API manages the node. Its machine must not be changed through the cloud.
pub fn has_own_controller(node: &Node) -> bool {
    node.metadata.label("karpenter.sh/nodepool").is_some()
        || node.metadata.annotations.contains_key("cluster.x-k8s.io/machine")
}
