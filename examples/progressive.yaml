# One node, a tenth, then half, each watched for a while. A bad image is rolled back.
apiVersion: noderoll.dev/v1
kind: Rollout
metadata:
  name: prod
spec:
  pools:
    - name: workers
      provider:
        plugin: aws
        config: {region: us-east-1, groups: [workers]}
      maxSurge: 10%
      zones: one-at-a-time
      steps:
        - {nodes: 1, soak: 15m}
        - {nodes: 10%, soak: 1h}
        - {nodes: 50%, approval: true}
      onFailure: rollback
