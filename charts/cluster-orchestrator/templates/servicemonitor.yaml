{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ merge (include "metadata" (list . "cluster-orchestrator") | fromYaml) (dict "labels" .Values.serviceMonitor.labels) | toJson }}
spec:
  selector: {matchLabels: {app.kubernetes.io/part-of: cluster-orchestrator}}
  endpoints:
    - port: metrics
    {{- with .Values.serviceMonitor.account }}
    - {port: http, bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cluster-orch-prometheus
  labels: {{- include "labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-orch-dashboard}
subjects: [{kind: ServiceAccount, namespace: {{ dir . | quote }}, name: {{ base . | quote }}}]
    {{- end }}
{{- end }}
