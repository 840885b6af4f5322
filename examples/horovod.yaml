# horovodrun reaches its workers over SSH. The svc plugin lists them in /etc/volcano/worker.host,
# and the ssh plugin gives every pod the same key. The workers take one training step: they pull a
# weight towards 1 and 2, so both end with 1.5.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: horovod-step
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
                  horovodrun --start-timeout 300 -np "$VC_WORKER_NUM" -H "${slots%,}" python -c '
                  import torch, horovod.torch as hvd

                  hvd.init()
                  weight = torch.zeros(1, requires_grad=True)
                  sgd = hvd.DistributedOptimizer(torch.optim.SGD([weight], lr=0.5))
                  ((weight - (hvd.rank() + 1)) ** 2).backward()
                  sgd.step()
                  print(f"rank {hvd.rank()} weight: {weight.item()}")'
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
