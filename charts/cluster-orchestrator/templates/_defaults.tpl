{{/* The setup Job creates these. Helm does not own them, so it can never delete them and their nodes. */}}
{{- define "defaults" -}}
{{- $cluster := .Values.eksCluster }}
{{- $terms := list (dict "tags" (dict "karpenter.sh/discovery" $cluster.name)) }}
{{- /* Harness cuts longer names, so their tags may be another cluster's. */}}
{{- if lt (len $cluster.name) 40 }}{{ $terms = append $terms (dict "tags" (dict (print "harness.io/" $cluster.name) "owned")) }}{{ end -}}
nodeClass:
  metadata: {name: harness-default}
  spec:
    {{- if $cluster.defaultInstanceProfile.name }}
    instanceProfile: {{ quote $cluster.defaultInstanceProfile.name }}
    {{- else }}
    role: {{ base $cluster.nodeRole.arn | quote }}
    {{- end }}
    amiSelectorTerms: [{alias: {{ quote .Values.defaults.amiAlias }}}]
    subnetSelectorTerms: {{ toJson $terms }}
    securityGroupSelectorTerms: {{ toJson $terms }}
nodePools:
  {{- range $capacity, $weight := dict "spot" 20 "on-demand" 10 }}
  - metadata: {name: harness-default-{{ replace "-" "" $capacity }}}
    spec:
      weight: {{ $weight }}
      limits: {cpu: {{ int $.Values.defaults.cpuLimit }}}
      disruption: {consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: 1m}
      template:
        spec:
          expireAfter: 720h
          nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: harness-default}
          requirements:
            - {key: karpenter.sh/capacity-type, operator: In, values: [{{ $capacity }}]}
            - {key: kubernetes.io/arch, operator: In, values: [amd64]}
            - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
            - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
  {{- end }}
{{- end }}
