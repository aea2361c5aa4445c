{{- if not .Values.clusterOrchestrator.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: cluster-orch
  labels: {{- include "labels" . | nindent 4 }}
description: First in the scheduler's queue, but evicts no pod to make room.
value: 1000000000
preemptionPolicy: Never
{{- end }}
