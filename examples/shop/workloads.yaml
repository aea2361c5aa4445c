# A small shop: a front end spread over zones, an autoscaled API, a search
# index with one replica for each node, a batch job and a log agent.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
  namespace: shop
spec:
  replicas: 18
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: storefront}
      containers:
        - name: web
          image: example.com/shop/storefront:1.4
          resources:
            requests: {cpu: 500m, memory: 768Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  namespace: shop
spec:
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      containers:
        - name: api
          image: example.com/shop/checkout:2.0
          resources:
            requests: {cpu: 1, memory: 3Gi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: checkout
  namespace: shop
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: checkout}
  minReplicas: 10
  maxReplicas: 40
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: search
  namespace: shop
spec:
  replicas: 3
  serviceName: search
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: search}
      containers:
        - name: index
          image: example.com/shop/search:8.1
          resources:
            limits: {cpu: 2, memory: 20Gi}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: thumbnails
  namespace: shop
spec:
  parallelism: 8
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: resize
          image: example.com/shop/thumbnails:0.9
          resources:
            requests: {cpu: 1800m, memory: 1Gi}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: logs
  namespace: kube-system
spec:
  selector:
    matchLabels: {app: logs}
  template:
    metadata:
      labels: {app: logs}
    spec:
      containers:
        - name: agent
          image: example.com/platform/logs:3.2
          resources:
            requests: {cpu: 100m, memory: 200Mi}
