# msrun joins two MindSpore processes into one group. The svc plugin names the pods in
# VC_NODE_HOSTS, and the env plugin numbers them in VC_TASK_INDEX.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: mindspore-group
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
              image: python:3.9
              resources:
                requests: {cpu: 500m, memory: 2Gi}
              command:
                - bash
                - -ec
                - |
                  pip install -q mindspore==2.4.1
                  cat > /tmp/train.py <<'END'
                  import mindspore
                  from mindspore.communication import get_group_size, get_rank, init

                  mindspore.set_context(device_target="CPU")
                  init()
                  print("rank", get_rank(), "of", get_group_size())
                  END
                  until first=$(getent hosts "${VC_NODE_HOSTS%%,*}"); do sleep 2; done
                  msrun --master_addr "${first%% *}" --worker_num "$VC_NODE_NUM" \
                    --local_worker_num 1 --node_rank "$VC_TASK_INDEX" \
                    --join True --log_dir /tmp/logs /tmp/train.py
                  cat /tmp/logs/worker_*.log
