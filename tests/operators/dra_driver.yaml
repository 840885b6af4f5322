# kubernetes-sigs/dra-example-driver's kubelet plugin on the real node, with four mock GPUs.
apiVersion: v1
kind: ServiceAccount
metadata: {name: dra-driver, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: dra-driver}
rules:
  - {apiGroups: ["", resource.k8s.io], resources: [nodes, resourceclaims], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: dra-driver}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: dra-driver}
subjects: [{kind: ServiceAccount, name: dra-driver, namespace: kube-system}]
---
apiVersion: v1
kind: Pod
metadata: {name: dra-driver, namespace: kube-system}
spec:
  nodeName: real-node
  serviceAccountName: dra-driver
  containers:
    - name: driver
      image: dra-driver:1
      command: [/driver, --node-name=real-node, --num-devices=4, --cdi-root=/cdi]
      volumeMounts:
        - {name: kubelet, mountPath: /var/lib/kubelet}
        - {name: cdi, mountPath: /cdi}
  volumes:
    - {name: kubelet, hostPath: {path: /var/lib/kubelet}}
    - {name: cdi, hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec:
  selectors: [{cel: {expression: device.driver == "gpu.example.com"}}]
  config:
    - opaque:
        driver: gpu.example.com
        parameters:
          apiVersion: gpu.resource.example.com/v1alpha1
          kind: GpuConfig
          sharing: {strategy: TimeSlicing, timeSlicingConfig: {interval: Short}}
