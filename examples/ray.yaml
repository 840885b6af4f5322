# A Ray cluster that lasts as long as its driver. The ray plugin writes the commands of the head
# and the workers, and puts the Service ray-squares-head-svc in front of the head.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: ray-squares
spec:
  plugins:
    ray: []
  tasks:
    - name: head
      replicas: 1
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: head
              image: rayproject/ray:2.52.0
              resources:
                limits: {cpu: 1, memory: 4Gi}
              # The ports open too early: a driver fails until the head's raylet runs.
              readinessProbe:
                httpGet: {port: 52365, path: /api/local_raylet_healthz}
                timeoutSeconds: 5
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: worker
              image: rayproject/ray:2.52.0
              resources:
                limits: {cpu: 1, memory: 2Gi}
    - name: driver
      replicas: 1
      dependsOn:
        name: [head, worker]
      policies:
        - event: TaskCompleted
          action: CompleteJob
        - event: PodFailed
          action: RestartJob
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: driver
              image: rayproject/ray:2.52.0
              resources:
                requests: {cpu: 250m, memory: 512Mi}
              command: [ray, job, submit, --address, "http://ray-squares-head-svc:8265", --]
              args:
                - python
                - -c
                - |
                  import ray

                  square = ray.remote(lambda number: number * number)
                  print(ray.get([square.remote(number) for number in range(8)]))
