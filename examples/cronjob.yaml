# A gang of two every night at 03:30, Lisbon time, unless last night's is still running.
apiVersion: batch.volcano.sh/v1alpha1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "30 3 * * *"
  timeZone: Europe/Lisbon
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      plugins:
        env: []
      tasks:
        - name: shard
          replicas: 2
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: report
                  image: busybox:1.37
                  resources:
                    requests: {cpu: 100m, memory: 32Mi}
                  command: [sh, -c, 'echo "shard $VC_TASK_INDEX reporting on $(date)"']
