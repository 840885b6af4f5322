# A queue that may hold two CPUs, and a Job of three one-CPU pods that may start one at a time.
# Two run, and the third waits until one of them ends.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: research
spec:
  weight: 2
  capability: {cpu: 2, memory: 4Gi}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: sweep
spec:
  queue: research
  minAvailable: 1
  tasks:
    - name: trial
      replicas: 3
      minAvailable: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: trial
              image: busybox:1.37
              resources:
                requests: {cpu: 1, memory: 32Mi}
              command: [sleep, "20"]
