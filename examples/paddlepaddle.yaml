# Two PaddlePaddle trainers meet at the first one's address. The svc plugin names the pods in
# VC_TRAINER_HOSTS, and the env plugin numbers them in VC_TASK_INDEX. They take one training step:
# they pull a weight towards 1 and 2, so both end with 1.5.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: paddle-step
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
                  zero = paddle.nn.initializer.Constant(0)
                  layer = paddle.nn.Linear(1, 1, weight_attr=zero, bias_attr=False)
                  model = paddle.DataParallel(layer)
                  sgd = paddle.optimizer.SGD(0.5, parameters=model.parameters())
                  ((model(paddle.ones([1, 1])) - (dist.get_rank() + 1)) ** 2).sum().backward()
                  sgd.step()
                  print("weight:", layer.weight.item())
                  END
                  until first=$(getent hosts "${VC_TRAINER_HOSTS%%,*}"); do sleep 2; done
                  python -m paddle.distributed.launch --master "${first%% *}:8090" \
                    --nnodes "$VC_TRAINER_NUM" --rank "$VC_TASK_INDEX" /tmp/train.py
