{{- define "noderoll.labels" -}}
app.kubernetes.io/name: noderoll
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{/* A role and its binding. It takes the chart's context, a suffix, a namespace or "", and the rules. */}}
{{- define "noderoll.role" }}
{{- $chart := index . 0 }}
{{- $name := printf "%s-%s" $chart.Release.Name (index . 1) }}
{{- $namespace := index . 2 }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $name "labels" (include "noderoll.labels" $chart | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- include (index . 3) $chart | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $chart.Release.Name }}, namespace: {{ $chart.Release.Namespace }}}
{{- end }}
