# The lab runs these cases on what kubectl prints of its cluster.
apiVersion: noderoll.dev/v1
kind: PluginTest
plugin: health
cases:
  - name: a ready node with its DaemonSet's pod passes
    objects: [nodes.yaml, pods.yaml, daemonsets.yaml]
    node: metal-0
    expect: {check: pass, requests: []}
  - name: without that pod it waits
    objects: [nodes.yaml, daemonsets.yaml]
    node: metal-0
    expect:
      check: {wait: apps/logs}
  - name: a failing probe holds up the next node
    config:
      probes: [{endpoint: shop, path: "/healthz/{{node}}"}]
    objects: [nodes.yaml]
    node: metal-1
    replies:
      - {endpoint: shop, request: GET /healthz/*, status: 503}
    expect:
      admit: {wait: "503"}
      requests: [GET /healthz/metal-1]
