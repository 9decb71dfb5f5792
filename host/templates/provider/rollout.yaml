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
        config: {pool: memory}
      target: {image: v2}
  plugins:
    __NAME__:
      source: ./plugin.wasm
      grants:
        sim:
          read: ["GET /servers"]
          write: ["POST /servers", "DELETE /servers/*"]
