# Takes an EKS cluster up a minor version: first its control plane, and then a managed node group.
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
        plugin: eks
        config:
          region: us-east-1
          cluster: prod
      target:
        version: "1.35"
    - name: general
      provider:
        plugin: eks
        config:
          region: us-east-1
          cluster: prod
          nodeGroup: general
      strategy: swap
      target:
        version: "1.35"
        releaseVersion: latest
