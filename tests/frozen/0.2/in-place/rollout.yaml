apiVersion: noderoll.dev/v1
kind: Rollout
metadata:
  name: lab
spec:
  endpoints:
    receiver: {url: {env: RECEIVER}}
  plugins:
    nodes:
      source: ../nodes.wasm
      grants:
        cluster:
          read:
            - GET /api/v1/nodes
            - GET /api/v1/nodes/*
            - GET /api/v1/namespaces/kube-system/pods
            - GET /api/v1/namespaces/kube-system/events
          write:
            - PATCH /api/v1/nodes/*
            - POST /api/v1/namespaces/kube-system/pods
            - DELETE /api/v1/namespaces/kube-system/pods/*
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
    - name: metal
      provider:
        plugin: nodes
        config:
          selector: lab.test/group=metal
          update:
            pod: {containers: [{name: main, image: updater}]}
            reboot: {command: [reboot]}
      strategy: in-place
      target: {name: later}
      maxUnavailable: 1
      settle: 0s
      listingLag: 0s
      readyTimeout: 80s
      nodeLabels: {team: shop}
      nodeTaints: [{key: team, value: shop, effect: PreferNoSchedule}]
      drain: {timeout: 5m, onTimeout: stop}
