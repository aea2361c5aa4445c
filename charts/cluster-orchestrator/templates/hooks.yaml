{{- $crds := .Values.clusterOrchestrator.installCRDs }}{{ $full := .Values.autoscaler.enabled }}
{{- $args := list (print "--crds=" $crds) (print "--karpenter-crds=" (and $full $crds .Values.clusterOrchestrator.karpenter.installCRD)) (print "--full=" $full) }}
{{- if and .Values.vpa.enabled (not (lookup "apps/v1" "Deployment" .Release.Namespace "cluster-orch-vpa-recommender")) }}
  {{- $args = append $args "--enable-vpa" }}
{{- end }}
{{- $env := list }}
{{- if and $full .Release.IsInstall .Values.defaults.enabled }}
  {{- if or .Values.eksCluster.defaultInstanceProfile.name .Values.eksCluster.nodeRole.arn }}
    {{- $env = list (dict "name" "DEFAULTS" "value" (include "defaults" .)) }}
  {{- else if and (include "online" .) (not (and (.Capabilities.APIVersions.Has "karpenter.sh/v1") (lookup "karpenter.sh/v1" "NodePool" "" "").items)) }}
    {{- fail "the cluster has no NodePool, and the default node class needs eksCluster.defaultInstanceProfile.name or eksCluster.nodeRole.arn; set one, or defaults.enabled=false" }}
  {{- end }}
{{- end }}
{{ include "hook" (list . "setup" "pre-install,pre-upgrade" $args $env) }}
{{ include "hook" (list . "cleanup" "post-delete" (list "--after-removal") list) }}
