# The provider `sim` is that of the practice cloud inside noderoll. Put your own pools in its place.
apiVersion: noderoll.dev/v1
kind: Rollout
metadata:
  name: practice
spec:
  pools:
    - name: workers
      provider:
        plugin: sim
        config: {groups: [memory]}
  policies:
    - plugin: __NAME__
      config: {protect: payments}
  plugins:
    __NAME__:
      source: ./plugin.wasm
