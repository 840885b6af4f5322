# Two PyTorch processes count themselves, in a queue with room for one such job. It needs Kubeflow's
# training operator: docs/researchers/operators.md.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: training
spec:
  capability: {cpu: 1500m}
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: count
spec:
  runPolicy:
    schedulingPolicy: {queue: training}
  pytorchReplicaSpecs:
    Master: &process
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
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
                  count = torch.tensor(1)
                  dist.all_reduce(count)
                  print(f"{count.item()} processes took part")
                  dist.destroy_process_group()
    Worker: *process
