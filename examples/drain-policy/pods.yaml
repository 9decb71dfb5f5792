apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-1
      namespace: shop
      uid: pod-web-1
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
    spec: {nodeName: worker-1}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: db-0
      namespace: shop
      uid: pod-db-0
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: db, controller: true}]
    spec: {nodeName: worker-1}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: export-1
      namespace: shop
      uid: pod-export-1
      annotations: {example.com/busy-until: "2027-01-04 08:00"}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: export, uid: export, controller: true}]
    spec: {nodeName: worker-1}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: import-1
      namespace: shop
      uid: pod-import-1
      annotations: {example.com/busy-until: noon}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: import, uid: import, controller: true}]
    spec: {nodeName: worker-1}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: invoices-1
      namespace: shop
      uid: pod-invoices-1
      ownerReferences: [{apiVersion: batch/v1, kind: Job, name: invoices, uid: invoices, controller: true}]
    spec: {nodeName: worker-1}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: invoices-0
      namespace: shop
      uid: pod-invoices-0
      ownerReferences: [{apiVersion: batch/v1, kind: Job, name: invoices, uid: invoices, controller: true}]
    spec: {nodeName: worker-1}
    status: {phase: Succeeded}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: thumbnails-1
      namespace: shop
      uid: pod-thumbnails-1
      annotations: {example.com/restartable: "true"}
      ownerReferences: [{apiVersion: batch/v1, kind: Job, name: thumbnails, uid: thumbnails, controller: true}]
    spec: {nodeName: worker-1}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: logs-1
      namespace: shop
      uid: pod-logs-1
      annotations: {example.com/busy-until: "2099-01-01T00:00:00Z"}
      ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs, uid: logs, controller: true}]
    spec: {nodeName: worker-1}
    status: {phase: Running}
