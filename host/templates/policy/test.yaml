apiVersion: noderoll.dev/v1
kind: PluginTest
plugin: ./plugin.wasm
config: {protect: payments}
cases:
  - name: a node may go, but not its protected pods
    objects: [nodes.yaml, pods.yaml]
    node: worker-1
    expect:
      admit: pass
      rule:
        payments/ledger-0: {refuse: pods in payments are protected}
  - name: a frozen node waits
    objects: [nodes.yaml]
    node: worker-2
    expect:
      admit: {wait: node worker-2 is frozen}
