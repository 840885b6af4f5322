# Two PaddlePaddle trainers meet at the first one's address. The svc plugin names the pods in
# VC_TRAINER_HOSTS, and the env plugin numbers them in VC_TASK_INDEX.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: paddle-sum
spec:
  plugins:
    env: []
    svc: []
  policies:
    - events: [PodFailed, PodEvicted]
      action: RestartJob
  tasks:
    - name: trainer
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: paddle
              image: paddlepaddle/paddle:2.6.2
              resources:
                requests: {cpu: 500m, memory: 1Gi}
              env:
                - {name: PADDLE_DISTRI_BACKEND, value: gloo}
              command:
                - bash
                - -ec
                - |
                  cat > /tmp/train.py <<'END'
                  import paddle
                  import paddle.distributed as dist

                  dist.init_parallel_env()
                  total = paddle.to_tensor([float(dist.get_rank())])
                  dist.all_reduce(total)
                  print("the ranks add up to", total.item())
                  END
                  until first=$(getent hosts "${VC_TRAINER_HOSTS%%,*}"); do sleep 2; done
                  python -m paddle.distributed.launch --master "${first%% *}:8090" \
                    --nnodes "$VC_TRAINER_NUM" --rank "$VC_TASK_INDEX" /tmp/train.py
