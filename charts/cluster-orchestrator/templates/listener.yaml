{{- if .Values.listener.enabled }}
{{- range include "objects" (list . "interrupt-listener") | fromJsonArray }}
{{- if eq .kind "DaemonSet" }}
  {{- $pod := .spec.template }}{{ $container := first $pod.spec.containers }}
  {{- $_ := merge $pod.metadata.labels .metadata.labels }}
  {{- $_ := set $pod.spec "priorityClassName" ($.Values.clusterOrchestrator.priorityClassName | default "cluster-orch") }}
  {{- $_ := set $pod.spec "imagePullSecrets" $.Values.image.pullSecrets }}
  {{- $_ := set $container "image" (include "image" (list $ $container.image)) }}
  {{- $_ := set $container "imagePullPolicy" $.Values.image.pullPolicy }}
  {{- if include "openshift" $ }}{{ $_ := unset $container.securityContext "runAsUser" }}{{ end }}
{{- else if and (eq .kind "ClusterRole") (include "openshift" $) }}
  {{- $rule := fromYaml "{apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [hostnetwork-v2], verbs: [use]}" }}
  {{- $_ := set . "rules" (append .rules $rule) }}
{{- end }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
