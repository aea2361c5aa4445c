{{- $name := "cluster-orch-operator" }}
{{ include "service" (list . $name (dict "metrics" 8080)) }}
---
{{ include "deployment" (list . $name .Values.operator.replicas "ccm-cluster-orchestrator-operator") }}
      affinity: {{- include "apart" $name | nindent 8 }}
      containers:
        - name: operator
          image: {{ include "program" . | quote }}
          args:
            - operator
            - --namespace={{ .Release.Namespace }}
            - --coexist={{ not .Values.autoscaler.enabled }}
            - --metrics-address=:8080
            - --health-address=:8081
          ports: [{name: metrics, containerPort: 8080}, {name: health, containerPort: 8081}]
          resources: {{ toJson .Values.operator.resources }}
          {{- include "probes" "health" | nindent 10 }}
          {{- include "container" . | nindent 10 }}
