{{- if .Values.autoscaler.enabled }}
{{- $name := "cluster-orch-autoscaler" }}{{ $cluster := .Values.eksCluster }}
{{- $env := dict
  "CLUSTER_NAME" (required "eksCluster.name is required unless autoscaler.enabled is false" $cluster.name)
  "AWS_REGION" (required "eksCluster.region is required unless autoscaler.enabled is false" $cluster.region)
  "CLUSTER_ENDPOINT" $cluster.endpoint "INTERRUPTION_QUEUE" .Values.autoscaler.interruptionQueue
  "SYSTEM_NAMESPACE" .Release.Namespace "LEADER_ELECTION_NAMESPACE" .Release.Namespace "METRICS_PORT" "8080" "HEALTH_PROBE_PORT" "8081" }}
{{- range $key, $_ := .Values.autoscaler.env }}
  {{- if or (hasKey $env $key) (has $key (list "CPU_REQUESTS" "MEMORY_LIMIT" "LEADER_ELECTION_NAME" "DISABLE_LEADER_ELECTION")) }}
    {{- fail (print "autoscaler.env." $key ": the chart decides this variable; see eksCluster and autoscaler in its values") }}
  {{- end }}
{{- end }}
{{ include "service" (list . $name (dict "metrics" 8080)) }}
---
{{ include "deployment" (list . $name .Values.autoscaler.replicas "ccm-cluster-orchestrator-autoscaler") }}
      affinity:
        {{- include "apart" $name | nindent 8 }}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]
      containers:
        - name: autoscaler
          image: {{ include "program" . | quote }}
          args: [autoscaler]
          env:
            {{- range $key, $value := merge $env .Values.autoscaler.env }}
            {{- if ne (toString $value) "" }}
            - {name: {{ toJson $key }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | replace "$" "$$" | toJson }}}
            {{- end }}
            {{- end }}
            - {name: CPU_REQUESTS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}
            - {name: MEMORY_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}}
          ports: [{name: metrics, containerPort: 8080}, {name: health, containerPort: 8081}]
          resources: {{ toJson .Values.autoscaler.resources }}
          {{- include "probes" "health" | nindent 10 }}
          {{- include "container" . | nindent 10 }}
  # Two nodes may have no room for a third replica.
  strategy: {rollingUpdate: {maxUnavailable: {{ gt (int .Values.autoscaler.replicas) 1 | ternary 1 0 }}}}
{{- end }}
