# Spark computes pi with two executors, in a queue with room for one such application. It needs the
# Spark Operator, and a service account that may create pods: docs/researchers/operators.md.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: spark
spec:
  capability: {cpu: 2}
---
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: pi
spec:
  batchScheduler: volcano
  batchSchedulerOptions:
    queue: spark
    # The driver and both executors, memory overhead included.
    resources: {cpu: 1500m, memory: 3Gi}
  image: apache/spark:4.3.0
  sparkVersion: 4.3.0
  type: Python
  mode: cluster
  mainApplicationFile: local:///opt/spark/examples/src/main/python/pi.py
  driver: {coreRequest: 500m, memory: 640m, serviceAccount: spark-operator-spark}
  executor: {coreRequest: 500m, memory: 640m, instances: 2}
