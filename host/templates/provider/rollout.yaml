# The endpoint `sim` is the practice cloud inside noderoll. Declare your own cloud under spec.endpoints.
apiVersion: noderoll.dev/v1
kind: Rollout
metadata:
  name: practice
spec:
  pools:
    - name: workers
      provider:
        plugin: __NAME__
        config: {groups: [memory]}
  plugins:
    __NAME__:
      source: ./plugin.wasm
      grants:
        sim:
          read: ["GET /groups/*"]
          write: ["PATCH /groups/*", "DELETE /groups/*/instances/*"]
