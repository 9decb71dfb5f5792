{{- /* The command line may have made it already, and its records outlast the release. */}}
{{- if and .Values.createStateNamespace (not (lookup "v1" "Namespace" "" .Values.stateNamespace)) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Values.stateNamespace }}
  annotations: {helm.sh/resource-policy: keep}
{{- end }}
