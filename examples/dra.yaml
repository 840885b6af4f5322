# A gang of two pods, each with two GPUs of at least 40 GiB, by dynamic resource allocation.
# In a sandbox, first run: pyroclast sandbox add-node --device-plugin dra --gpus H100:4
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-large-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 2
            selectors:
              - cel:
                  expression: device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("40Gi")) >= 0
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: claims
spec:
  minAvailable: 2
  tasks:
    - name: worker
      replicas: 2
      template:
        metadata:
          annotations:
            sandbox.pyroclast.io/run-for: 1m  # only simulated nodes read this
        spec:
          restartPolicy: Never
          resourceClaims:
            - name: gpus
              resourceClaimTemplateName: two-large-gpus
          containers:
            - name: worker
              image: ubuntu:24.04
              command: [sh, -c, 'nvidia-smi -L; sleep 60']
              resources:
                requests: {cpu: 100m, memory: 64Mi}
                claims:
                  - name: gpus
