---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: clusterschedules.cluster-orch.io
spec:
  group: cluster-orch.io
  names:
    kind: ClusterSchedule
    listKind: ClusterScheduleList
    plural: clusterschedules
    singular: clusterschedule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.workloads
      name: Workloads
      type: integer
    - jsonPath: .status.asleep
      name: Asleep
      type: integer
    - jsonPath: .status.nextChange
      name: Next Change
      type: string
    - jsonPath: .status.conditions[?(@.type=="Active")].reason
      name: Reason
      type: string
    - jsonPath: .spec.nodePools
      name: NodePools
      priority: 1
      type: string
    - jsonPath: .spec.namespaces
      name: Namespaces
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ClusterSchedule scales workloads down outside working hours,
          and restores them.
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
            description: ScheduleSpec covers the workloads that match all of nodePools,
              namespaces and selector. With none of them it covers the cluster.
            properties:
              downtime:
                description: Downtime is when they sleep.
                items:
                  description: Window is a span of local time on some days of the
                    week.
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
              enabled:
                default: true
                description: Enabled is false to restore the workloads and keep the
                  schedule.
                type: boolean
              exclude:
                description: Exclusions leave out the workloads that match either
                  field.
                properties:
                  namespaces:
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  selector:
                    description: |-
                      A label selector is a label query over a set of resources. The result of matchLabels and
                      matchExpressions are ANDed. An empty label selector matches all objects. A null
                      label selector matches no objects.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                type: object
              keepAwakeUntil:
                description: KeepAwakeUntil puts off sleep, and wakes what is asleep.
                format: date-time
                type: string
              namespaces:
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              nodePools:
                description: NodePools covers the workloads that run on none but these.
                items:
                  type: string
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              replicas:
                default: 0
                description: Replicas is what a sleeping workload keeps. Above zero,
                  an HPA or ScaledObject gets it as its minimum and goes on scaling.
                format: int32
                minimum: 0
                type: integer
              selector:
                description: Selector matches the labels of a Deployment, StatefulSet,
                  CronJob or ScaledJob.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              uptime:
                description: Uptime is when the workloads run. They sleep at all other
                  times.
                items:
                  description: Window is a span of local time on some days of the
                    week.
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
            - message: set either uptime or downtime
              rule: has(self.uptime) != has(self.downtime)
          status:
            description: ScheduleStatus is what the operator has done about a schedule.
            properties:
              asleep:
                default: 0
                format: int32
                type: integer
              conditions:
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
              nextChange:
                description: NextChange is when the state changes next, if it ever
                  does.
                format: date-time
                type: string
              records:
                additionalProperties:
                  type: string
                description: Records holds, by UID, copies of the annotation cluster-orch.io/asleep
                  of Deployments, since a rollback replaces that.
                type: object
              state:
                description: State is Awake or Asleep.
                type: string
              workloads:
                default: 0
                description: Workloads counts those that the schedule covers, and
                  Asleep those that it holds down.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
