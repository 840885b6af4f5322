# Serving has twice the share of research, which may hold at most 192 GiB of card memory.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: serving
spec:
  weight: 2
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: research
spec:
  weight: 1
  capability:
    volcano.sh/vgpu-memory: 196608
