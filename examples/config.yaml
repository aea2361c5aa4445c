# Every setting but those in addons.yaml and commitments.yaml, with its default in the comment where the value here differs.
# docs/consolidation.md describes them.
apiVersion: cluster-orch.io/v1alpha1
kind: ClusterOrchestratorConfig
metadata:
  name: default # the only name allowed
spec:
  disabled: false
  dryRun: false
  binpacking:
    minSavingPercent: 3
    enableSpotToSpot: true
    minSpotSavingPercent: 15
    evictionCost: "0.01"
    orderScaleDowns: true
    surgeSingleReplicas: true # false
    disruption: # unset, so each NodePool's own applies alone
      criteria: WhenEmptyOrUnderutilized
      delay: 5m
      budgets:
        - nodes: 20%
        - {nodes: "1", reasons: [Drifted], schedule: "0 8 * * 1-5", duration: 10h}
  nodePreferences:
    ttl: 336h # Never
    nodePoolLimits: {cpu: 1000, memory: 4000Gi} # unset
    reverseFallbackInterval: 1h # unset
  spot:
    strategy: CostOptimized
    maxPoolSharePercent: 25 # a third
    minPoolsPerWorkload: 2
    placementScores: false
    rebalance: true
    surgeReplicas: true
    deleteBlockedPods: false
  replacementSchedule:
    windowType: Custom # Always
    appliesTo:
      consolidation: true
      reverseFallback: true
      drift: false
      age: true # false
    windows:
      - {days: [MON, TUE, WED, THU, FRI], timeZone: Europe/Berlin, startTime: "22:00", endTime: "02:00"}
      - {days: [SAT, SUN], timeZone: Europe/Berlin}
