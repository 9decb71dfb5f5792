# To test on your own nodes: kubectl get nodes -o yaml > nodes.yaml
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: worker-1
      labels: {example.com/warmed-up: "true"}
    status:
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Node
    metadata:
      name: worker-2
      labels: {example.com/frozen: "true"}
    status:
      conditions: [{type: Ready, status: "True"}]
