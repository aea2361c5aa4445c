{{- if .Values.clusterOrchestrator.distributor.enabled }}
{{- $name := "cluster-orch-distributor" }}
{{ include "service" (list . $name (dict "metrics" 8080 "webhook" 443)) }}
---
{{ include "deployment" (list . $name .Values.distributor.replicas "ccm-cluster-orchestrator-distributor") }}
      affinity: {{- include "apart" $name | nindent 8 }}
      containers:
        - name: distributor
          image: {{ include "program" . | quote }}
          args:
            - distributor
            - --namespace={{ .Release.Namespace }}
            - --metrics-address=:8080
            - --health-address=:8081
            - --webhook-address=:9443
            {{- with .Values.clusterOrchestrator.operator.protectedNamespaces }}
            - --protected-namespaces={{ join "," . }}
            {{- end }}
          env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          ports: [{name: metrics, containerPort: 8080}, {name: health, containerPort: 8081}, {name: webhook, containerPort: 9443}]
          resources: {{ toJson .Values.distributor.resources }}
          {{- include "probes" "health" | nindent 10 }}
          {{- include "container" . | nindent 10 }}
{{- end }}
