{{- define "noderoll.rules.cluster" -}}
- {apiGroups: [noderoll.dev], resources: [rollouts], verbs: [list, watch, patch]}
- {apiGroups: [noderoll.dev], resources: [rollouts/status], verbs: [patch]}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [pods, persistentvolumes], verbs: [list, watch]}
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [events], verbs: [list]}
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {nonResourceURLs: [/metrics], verbs: [get]}
{{- if .Values.rbac.deletePods }}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
{{- end }}
{{- if .Values.rbac.restartDeployments }}
- {apiGroups: [apps], resources: [deployments], verbs: [patch]}
{{- end }}
{{- with .Values.rbac.extraRules }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "noderoll.rules.state" -}}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update]}
- {apiGroups: [""], resources: [secrets], verbs: [get, create, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
{{- end }}

{{- define "noderoll.rules.events" -}}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}

{{- define "noderoll.rules.heartbeats" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
{{- end }}

{{- define "noderoll.rules.updates" -}}
- {apiGroups: [""], resources: [pods], verbs: [create, delete]}
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "noderoll.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.serviceAccountAnnotations | nindent 4 }}
{{- include "noderoll.role" (list . "operator" "" "noderoll.rules.cluster") }}
{{- include "noderoll.role" (list . "state" .Values.stateNamespace "noderoll.rules.state") }}
{{- include "noderoll.role" (list . "events" "default" "noderoll.rules.events") }}
{{- include "noderoll.role" (list . "heartbeats" "kube-node-lease" "noderoll.rules.heartbeats") }}
{{- range .Values.rbac.updatePodNamespaces }}
{{- include "noderoll.role" (list $ "updates" . "noderoll.rules.updates") }}
{{- end }}
