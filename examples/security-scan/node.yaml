apiVersion: v1
kind: Node
metadata:
  name: worker-1
  uid: node-1
status:
  nodeInfo: {bootID: boot-2}
