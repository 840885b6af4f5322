# MXNet's scheduler, a parameter server and two workers. A pod's address is always
# <job>-<task>-<index>.<job>, so the scheduler's can be written here. The workers take one training
# step: they pull a weight towards 1 and 2, so both end with 1.5.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: mxnet-step
spec:
  plugins:
    svc: []
  policies:
    - events: [PodFailed, PodEvicted]
      action: RestartJob
  tasks:
    - name: scheduler
      replicas: 1
      template: &role
        spec:
          restartPolicy: Never
          containers:
            - name: mxnet
              image: python:3.11
              resources:
                requests: {cpu: 250m, memory: 1Gi}
              env:
                - {name: DMLC_PS_ROOT_URI, value: mxnet-step-scheduler-0.mxnet-step}
                - {name: DMLC_PS_ROOT_PORT, value: "9091"}
                - name: DMLC_ROLE
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['volcano.sh/task-spec']
              command:
                - bash
                - -ec
                - |
                  pip install -q mxnet==1.9.1 'numpy<1.24'
                  until root=$(getent hosts "$DMLC_PS_ROOT_URI"); do sleep 2; done
                  DMLC_PS_ROOT_URI=${root%% *}  # the scheduler cannot listen on a name
                  export DMLC_NUM_SERVER=$VC_SERVER_NUM DMLC_NUM_WORKER=$VC_WORKER_NUM
                  python -c '
                  import mxnet as mx  # The scheduler and the server do all their work in this line.

                  store, weight = mx.kv.create("dist_sync"), mx.nd.zeros(1)
                  store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5 / store.num_workers))
                  store.init(0, weight)
                  weight.attach_grad()
                  with mx.autograd.record():
                      loss = (weight - (store.rank + 1)) ** 2
                  loss.backward()
                  store.push(0, weight.grad)
                  store.pull(0, out=weight)
                  print("weight:", weight.asscalar())'
    - name: server
      replicas: 1
      template: *role
    - name: worker
      replicas: 2
      template: *role
