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
  hooks:
    - plugin: __NAME__
  endpoints:
    chat: {url: {env: CHAT_URL}}
  plugins:
    __NAME__:
      source: ./plugin.wasm
      grants:
        chat: {write: ["POST /"]}
