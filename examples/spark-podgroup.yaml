# Not for kubectl: the template from which spark-submit makes a PodGroup.
# See docs/researchers/operators.md.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
spec:
  queue: default
  # The driver creates the executors, so it must be able to start alone.
  minMember: 1
  # The driver and two executors, each with 500m and 1 GiB, memory overhead included.
  minResources: {cpu: 1500m, memory: 3Gi}
