# A RayJob whose cluster goes when it ends. Its queue has room for one such job at a time: 1 CPU for
# the cluster and 500m for the submitter. It needs KubeRay: docs/researchers/operators.md.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: ray-jobs
spec:
  capability: {cpu: 2}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: cubes
  labels:
    volcano.sh/queue-name: ray-jobs
spec:
  entrypoint: >-
    python -c "import ray;
    cube = ray.remote(lambda number: number ** 3);
    print(ray.get([cube.remote(number) for number in range(5)]))"
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.52.0
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: ray
              image: rayproject/ray:2.52.0
              resources:
                requests: {cpu: 500m}
                limits: {memory: 4Gi}
    workerGroupSpecs:
      - groupName: small
        replicas: 1
        template:
          spec:
            containers:
              - name: ray
                image: rayproject/ray:2.52.0
                resources:
                  requests: {cpu: 500m}
                  limits: {memory: 2Gi}
