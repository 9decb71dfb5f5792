apiVersion: noderoll.dev/v1
kind: PluginTest
plugin: ./plugin.wasm
cases:
  - name: the start of a pool is announced
    event: started
    replies:
      - {endpoint: chat, request: POST /}
    expect:
      onEvent: done
      requests: [POST /]
  - name: an outage of the chat is an error, so that the host tries again
    event: finished
    replies:
      - {endpoint: chat, request: POST /, status: 503}
    expect:
      onEvent: error
  - name: a drain is not announced
    event: before-drain
    objects: [nodes.yaml, pods.yaml]
    node: worker-1
    expect:
      onEvent: none
