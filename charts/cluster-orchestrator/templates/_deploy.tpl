{{/*
_deploy is the repository's deploy folder, whose rules are generated from the code. This gives the objects of
some of its files, in the release's namespace, as a JSON list. Takes the root and the files' names.
*/}}
{{- define "objects" -}}
{{- $ := first . }}{{ $objects := list }}
{{- range $file := rest . }}
  {{- $text := $.Files.Get (print "_deploy/" $file ".yaml") | required (print "the chart lacks _deploy/" $file ".yaml; check the repository out with symbolic links") }}
  {{- $text = replace "namespace: kube-system" (print "namespace: " (quote $.Release.Namespace)) $text }}
  {{- $text = replace "serviceaccount:kube-system:" (print "serviceaccount:" $.Release.Namespace ":") $text }}
  {{- range regexSplit "(?m)^---$" $text -1 }}
    {{- with fromYaml . }}
      {{- $objects = append $objects (merge . (dict "metadata" (dict "labels" (include "labels" $ | fromYaml)))) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $objects }}
{{- end }}

{{/* A role's rules and account. Takes the root and the role. */}}
{{- define "role" -}}
{{ include "objects" (list (first .) (print "rbac/" (last .)) (print "accounts/" (last .))) }}
{{- end }}

{{/* A Job that runs a role once, with rights that last only as long. Takes the root, the role, the hook, its arguments and its environment. */}}
{{- define "hook" -}}
{{- $ := first . }}{{ $role := index . 1 }}
{{- $hook := dict "helm.sh/hook" (index . 2) "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- range include "role" (list $ $role) | fromJsonArray }}
{{- $_ := set .metadata "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook) }}
{{- if and .rules (eq $role "setup") (not $.Values.autoscaler.enabled) }}
  {{- $rules := list }}
  {{- range .rules }}{{ if not (regexMatch "karpenter|capacitybuffers" (toJson .)) }}{{ $rules = append $rules . }}{{ end }}{{ end }}
  {{- $_ := set . "rules" $rules }}
{{- end }}
---
{{ toYaml . }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "metadata" (list $ (print "cluster-orch-" $role)) | nindent 2 }}
  annotations: {{ toJson $hook }}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {{- include "labels" $ | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: ccm-cluster-orchestrator-{{ $role }}
      {{- include "pod" $ | nindent 6 }}
      containers:
        - name: {{ $role }}
          image: {{ include "program" $ | quote }}
          args: {{ prepend (index . 3) $role | toJson }}
          env: {{ last . | toJson }}
          resources: {{ toJson $.Values.operator.resources }}
          {{- include "container" $ | nindent 10 }}
{{- end }}
