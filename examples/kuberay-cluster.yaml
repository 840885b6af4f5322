# A RayCluster of three one-CPU pods, in a queue of four CPUs. It needs KubeRay: docs/researchers/operators.md.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: ray-clusters
spec:
  capability: {cpu: 4}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: first
  labels:
    volcano.sh/queue-name: ray-clusters
spec:
  rayVersion: 2.52.0
  headGroupSpec:
    template:
      spec:
        containers:
          - name: ray
            image: rayproject/ray:2.52.0
            resources:
              limits: {cpu: 1, memory: 4Gi}
  workerGroupSpecs:
    - groupName: small
      replicas: 2
      minReplicas: 1
      maxReplicas: 8
      template:
        spec:
          containers:
            - name: ray
              image: rayproject/ray:2.52.0
              resources:
                limits: {cpu: 1, memory: 2Gi}
