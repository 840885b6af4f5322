# Two pods that start together, say hello and end. Watch with `kubectl get podgroups -w`.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: hello
spec:
  minAvailable: 2
  tasks:
    - name: greeter
      replicas: 2
      template:
        metadata:
          annotations:
            sandbox.pyroclast.io/run-for: 5s  # only simulated nodes read this
        spec:
          restartPolicy: Never
          containers:
            - name: greeter
              image: busybox:1.36.1
              command: [sh, -c, 'echo "Hello from $HOSTNAME"; sleep 5']
              resources:
                requests: {cpu: 100m, memory: 32Mi}
