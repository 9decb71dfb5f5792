apiVersion: noderoll.dev/v1
kind: PluginTest
plugin: ./plugin.wasm
config: {label: example.com/warmed-up}
cases:
  - name: a node with the label passes
    objects: [nodes.yaml, pods.yaml]
    node: worker-1
    expect:
      check: pass
  - name: a node without it waits
    objects: [nodes.yaml]
    node: worker-2
    expect:
      check: {wait: does not have the label example.com/warmed-up}
