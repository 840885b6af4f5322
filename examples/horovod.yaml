# horovodrun reaches its workers over SSH. The svc plugin lists them in /etc/volcano/worker.host,
# and the ssh plugin gives every pod the same key.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: horovod-mean
spec:
  plugins:
    svc: []
    ssh: []
  policies:
    - events: [PodFailed, PodEvicted]
      action: RestartJob
  tasks:
    - name: launcher
      replicas: 1
      policies:
        - event: TaskCompleted
          action: CompleteJob
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: horovodrun
              image: horovod/horovod:0.28.1
              resources:
                requests: {cpu: 250m, memory: 1Gi}
              command:
                - bash
                - -ec
                - |
                  slots=
                  for host in $(cat /etc/volcano/worker.host); do
                    until ssh "$host" true; do sleep 2; done
                    slots+="$host:1,"
                  done
                  horovodrun -np "$VC_WORKER_NUM" -H "${slots%,}" python -c '
                  import torch, horovod.torch as hvd
                  hvd.init()
                  print("mean rank:", hvd.allreduce(torch.tensor(float(hvd.rank()))).item())'
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: sshd
              image: horovod/horovod:0.28.1
              resources:
                requests: {cpu: 500m, memory: 1Gi}
              command: [bash, -ec, "mkdir -p /run/sshd; exec /usr/sbin/sshd -De"]
