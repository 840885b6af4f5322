# A plain Deployment whose three replicas start together or not at all. Recreate suits a gang:
# a rolling update would bring the new pods a few at a time.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shards
  annotations:
    scheduling.volcano.sh/group-min-member: "3"
spec:
  replicas: 3
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: shards}
  template:
    metadata:
      labels: {app: shards}
    spec:
      schedulerName: volcano
      containers:
        - name: server
          image: busybox:1.37
          resources:
            requests: {cpu: 100m, memory: 32Mi}
          command: [httpd, -f, -p, "8080"]
