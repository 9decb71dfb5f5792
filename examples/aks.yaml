# Takes an AKS cluster up a minor version: first its control plane, and then a node pool.
# The file stays right once `general` has been swapped for a copy: the copy has that name in a tag.
apiVersion: noderoll.dev/v1
kind: Rollout
metadata:
  name: prod
spec:
  pools:
    - name: control-plane
      role: control-plane
      provider:
        plugin: aks
        config:
          subscription: 00000000-0000-0000-0000-000000000000
          resourceGroup: clusters
          cluster: prod
      target:
        version: "1.35"
    - name: general
      provider:
        plugin: aks
        config:
          subscription: 00000000-0000-0000-0000-000000000000
          resourceGroup: clusters
          cluster: prod
          nodePool: general
      strategy: swap
      target:
        version: "1.35"
        nodeImage: latest
