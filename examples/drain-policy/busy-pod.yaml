apiVersion: v1
kind: Pod
metadata:
  name: db-1
  namespace: shop
  uid: pod-db-1
  annotations: {example.com/busy-until: "2027-01-04T10:30:00+01:00"}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: db, controller: true}]
spec: {nodeName: worker-1}
status: {phase: Running}
