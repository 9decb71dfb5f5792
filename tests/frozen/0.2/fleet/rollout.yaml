apiVersion: noderoll.dev/v1
kind: Rollout
metadata:
  name: lab
spec:
  endpoints:
    receiver: {url: {env: RECEIVER}}
  plugins:
    aws:
      source: ../aws.wasm
      grants:
        aws/autoscaling/us-east-1:
          read:
            - DescribeAutoScalingGroups
            - DescribeInstanceRefreshes
            - DescribeScalingActivities
            - DescribeLifecycleHooks
            - DescribeScheduledActions
            - DescribeWarmPool
          write:
            - LaunchInstances
            - SetDesiredCapacity
            - TerminateInstanceInAutoScalingGroup
            - SetInstanceProtection
            - CreateOrUpdateTags
            - DeleteTags
            - UpdateAutoScalingGroup
            - SuspendProcesses
            - ResumeProcesses
            - PutWarmPool
        aws/ec2/us-east-1:
          read: [DescribeLaunchTemplateVersions, DescribeInstances, GetInstanceTypesFromInstanceRequirements]
        aws/elasticloadbalancing/us-east-1:
          read: [DescribeTargetHealth, DescribeInstanceHealth]
          write:
            [DeregisterTargets, DeregisterInstancesFromLoadBalancer, RegisterTargets, RegisterInstancesWithLoadBalancer]
    rules: {source: ../rules.wasm}
    health: {source: ../health.wasm}
    webhook:
      source: ../webhook.wasm
      grants:
        receiver: {write: ["POST /"]}
  policies:
    - plugin: rules
      config:
        pods: [{match: {labels: {app: web}}, evictOrder: 1}]
  hooks:
    - plugin: webhook
      config: {endpoint: receiver}
  pools:
    - name: workers
      provider:
        plugin: aws
        config: {region: us-east-1, groups: [workers]}
      maxSurge: 1
      maxUnavailable: 0
      steps: [{nodes: 1}, {nodes: 100%}]
      settle: 0s
      listingLag: 0s
      readyTimeout: 80s
      nodeLabels: {team: shop}
      nodeTaints: [{key: team, value: shop, effect: PreferNoSchedule}]
      drain: {timeout: 5m, onTimeout: stop}
