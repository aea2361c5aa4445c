# One of each of the add-ons' resources. docs/coexist.md links to their pages.
apiVersion: cluster-orch.io/v1alpha1
kind: ClusterOrchestratorConfig
metadata:
  name: default
spec:
  distribution:
    onDemandReplicaPercentage: 30
    minOnDemandReplicas: 2
  binpacking:
    podEviction:
      threshold: {cpu: 50, memory: 50}
  vpa:
    enabled: true
---
apiVersion: ccm.harness.io/v1
kind: WorkloadDistributionRule
metadata:
  name: checkout-split
spec:
  namespace: checkout
  selector: SpotReady
  distribution: {spot: 60, ondemand: 40}
---
apiVersion: cluster-orch.io/v1alpha1
kind: ClusterSchedule
metadata:
  name: office-hours
spec:
  uptime:
    - {days: [MON, TUE, WED, THU, FRI], timeZone: Europe/Berlin, startTime: "07:00", endTime: "20:00"}
  namespaces: [staging]
  exclude:
    selector: {matchLabels: {tier: database}}
---
apiVersion: cluster-orch.io/v1alpha1
kind: VPARule
metadata:
  name: recommend
  namespace: default
spec:
  mode: "Off" # quoted, or YAML reads it as false
  maxAllowed: {cpu: 4, memory: 8Gi}
