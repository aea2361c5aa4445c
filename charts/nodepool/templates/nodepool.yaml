{{- define "items" }}{{ ternary . (list .) (kindIs "slice" .) | join "," | replace " " "," | splitList "," | compact | uniq | toJson }}{{ end }}
{{- $v := .Values -}}
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: {{ quote .Release.Name }}
  annotations:
    # Deleting a NodePool deletes its nodes, so `helm uninstall` leaves it.
    helm.sh/resource-policy: keep
spec:
  {{- with int $v.weight }}
  weight: {{ . }}
  {{- end }}
  limits:
    cpu: {{ quote $v.cpu_limit }}
    memory: {{ quote $v.memory_limit }}
  template:
    metadata:
      labels:
        juno-innovations.com/{{ eq $v.pool_type "service" | ternary "service" "workstation" }}: "true"
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: {{ quote $v.nodeclass_ref }}}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [{{ eq $v.pool_type "workstation-arm64" | ternary "arm64" "amd64" }}]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [{{ $v.capacity_type }}]}
        {{- range $key, $items := dict "topology.kubernetes.io/zone" $v.availability_zone "karpenter.k8s.aws/instance-category" $v.instance_categories "node.kubernetes.io/instance-type" $v.instance_types }}
        {{- with include "items" $items | fromJsonArray }}
        - {key: {{ $key }}, operator: In, values: {{ toJson . }}}
        {{- end }}
        {{- end }}
        {{- with int $v.min_cpu }}
        - {key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: [{{ sub . 1 | quote }}]}
        {{- end }}
