# To test on your own pods: kubectl get pods -A -o yaml --field-selector spec.nodeName=NODE > pods.yaml
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {namespace: payments, name: ledger-0}
    spec: {nodeName: worker-1}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata: {namespace: default, name: web-1}
    spec: {nodeName: worker-1}
    status: {phase: Running}
