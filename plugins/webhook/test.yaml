# The lab runs these cases on what kubectl prints of its cluster.
apiVersion: noderoll.dev/v1
kind: PluginTest
plugin: webhook
config: {endpoint: chat, events: [before-drain]}
cases:
  - name: a chosen event is posted
    event: before-drain
    objects: [nodes.yaml, pods.yaml]
    node: metal-0
    replies:
      - {endpoint: chat, request: POST /}
    expect: {onEvent: done, requests: [POST /]}
  - name: another is not
    event: started
    expect: {onEvent: none, requests: []}
