# Three PyTorch processes add up their ranks. The pytorch plugin sets MASTER_ADDR, MASTER_PORT,
# WORLD_SIZE and RANK, which is all that init_process_group reads.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: pytorch-sum
spec:
  plugins:
    pytorch: []
  policies:
    - events: [PodFailed, PodEvicted]
      action: RestartJob
  tasks:
    - name: master
      replicas: 1
      template: &process
        spec:
          restartPolicy: Never
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
              resources:
                requests: {cpu: 500m, memory: 1Gi}
              command:
                - python
                - -c
                - |
                  import torch
                  import torch.distributed as dist

                  dist.init_process_group("gloo")
                  total = torch.tensor(dist.get_rank())
                  dist.all_reduce(total)
                  print(f"rank {dist.get_rank()}: the ranks add up to {total.item()}")
                  dist.destroy_process_group()
    - name: worker
      replicas: 2
      template: *process
