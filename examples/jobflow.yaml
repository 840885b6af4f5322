# Two steps in order. Each runs the JobTemplate of its name, as the Job <flow>-<step>.
# The patch widens one step without changing its template.
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata:
  name: prepare
spec:
  tasks:
    - name: main
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox:1.37
              resources:
                requests: {cpu: 100m, memory: 32Mi}
              command: [echo, preparing]
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata:
  name: train
spec:
  tasks:
    - name: main
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox:1.37
              resources:
                requests: {cpu: 100m, memory: 32Mi}
              command: [echo, training]
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobFlow
metadata:
  name: pipeline
spec:
  jobRetainPolicy: retain
  flows:
    - name: prepare
    - name: train
      dependsOn:
        targets: [prepare]
      patch:
        jobSpec:
          tasks:
            - {name: main, replicas: 3}
