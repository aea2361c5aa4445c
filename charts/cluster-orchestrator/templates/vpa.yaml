{{- if .Values.vpa.enabled }}
{{- $rules := include "vpa.rules" . | fromYaml }}{{ $webhook := "cluster-orch-vpa-admission-controller" }}
{{- range $part, $port := dict "recommender" 8942 "updater" 8943 "admission-controller" 8944 }}
{{- $name := print "cluster-orch-vpa-" $part }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "metadata" (list $ $name) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}, labels: {{ include "labels" $ | fromYaml | toJson }}}
rules: {{ concat $rules.all (get $rules $part) | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}, labels: {{ include "labels" $ | fromYaml | toJson }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}]
---
{{ include "deployment" (list $ $name 1 $name) }}
      {{- if eq $name $webhook }}
      volumes: [{name: tls, secret: {secretName: {{ $name }}}}]
      {{- end }}
      containers:
        - name: {{ $part }}
          image: {{ print $.Values.vpa.registry "/vpa-" $part ":" $.Values.vpa.tag | quote }}
          env: [{name: NAMESPACE, value: {{ quote $.Release.Namespace }}}]
          ports: [{name: metrics, containerPort: {{ $port }}}{{ if eq $name $webhook }}, {name: webhook, containerPort: 8000}{{ end }}]
          {{- if eq $name $webhook }}
          args: [--register-webhook=false, --reload-cert]
          volumeMounts: [{name: tls, mountPath: /etc/tls-certs, readOnly: true}]
          {{- end }}
          livenessProbe: {httpGet: {path: /health-check, port: metrics}, initialDelaySeconds: 30}
          readinessProbe: {httpGet: {path: /health-check, port: metrics}}
          resources: {{ toJson $.Values.vpa.resources }}
          {{- include "container" $ | nindent 10 }}
{{- end }}
{{- $keys := (lookup "v1" "Secret" .Release.Namespace $webhook).data }}
{{- if not $keys }}
  {{- $host := print $webhook "." .Release.Namespace ".svc" }}{{ $pair := genSelfSignedCert $host nil (list $host) 3650 }}
  {{- $keys = dict "caCert.pem" (b64enc $pair.Cert) "serverCert.pem" (b64enc $pair.Cert) "serverKey.pem" (b64enc $pair.Key) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "metadata" (list . $webhook) | nindent 2 }}
data: {{ toJson $keys }}
---
{{ include "service" (list . $webhook (dict "webhook" 443)) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: {{ $webhook }}, labels: {{ include "labels" . | fromYaml | toJson }}}
webhooks:
  - name: vpa.k8s.io
    admissionReviewVersions: [v1]
    clientConfig: {caBundle: {{ get $keys "caCert.pem" }}, service: {namespace: {{ quote .Release.Namespace }}, name: {{ $webhook }}}}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}}]
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [autoscaling.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [verticalpodautoscalers]}
{{- if .Values.clusterOrchestrator.installCRDs }}
{{- range $kind, $short := dict "VerticalPodAutoscaler" "vpa" "VerticalPodAutoscalerCheckpoint" "vpacheckpoint" }}
---
# The admission controller validates these. They outlive the release, as users' own objects would go with them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower $kind }}s.autoscaling.k8s.io
  annotations: {helm.sh/resource-policy: keep, api-approved.kubernetes.io: "https://github.com/kubernetes/kubernetes/pull/63797"}
spec:
  group: autoscaling.k8s.io
  scope: Namespaced
  names: {kind: {{ $kind }}, plural: {{ lower $kind }}s, shortNames: [{{ $short }}]}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      {{- if eq $short "vpa" }}
      subresources: {status: {}}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
