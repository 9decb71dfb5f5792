# The lab runs these cases on what kubectl prints of its cluster.
apiVersion: noderoll.dev/v1
kind: PluginTest
plugin: rules
config:
  timeZone: Europe/Berlin
  windows: [{days: [mon]}]
  maxInFlight: [{label: topology.kubernetes.io/zone, nodes: 1}]
  pods:
    - {match: {namespaces: [apps]}, evictOrder: 3, nodeOrder: 1}
cases:
  - name: inside a window a node goes, late for its pod
    objects: [nodes.yaml, pods.yaml]
    node: metal-0
    now: 2027-01-04T09:00:00Z
    expect:
      rank: 1
      admit: pass
      rule: {apps/pinned: {evict: 3}}
  - name: outside it the node waits
    objects: [nodes.yaml]
    node: metal-0
    now: 2027-01-05T09:00:00Z
    expect:
      admit: {wait: 2027-01-11}
  - name: it also waits for another in its zone
    objects: [nodes.yaml]
    inFlight: [metal-1]
    now: 2027-01-04T09:00:00Z
    expect:
      admit: {wait: rack-1}
