# No image is published: build the Containerfile, and push it to a registry of yours.
image:
  repository: noderoll
  # By default the chart's appVersion.
  tag: ""
  pullSecrets: []

replicas: 2

# How often it looks for a new template, or for a policy's window to open.
interval: 5m

# For the probes and the metrics. A cluster with only IPv6 needs "[::]:8080".
listen: 0.0.0.0:8080

# Where records and Leases are kept. This is the command line's default too, so each can finish the other's work.
# The operator may read and write every ConfigMap and Secret there, so keep nothing else in it.
stateNamespace: noderoll-state
createStateNamespace: true

# The `spec` of the operator's configuration: endpoints, plugins, allow and trust.
config: {}

# Rights that not every rollout needs.
rbac:
  # For a rollback, for `drain.onTimeout: force`, and to move a failed pod that its budget will not let go.
  deletePods: true
  # For `drain.startFirst`.
  restartDeployments: false
  # Where `nodes` may run update pods. A privileged pod is root on its node.
  updatePodNamespaces: []
  # More rules for the ClusterRole, such as those of `cluster-api`.
  extraRules: []

# A cloud's credentials come through these.
serviceAccountAnnotations: {}
podLabels: {}
env: []
volumes: []
volumeMounts: []

resources:
  requests: {cpu: 100m, memory: 256Mi}
nodeSelector: {}
tolerations: []
priorityClassName: ""
