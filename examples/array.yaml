# Twelve independent trials, at most four at once. Watch with `pyroclast job list`.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: seeds
  annotations:
    pyroclast.io/array: "0-11%4"
spec:
  tasks:
    - name: main
      replicas: 1
      template:
        metadata:
          annotations:
            sandbox.pyroclast.io/run-for: 5s  # only simulated nodes read this
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox:1.36.1
              command: [sh, -c, 'echo "Training with seed $PYROCLAST_ARRAY_INDEX"; sleep 5']
              resources:
                requests: {cpu: 100m, memory: 32Mi}
