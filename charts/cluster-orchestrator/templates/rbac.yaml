{{- $roles := list "operator" "metrics" (ternary "autoscaler" "coexist" .Values.autoscaler.enabled) }}
{{- if .Values.clusterOrchestrator.distributor.enabled }}{{ $roles = append $roles "distributor" }}{{ end }}
{{- range $role := $roles }}
{{- range include "role" (list $ $role) | fromJsonArray }}
{{- if and (eq .metadata.name "ccm-cluster-orchestrator-autoscaler") $.Values.eksCluster.controllerRoleARN }}
  {{- $_ := set .metadata "annotations" (dict "eks.amazonaws.com/role-arn" $.Values.eksCluster.controllerRoleARN) }}
{{- end }}
---
{{ toYaml . }}
{{- /* The cluster's DNS Service is in kube-system wherever the release is. */}}
{{- if and (eq $role "autoscaler") (has .kind (list "Role" "RoleBinding")) (ne $.Release.Namespace "kube-system") }}
  {{- $_ := set .metadata "namespace" "kube-system" }}
  {{- $copy := . }}
  {{- range .rules }}{{ if has "kube-dns" (.resourceNames | default list) }}{{ $_ := set $copy "rules" (list .) }}{{ end }}{{ end }}
---
{{ toYaml $copy }}
{{- end }}
{{- end }}
{{- end }}
