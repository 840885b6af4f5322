# msrun joins two MindSpore processes into one group. The svc plugin names the pods in
# VC_NODE_HOSTS, and the env plugin numbers them in VC_TASK_INDEX. They take one training step:
# they pull a weight towards 1 and 2, so both end with 1.5.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: mindspore-step
spec:
  plugins:
    env: []
    svc: []
  policies:
    - events: [PodFailed, PodEvicted]
      action: RestartJob
  tasks:
    - name: node
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: mindspore
              image: python:3.11-bookworm
              resources:
                requests: {cpu: 500m, memory: 2Gi}
              command:
                - bash
                - -ec
                - |
                  pip install -q mindspore==2.10.0 'numpy<2'
                  cat > /tmp/train.py <<'END'
                  import mindspore as ms
                  from mindspore.communication import get_group_size, get_rank, init

                  ms.set_device("CPU")
                  init()
                  weight, target = ms.Tensor([0.0]), get_rank() + 1
                  gradient = ms.grad(lambda weight: (weight - target) ** 2)(weight)
                  weight -= 0.5 * ms.ops.AllReduce()(gradient) / get_group_size()
                  print("weight:", weight.item())
                  END
                  until first=$(getent hosts "${VC_NODE_HOSTS%%,*}"); do sleep 2; done
                  msrun --master_addr "${first%% *}" --worker_num "$VC_NODE_NUM" \
                    --local_worker_num 1 --node_rank "$VC_TASK_INDEX" \
                    --join True --log_dir /tmp/logs /tmp/train.py
                  cat /tmp/logs/worker_*.log
