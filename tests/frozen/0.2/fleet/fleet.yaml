apiVersion: noderoll.dev/v1
kind: Fleet
metadata:
  name: monthly
spec:
  rollout: rollout.yaml
  waves:
    - name: only
      approval: true
      clusters: [{context: lab}]
