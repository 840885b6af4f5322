# A gang of three inference workers, each on a slice of a card. Each prints the GPU as it sees it.
# A real cluster needs volcano-vgpu-device-plugin on its GPU nodes.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: vgpu-inference
spec:
  minAvailable: 3
  policies:
    - event: PodFailed
      action: RestartJob
  tasks:
    - name: worker
      replicas: 3
      template:
        metadata:
          annotations:
            sandbox.pyroclast.io/run-for: 5s  # only simulated nodes read this
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: nvidia/cuda:12.4.1-base-ubuntu22.04
              command: [sh, -c, 'nvidia-smi && sleep 5']
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits:
                  volcano.sh/vgpu-number: 1     # cards
                  volcano.sh/vgpu-memory: 4096  # MiB of each
                  volcano.sh/vgpu-cores: 25     # percent of each
