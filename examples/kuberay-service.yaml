# Ray Serve answers on port 8000 of the Service greeter-serve-svc. The queue has room for two of its
# clusters, as an upgrade starts the new one before it stops the old.
# It needs KubeRay: docs/researchers/operators.md.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: ray-services
spec:
  capability: {cpu: 1}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter
data:
  greeter.py: |
    from ray import serve

    @serve.deployment
    def greet():
        return "hello"

    app = greet.bind()
---
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: greeter
  labels:
    volcano.sh/queue-name: ray-services
spec:
  serveConfigV2: |
    applications:
      - {name: greeter, import_path: "greeter:app"}
  rayClusterConfig:
    rayVersion: 2.52.0
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template: &node
        spec:
          containers:
            - name: ray
              image: rayproject/ray:2.52.0
              env:
                - {name: PYTHONPATH, value: /code}
              volumeMounts:
                - {name: code, mountPath: /code}
              resources:
                requests: {cpu: 250m, memory: 1Gi}
                limits: {memory: 4Gi}
          volumes:
            - name: code
              configMap: {name: greeter}
    workerGroupSpecs:
      - groupName: small
        replicas: 1
        rayStartParams: {num-cpus: "1"}
        template: *node
