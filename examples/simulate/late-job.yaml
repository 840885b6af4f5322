# An ordinary Job, submitted 90 minutes into the simulation. It runs for its runningEstimate.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: nightly
  annotations:
    pyroclast.io/submit-after: 90m
spec:
  queue: research
  runningEstimate: 30m
  tasks:
    - name: worker
      replicas: 8
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: train
              image: busybox:1.36.1
              command: [sleep, "1800"]
              resources:
                limits:
                  cpu: 4
                  volcano.sh/vgpu-number: 1
                  volcano.sh/vgpu-memory: 16384
