---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: clusterorchestratorconfigs.cluster-orch.io
spec:
  group: cluster-orch.io
  names:
    kind: ClusterOrchestratorConfig
    listKind: ClusterOrchestratorConfigList
    plural: clusterorchestratorconfigs
    shortNames:
    - orchconfig
    singular: clusterorchestratorconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .status.conditions[?(@.type=="Consolidation")].reason
      name: Consolidation
      type: string
    - jsonPath: .spec.replacementSchedule.windowType
      name: Schedule
      type: string
    - jsonPath: .status.nextOpening
      name: Next Opening
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ClusterOrchestratorConfig holds the settings of a whole cluster.
          Without one, the defaults apply.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: ConfigSpec is the settings. Changes apply within seconds.
            properties:
              binpacking:
                default: {}
                description: Binpacking says when pods are moved to save money.
                properties:
                  disruption:
                    description: Disruption applies on top of every NodePool's own.
                      The stricter of the two wins.
                    properties:
                      budgets:
                        description: Budgets are added to those of each NodePool,
                          and count its nodes alone.
                        items:
                          description: Budget limits how many of a NodePool's nodes
                            are disrupted at once.
                          properties:
                            duration:
                              description: Duration is how long it then stays in force,
                                such as "8h".
                              pattern: ^([0-9]{1,6}[hm]){1,2}$
                              type: string
                            nodes:
                              description: Nodes is a number such as "2", or a percentage
                                such as "10%", which is rounded up.
                              pattern: ^((100|[0-9]{1,2})%|[0-9]{1,9})$
                              type: string
                            reasons:
                              description: |-
                                Reasons defaults to all three. Replacing a node for its age, its maintenance or
                                a rebalance recommendation counts as Drifted, and returning to spot as Underutilized.
                              items:
                                enum:
                                - Drifted
                                - Underutilized
                                - Empty
                                type: string
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: set
                            schedule:
                              description: Schedule is when the budget comes into
                                force, as a cron expression in UTC. Without one it
                                always is.
                              pattern: ^(@(hourly|midnight|daily|weekly|monthly|annually|yearly)|\S+(
                                +\S+){4})$
                              type: string
                          required:
                          - nodes
                          type: object
                          x-kubernetes-validations:
                          - message: set schedule and duration together, or neither
                            rule: has(self.schedule) == has(self.duration)
                        maxItems: 50
                        type: array
                        x-kubernetes-list-type: atomic
                      criteria:
                        description: Criteria is a consolidationPolicy. WhenEmpty
                          is the strictest, then Balanced.
                        enum:
                        - WhenEmpty
                        - Balanced
                        - WhenEmptyOrUnderutilized
                        type: string
                      delay:
                        description: Delay is a consolidateAfter, such as "10m".
                        pattern: ^([0-9]{1,6}[hms]){1,3}$
                        type: string
                    type: object
                  enableSpotToSpot:
                    default: true
                    description: EnableSpotToSpot lets cheaper spot nodes replace
                      spot nodes.
                    type: boolean
                  evictionCost:
                    default: "0.01"
                    description: EvictionCost is what evicting an ordinary pod is
                      taken to cost, in dollars. A higher one means fewer moves.
                    pattern: ^[0-9]{1,6}(\.[0-9]{1,9})?$
                    type: string
                  minSavingPercent:
                    default: 3
                    description: MinSavingPercent is the least that a move must save,
                      as a share of the cost of the nodes that it removes.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  minSpotSavingPercent:
                    default: 15
                    description: MinSpotSavingPercent is the least that a move from
                      spot nodes to new spot nodes must save.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  orderScaleDowns:
                    default: true
                    description: OrderScaleDowns gives deletion costs to the pods
                      of ReplicaSets that keep growing and shrinking, so that the
                      smallest nodes empty first.
                    type: boolean
                  podEviction:
                    description: PodEviction is off while it is unset.
                    properties:
                      evictSingleReplicas:
                        default: false
                        description: EvictSingleReplicas allows evicting the only
                          pod of a workload.
                        type: boolean
                      excludedNamespaces:
                        description: ExcludedNamespaces keep the nodes that their
                          pods run on.
                        items:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        type: array
                        x-kubernetes-list-type: set
                      maxEvictions:
                        default: 20
                        description: MaxEvictions is the most pods in one run. The
                          next run starts when the last has ended.
                        format: int32
                        minimum: 0
                        type: integer
                      threshold:
                        description: Threshold is in percent of a node's allocatable.
                          A node whose requests are below both may be emptied.
                        properties:
                          cpu:
                            format: int32
                            maximum: 100
                            minimum: 0
                            type: integer
                          memory:
                            format: int32
                            maximum: 100
                            minimum: 0
                            type: integer
                        required:
                        - cpu
                        - memory
                        type: object
                    required:
                    - threshold
                    type: object
                  surgeSingleReplicas:
                    default: false
                    description: |-
                      SurgeSingleReplicas starts the new pod of a one-replica Deployment, and waits until it is
                      Ready, before the old one goes. The pod annotation cluster-orch.io/surge overrides it.
                    type: boolean
                type: object
              commitments:
                description: Commitments is empty to plan at list prices.
                properties:
                  costExplorer:
                    description: CostExplorer asks how much of the discovered ones
                      the rest of the organisation uses. AWS charges $0.01 for each
                      request.
                    type: boolean
                  discover:
                    description: Discover reads them from AWS, every hour.
                    type: boolean
                  maxPaidRequestsPerDay:
                    description: MaxPaidRequestsPerDay limits the requests to Cost
                      Explorer. The default is 20.
                    format: int32
                    minimum: 1
                    type: integer
                  ownerRoleARNs:
                    description: OwnerRoleARNs are roles in further accounts that
                      share their commitments.
                    items:
                      type: string
                    type: array
                  payerRoleARN:
                    description: PayerRoleARN is a role in the management account,
                      for its commitments and for Cost Explorer.
                    type: string
                  reservedInstances:
                    description: ReservedInstances are declared, and need no AWS permission.
                    items:
                      description: ReservedInstances is one purchase of them, with
                        default tenancy.
                      properties:
                        count:
                          format: int32
                          minimum: 1
                          type: integer
                        end:
                          description: End is like Start. Without it the commitment
                            never ends.
                          type: string
                        hourlyFee:
                          anyOf:
                          - type: integer
                          - type: string
                          description: HourlyFee is the dollars that one costs, with
                            any upfront payment spread over the term. It is only reported.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        instanceType:
                          type: string
                        name:
                          description: Name is unique. A discovered commitment with
                            this ID is replaced by the declared one.
                          type: string
                        platform:
                          description: Platform defaults to Linux.
                          enum:
                          - Linux
                          - Windows
                          type: string
                        start:
                          description: Start is a date or an RFC 3339 time. A date
                            means midnight UTC.
                          type: string
                        usedElsewhere:
                          anyOf:
                          - type: integer
                          - type: string
                          description: UsedElsewhere is how many of them are used
                            outside this cluster.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        zone:
                          description: Zone is unset for regional ones.
                          type: string
                      required:
                      - count
                      - instanceType
                      - name
                      type: object
                    type: array
                  savingsPlans:
                    description: SavingsPlans are declared, and need no AWS permission.
                    items:
                      description: SavingsPlan needs DiscountPercent, Rates or both.
                      properties:
                        discountPercent:
                          anyOf:
                          - type: integer
                          - type: string
                          description: DiscountPercent is taken off the on-demand
                            price of the types that have no rate.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        end:
                          description: End is like Start. Without it the commitment
                            never ends.
                          type: string
                        family:
                          description: Family is that of an EC2Instance plan, such
                            as m6i.
                          type: string
                        hourlyCommitment:
                          anyOf:
                          - type: integer
                          - type: string
                          description: HourlyCommitment is in dollars at the plan's
                            rates.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        name:
                          description: Name is unique. A discovered commitment with
                            this ID is replaced by the declared one.
                          type: string
                        rates:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: Rates are the plan's dollars an hour for Linux,
                            by instance type.
                          type: object
                        start:
                          description: Start is a date or an RFC 3339 time. A date
                            means midnight UTC.
                          type: string
                        type:
                          enum:
                          - Compute
                          - EC2Instance
                          type: string
                        usedElsewhere:
                          anyOf:
                          - type: integer
                          - type: string
                          description: UsedElsewhere is the dollars of HourlyCommitment
                            that are used outside this cluster.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      required:
                      - hourlyCommitment
                      - name
                      - type
                      type: object
                    type: array
                  sharePercent:
                    description: SharePercent is the most of each commitment that
                      this cluster counts on. The default is 100.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                type: object
              disabled:
                default: false
                description: Disabled pauses every voluntary action and calls off
                  the moves under way. Pending pods and interruption notices are still
                  served.
                type: boolean
              distribution:
                description: Distribution is unset to split only the namespaces that
                  have a WorkloadDistributionRule.
                properties:
                  baseOnDemandCapacity:
                    description: BaseOnDemandCapacity replicas run on-demand before
                      the percentage applies to the rest.
                    format: int32
                    minimum: 0
                    type: integer
                  excludedNamespaces:
                    description: ExcludedNamespaces are left alone, as system namespaces
                      are.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  minOnDemandReplicas:
                    description: MinOnDemandReplicas is a floor under the result.
                      Unlike the base, it counts towards the percentage.
                    format: int32
                    minimum: 0
                    type: integer
                  onDemandReplicaPercentage:
                    description: OnDemandReplicaPercentage is the share of the replicas
                      beyond the base that run on-demand, rounded up.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  selector:
                    default: SpotReady
                    description: Selector is All, SpotReady to keep workloads of one
                      replica on-demand, or None to split only the namespaces that
                      have a rule.
                    enum:
                    - All
                    - ALL
                    - SpotReady
                    - None
                    type: string
                  spotPlacement:
                    default: Required
                    description: SpotPlacement is Required to pin pods to spot until
                      it proves short, or Preferred to let them take any free room.
                    enum:
                    - Required
                    - Preferred
                    type: string
                required:
                - onDemandReplicaPercentage
                type: object
              dryRun:
                default: false
                description: DryRun reports moves as events and metrics, and makes
                  none. Pending pods and interruption notices are still served.
                type: boolean
              nodePreferences:
                default: {}
                description: NodePreferences bounds the age of nodes and the size
                  of NodePools.
                properties:
                  nodePoolLimits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: NodePoolLimits caps each NodePool, for every resource
                      that it has no limit of its own on.
                    type: object
                  reverseFallbackInterval:
                    description: |-
                      ReverseFallbackInterval is how long a fallback node stays before it returns to spot, also under
                      WhenEmpty, and how long it waits after a failed attempt. Without one it returns as consolidation allows.
                    maxLength: 21
                    pattern: ^([0-9]{1,6}[hms]){1,3}$
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration of at least 1m
                      rule: duration(self) >= duration('1m')
                  ttl:
                    default: Never
                    description: TTL is the age at which a node is replaced gracefully,
                      under the Drifted budget. A NodePool's expireAfter still applies.
                    maxLength: 21
                    pattern: ^(Never|([0-9]{1,6}[hms]){1,3})$
                    type: string
                    x-kubernetes-validations:
                    - message: write Never, or a duration of at least 10m
                      rule: self == 'Never' || duration(self) >= duration('10m')
                type: object
              replacementSchedule:
                default:
                  windowType: Always
                description: ReplacementSchedule says when moves may start. Empty
                  nodes never wait for it.
                properties:
                  appliesTo:
                    default: {}
                    description: AppliesTo picks the moves that wait for the schedule.
                      The others may start at any time.
                    properties:
                      age:
                        default: false
                        description: Age covers replacing nodes at their ttl, or ahead
                          of expireAfter.
                        type: boolean
                      consolidation:
                        default: true
                        description: Consolidation covers moves that save money, spot-to-spot
                          included.
                        type: boolean
                      drift:
                        default: false
                        description: Drift covers replacing drifted nodes.
                        type: boolean
                      podEviction:
                        default: true
                        description: PodEviction covers the pod evictor.
                        type: boolean
                      reverseFallback:
                        default: true
                        description: ReverseFallback covers returning to spot at nodePreferences.reverseFallbackInterval.
                        type: boolean
                    type: object
                  windowType:
                    default: Always
                    description: WindowType is Always, Never, or Custom for the times
                      in windows.
                    enum:
                    - Always
                    - Never
                    - Custom
                    type: string
                  windows:
                    description: Windows are the times at which a Custom schedule
                      is open.
                    items:
                      description: Window is a span of local time on some days of
                        the week.
                      properties:
                        days:
                          description: Days are those on which the window opens.
                          items:
                            enum:
                            - SUN
                            - MON
                            - TUE
                            - WED
                            - THU
                            - FRI
                            - SAT
                            type: string
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: set
                        endTime:
                          default: "24:00"
                          description: EndTime is HH:MM, and is excluded. At or before
                            startTime, it is on the next day.
                          pattern: ^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$
                          type: string
                        startTime:
                          default: "00:00"
                          description: StartTime is HH:MM, and is included.
                          pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                          type: string
                        timeZone:
                          description: TimeZone is an IANA name such as "Europe/Berlin".
                            An unknown one closes the whole schedule.
                          maxLength: 64
                          minLength: 1
                          type: string
                      required:
                      - days
                      - timeZone
                      type: object
                    maxItems: 20
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
                x-kubernetes-validations:
                - message: windowType Custom needs at least one entry in windows
                  rule: self.windowType != 'Custom' || has(self.windows)
                - message: windows have no effect while windowType is Always; set
                    it to Custom
                  rule: self.windowType != 'Always' || !has(self.windows)
              spot:
                default: {}
                description: Spot says which spot pools are used, and what is done
                  about EC2's notices. A pool is an instance type in a zone.
                properties:
                  deleteBlockedPods:
                    default: false
                    description: |-
                      DeleteBlockedPods deletes a pod of an interrupted node that a PodDisruptionBudget or do-not-disrupt holds,
                      at the last moment that leaves it its grace period. Otherwise it runs until the instance is gone.
                    type: boolean
                  maxPoolSharePercent:
                    description: MaxPoolSharePercent is the most of the spot vCPUs
                      that one pool may hold, beyond 16. The default is a third, and
                      100 is no limit.
                    format: int32
                    maximum: 100
                    minimum: 5
                    type: integer
                  minPoolsPerWorkload:
                    default: 2
                    description: MinPoolsPerWorkload is how many pools the spot replicas
                      of one workload span.
                    format: int32
                    maximum: 2
                    minimum: 1
                    type: integer
                  placementScores:
                    default: false
                    description: PlacementScores asks EC2 which zones have the most
                      spot capacity. It needs ec2:GetSpotPlacementScores.
                    type: boolean
                  rebalance:
                    default: true
                    description: Rebalance replaces a node that EC2 recommends leaving,
                      if there is a safer pool, under the Drifted budget.
                    type: boolean
                  strategy:
                    default: CostOptimized
                    description: Strategy weighs a pool's risk of interruption against
                      its price. LeastInterrupted weighs it five times as much.
                    enum:
                    - CostOptimized
                    - LeastInterrupted
                    type: string
                  surgeReplicas:
                    default: true
                    description: |-
                      SurgeReplicas starts the successor of an interrupted pod before the pod goes, in a Deployment of several replicas
                      whose rolling update allows a surge. The pod annotation cluster-orch.io/surge overrides it.
                    type: boolean
                type: object
              vpa:
                default: {}
                description: VPA switches the VPARules on.
                properties:
                  enabled:
                    default: false
                    description: Enabled needs upstream's Vertical Pod Autoscaler
                      to be installed.
                    type: boolean
                type: object
            type: object
          status:
            description: ConfigStatus is what the autoscaler makes of the settings.
            properties:
              commitments:
                description: Commitments lists those in force, most idle dollars first,
                  up to 100.
                items:
                  description: CommitmentStatus is how one commitment fares now.
                  properties:
                    coveragePercent:
                      description: CoveragePercent is the part of the cluster's on-demand
                        cost that it covers.
                      format: int32
                      type: integer
                    elsewherePercent:
                      description: ElsewherePercent is the part that is used outside
                        this cluster.
                      format: int32
                      type: integer
                    end:
                      format: date-time
                      type: string
                    idleHourlyCost:
                      description: IdleHourlyCost is the dollars an hour that buy
                        nothing.
                      type: string
                    name:
                      type: string
                    scope:
                      description: Scope is its kind and what it can cover.
                      type: string
                    utilisationPercent:
                      description: UtilisationPercent counts this cluster's use and
                        what is known of the use elsewhere.
                      format: int32
                      type: integer
                  required:
                  - coveragePercent
                  - elsewherePercent
                  - idleHourlyCost
                  - name
                  - scope
                  - utilisationPercent
                  type: object
                type: array
              conditions:
                description: Conditions has one for each feature, which is True while
                  it is active, and Valid and NodePoolsValid.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nextOpening:
                description: NextOpening is when the replacement schedule next goes
                  from closed to open, if it ever does.
                format: date-time
                type: string
              shadowPlan:
                description: ShadowPlan is written in coexist mode only.
                properties:
                  evictions:
                    format: int32
                    type: integer
                  hourlyCost:
                    type: string
                  moves:
                    format: int32
                    type: integer
                  reachableHourlyCost:
                    description: ReachableHourlyCost is the cost after the moves that
                      would pay, under today's NodePools and budgets.
                    type: string
                  time:
                    format: date-time
                    type: string
                  unconstrainedHourlyCost:
                    description: UnconstrainedHourlyCost is the same if every NodePool's
                      consolidationPolicy were WhenEmptyOrUnderutilized.
                    type: string
                required:
                - evictions
                - hourlyCost
                - moves
                - reachableHourlyCost
                - time
                - unconstrainedHourlyCost
                type: object
            type: object
        type: object
        x-kubernetes-validations:
        - message: a cluster has one ClusterOrchestratorConfig; name it default
          rule: self.metadata.name == 'default'
    served: true
    storage: true
    subresources:
      status: {}
