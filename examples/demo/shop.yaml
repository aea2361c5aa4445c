# An invented online shop of 300 pods, and a NodePool for it. `make demo` runs it,
# and `cluster-orch plan -f examples/demo/shop.yaml` prices it.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: network-agent}
spec:
  selector: {matchLabels: {app: network-agent}}
  template:
    metadata: {labels: {app: network-agent}}
    spec:
      containers:
        - {name: app, image: shop/network-agent, resources: {requests: {cpu: 50m, memory: 96Mi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: log-shipper}
spec:
  selector: {matchLabels: {app: log-shipper}}
  template:
    metadata: {labels: {app: log-shipper}}
    spec:
      containers:
        - {name: app, image: shop/log-shipper, resources: {requests: {cpu: 100m, memory: 200Mi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: storefront}
spec:
  replicas: 60
  selector: {matchLabels: {app: storefront}}
  template:
    metadata: {labels: {app: storefront}}
    spec:
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: storefront}}}
      containers:
        - {name: app, image: shop/storefront, resources: {requests: {cpu: 500m, memory: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout}
spec:
  replicas: 24
  selector: {matchLabels: {app: checkout}}
  template:
    metadata: {labels: {app: checkout}}
    spec:
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: checkout}}}
      containers:
        - {name: app, image: shop/checkout, resources: {requests: {cpu: 1, memory: 2Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway}
spec:
  replicas: 6
  selector: {matchLabels: {app: gateway}}
  template:
    metadata: {labels: {app: gateway}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: gateway}}}
      containers:
        - {name: app, image: shop/gateway, resources: {requests: {cpu: 2, memory: 2Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: products}
spec:
  replicas: 36
  selector: {matchLabels: {app: products}}
  template:
    metadata: {labels: {app: products}}
    spec:
      containers:
        - {name: app, image: shop/products, resources: {requests: {cpu: 500m, memory: 3Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: search}
spec:
  replicas: 12
  selector: {matchLabels: {app: search}}
  template:
    metadata: {labels: {app: search}}
    spec:
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: search}}}
      containers:
        - {name: app, image: shop/search, resources: {requests: {cpu: 2, memory: 14Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sessions}
spec:
  replicas: 9
  selector: {matchLabels: {app: sessions}}
  template:
    metadata: {labels: {app: sessions}}
    spec:
      containers:
        - {name: app, image: shop/sessions, resources: {requests: {cpu: 500m, memory: 12Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: recommender}
spec:
  replicas: 18
  selector: {matchLabels: {app: recommender}}
  template:
    metadata: {labels: {app: recommender}}
    spec:
      containers:
        - {name: app, image: shop/recommender, resources: {requests: {cpu: 3, memory: 8Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: thumbnails}
spec:
  replicas: 30
  selector: {matchLabels: {app: thumbnails}}
  template:
    metadata: {labels: {app: thumbnails}}
    spec:
      containers:
        - {name: app, image: shop/thumbnails, resources: {requests: {cpu: 1500m, memory: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: orders}
spec:
  replicas: 27
  selector: {matchLabels: {app: orders}}
  template:
    metadata: {labels: {app: orders}}
    spec:
      containers:
        - {name: app, image: shop/orders, resources: {requests: {cpu: 750m, memory: 2560Mi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mailer}
spec:
  replicas: 40
  selector: {matchLabels: {app: mailer}}
  template:
    metadata: {labels: {app: mailer}}
    spec:
      containers:
        - {name: app, image: shop/mailer, resources: {requests: {cpu: 100m, memory: 256Mi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: queue}
spec:
  replicas: 3
  selector: {matchLabels: {app: queue}}
  template:
    metadata: {labels: {app: queue}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: queue}}}
      containers:
        - {name: app, image: shop/queue, resources: {requests: {cpu: 2, memory: 8Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reports}
spec:
  replicas: 5
  selector: {matchLabels: {app: reports}}
  template:
    metadata: {labels: {app: reports}}
    spec:
      containers:
        - {name: app, image: shop/reports, resources: {requests: {cpu: 4, memory: 28Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: webhooks}
spec:
  replicas: 30
  selector: {matchLabels: {app: webhooks}}
  template:
    metadata: {labels: {app: webhooks}}
    spec:
      containers:
        - {name: app, image: shop/webhooks, resources: {requests: {cpu: 250m, memory: 512Mi}}}
