{{- define "labels" -}}
app.kubernetes.io/part-of: cluster-orchestrator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Takes the root and a name. */}}
{{- define "metadata" -}}
{{- $ := first . -}}
name: {{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  app.kubernetes.io/name: {{ last . }}
  {{- include "labels" $ | nindent 2 }}
{{- end }}

{{/* Takes the root and an image's name. */}}
{{- define "image" -}}
{{- $ := first . -}}
{{ required "image.registry is required: push the images with `make images REGISTRY=...` and name that registry" $.Values.image.registry }}/{{ last . }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}
{{- end }}

{{- define "program" -}}
{{ include "image" (list . (ternary "cluster-orch-autoscaler" "cluster-orch-coexist" .Values.autoscaler.enabled)) }}
{{- end }}

{{- define "openshift" -}}
{{ if or .Values.openshift (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}true{{ end }}
{{- end }}

{{/* Empty under `helm template` and Argo CD, where lookup finds nothing. */}}
{{- define "online" -}}
{{ if lookup "v1" "Namespace" "" "kube-system" }}true{{ end }}
{{- end }}

{{/* What every pod but the listener's has. */}}
{{- define "pod" -}}
{{- $shared := .Values.clusterOrchestrator -}}
tolerations: {{ toJson $shared.tolerations }}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") $shared.nodeSelector | toJson }}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- /* OpenShift gives no ids to pods in these namespaces. */}}
  {{- if or (not (include "openshift" .)) (has .Release.Namespace (list "default" "kube-system" "kube-public")) }}
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  {{- end }}
{{- end }}

{{- define "container" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes a port's name. The start may last ten minutes, for the caches of a large cluster. */}}
{{- define "probes" -}}
startupProbe: {httpGet: {path: /healthz, port: {{ . }}}, periodSeconds: 5, failureThreshold: 120}
livenessProbe: {httpGet: {path: /healthz, port: {{ . }}}, timeoutSeconds: 30}
readinessProbe: {httpGet: {path: /readyz, port: {{ . }}}, timeoutSeconds: 30}
{{- end }}

{{/* Takes a workload's name. */}}
{{- define "apart" -}}
podAntiAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app.kubernetes.io/name: {{ . }}}}}
{{- end }}

{{/* A Deployment up to its pod's spec. Takes the root, its name, its replicas and its account. */}}
{{- define "deployment" -}}
{{- $ := first . }}{{ $name := index . 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "metadata" (list $ $name) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app.kubernetes.io/name: {{ $name }}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "metadata" (list $ $name) | nindent 2 }}
spec:
  replicas: {{ index . 2 }}
  selector: {matchLabels: {app.kubernetes.io/name: {{ $name }}}}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ $name }}
        {{- include "labels" $ | nindent 8 }}
      {{- if eq $name "cluster-orch-autoscaler" }}
      # EKS gives a pod its role when the pod is created, so a new role needs new pods.
      annotations: {cluster-orch.io/role-arn: {{ $.Values.eksCluster.controllerRoleARN | quote }}}
      {{- end }}
    spec:
      serviceAccountName: {{ last . }}
      priorityClassName: {{ $.Values.clusterOrchestrator.priorityClassName | default (eq $name "cluster-orch-autoscaler" | ternary "system-cluster-critical" "cluster-orch") | quote }}
      {{- include "pod" $ | nindent 6 }}
{{- end }}

{{/* Takes the root, a workload's name, and its ports by name. */}}
{{- define "service" -}}
apiVersion: v1
kind: Service
metadata: {{- include "metadata" (initial .) | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: {{ index . 1 }}}
  ports:
    {{- range $name, $port := last . }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
{{- end }}

{{/* The name of the history's PersistentVolumeClaim, if it has one. */}}
{{- define "claim" -}}
{{- $p := .Values.telemetry.persistence }}{{ $name := "cluster-telemetry-collector" }}
{{- $wanted := $p.enabled }}
{{- if eq (toString $wanted) "auto" }}
  {{- $wanted = or $p.storageClass $p.existingClaim (not (include "online" .)) (lookup "v1" "PersistentVolumeClaim" .Release.Namespace $name) }}
  {{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items }}
    {{- $wanted = or $wanted (eq (dig "annotations" "storageclass.kubernetes.io/is-default-class" "" .metadata) "true") }}
  {{- end }}
{{- end }}
{{- if $wanted }}{{ $p.existingClaim | default $name }}{{ end }}
{{- end }}
