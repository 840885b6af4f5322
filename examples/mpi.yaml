# mpirun starts one process on each worker. The mpi plugin lists the workers in MPI_HOST and
# brings the ssh plugin's keys. Workers serve SSH for ever, so the master's end completes the Job.
# A real image would have the packages installed already.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: mpi-hosts
spec:
  plugins:
    mpi: []
  policies:
    - events: [PodFailed, PodEvicted]
      action: RestartJob
  tasks:
    - name: master
      replicas: 1
      policies:
        - event: TaskCompleted
          action: CompleteJob
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: mpirun
              image: debian:12-slim
              resources:
                requests: {cpu: 250m, memory: 512Mi}
              command:
                - bash
                - -ec
                - |
                  if ! command -v mpirun > /dev/null; then
                    apt-get update -qq
                    apt-get install -qqy --no-install-recommends openmpi-bin openssh-client
                  fi
                  for host in ${MPI_HOST//,/ }; do
                    until ssh "$host" true; do sleep 2; done
                  done
                  mpirun --allow-run-as-root --host "$MPI_HOST" -n "$VC_WORKER_NUM" hostname
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: sshd
              image: debian:12-slim
              resources:
                requests: {cpu: 500m, memory: 512Mi}
              command:
                - bash
                - -ec
                - |
                  if ! command -v mpirun > /dev/null; then
                    apt-get update -qq
                    apt-get install -qqy --no-install-recommends openmpi-bin openssh-server
                  fi
                  mkdir -p /run/sshd
                  exec /usr/sbin/sshd -De
