image:
  # Where `make images REGISTRY=...` pushed the images. Required.
  registry: ""
  # The chart's version if empty.
  tag: ""
  pullPolicy: IfNotPresent
  # Entries such as {name: my-secret}.
  pullSecrets: []

eksCluster:
  # Required in full mode. It must be the name that the cluster's instances are tagged with.
  name: ""
  # Required in full mode.
  region: ""
  # The API server's URL for new nodes. Asked of EKS if empty.
  endpoint: ""
  # The autoscaler's IAM role, by IRSA. Leave it empty with Pod Identity.
  controllerRoleARN: ""
  defaultInstanceProfile:
    # The instance profile of the default node class.
    name: ""
  nodeRole:
    # The role of the default node class, if there is no instance profile.
    arn: ""

autoscaler:
  # False is coexist mode: your Karpenter stays in charge of nodes.
  enabled: true
  replicas: 2
  # An SQS queue of EC2's events. The listener needs none.
  interruptionQueue: ""
  # Karpenter's settings, such as {FEATURE_GATES: NodeOverlay=true}.
  env: {}
  resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {cpu: "1", memory: 1Gi}}

operator:
  replicas: 1
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {cpu: "1", memory: 1Gi}}

distributor:
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {cpu: 500m, memory: 512Mi}}

telemetry:
  # The length of a sample. It must divide an hour.
  interval: 1m
  # How long days and decisions are kept.
  retention: 400d
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {cpu: "1", memory: 1Gi}}
  persistence:
    # True, false, or auto for a volume unless the cluster is seen to have no default StorageClass.
    enabled: auto
    storageClass: ""
    # A PersistentVolumeClaim of your own.
    existingClaim: ""
    size: 5Gi

listener:
  # The only workload on the host network. Without it, spot notices need autoscaler.interruptionQueue.
  enabled: true

defaults:
  # Give a first install in full mode a node class and two NodePools, unless the cluster has a NodePool.
  enabled: true
  # Pin a release, such as al2023@v20260101, to choose when nodes are replaced.
  amiAlias: al2023@latest
  # The most vCPUs of each default NodePool.
  cpuLimit: 1000

clusterOrchestrator:
  # Create and upgrade CRDs. False leaves all of them to you.
  installCRDs: true
  karpenter:
    # The same for Karpenter's alone. Coexist mode never touches them.
    installCRD: true
  distributor:
    enabled: true
  operator:
    # Namespaces whose pods the distributor leaves alone.
    protectedNamespaces: []
  # For every workload but the listener, as is the next.
  tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
  nodeSelector: {}
  # If empty, the autoscaler is system-cluster-critical, and the rest never preempt a pod: the listener waits on a node that is full.
  priorityClassName: ""

# Leave user and group ids to OpenShift. It is also detected.
openshift: false

serviceMonitor:
  enabled: false
  labels: {}
  # Prometheus's service account, as NAMESPACE/NAME. Without it the collector is not scraped.
  account: ""

vpa:
  # Install upstream's Vertical Pod Autoscaler, which needs Metrics Server, and switch VPA rules on.
  enabled: false
  registry: registry.k8s.io/autoscaling
  tag: 1.5.1
  resources: {requests: {cpu: 50m, memory: 200Mi}, limits: {memory: 1Gi}}

# Accepted for the sake of old values files, and unused.
harness: {}
