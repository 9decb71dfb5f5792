"""A fake of Karpenter's controllers, after their source, on the lab's API server."""

GROUP = "karpenter.sh"
NODE_POOLS, CLAIMS = f"/apis/{GROUP}/v1/nodepools", f"/apis/{GROUP}/v1/nodeclaims"
POOL_LABEL, HASH = f"{GROUP}/nodepool", f"{GROUP}/nodepool-hash"
TYPE, ZONE = "node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"
