{{- $name := "cluster-telemetry-collector" }}{{ $claim := include "claim" . }}{{ $t := .Values.telemetry }}
{{- if and $claim (not $t.persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "metadata" (list . $name) | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: "Delete=false,Prune=false"}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ $t.persistence.size }}}}
  {{- with $t.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
---
{{- end }}
{{ include "service" (list . $name (dict "http" 8080)) }}
---
{{ include "deployment" (list . $name 1 "ccm-cluster-orchestrator-metrics") }}
      volumes:
        - name: data
          {{- if $claim }}
          persistentVolumeClaim: {claimName: {{ quote $claim }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
      containers:
        - name: collector
          image: {{ include "program" . | quote }}
          args:
            - telemetry
            - --namespace={{ .Release.Namespace }}
            - --address=:8080
            - --data-dir=/data
            - --interval={{ $t.interval }}
            - --retention={{ $t.retention }}
          ports: [{name: http, containerPort: 8080}]
          volumeMounts: [{name: data, mountPath: /data}]
          resources: {{ toJson $t.resources }}
          {{- include "probes" "http" | nindent 10 }}
          {{- include "container" . | nindent 10 }}
  strategy: {type: Recreate}
