# The optional dashboard. Apply it after install.yaml, then:
#   kubectl -n volcano-system port-forward service/pyroclast-dashboard 8780:80
# Viewers sign in with their own tokens, so put TLS in front of it before you expose it further.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pyroclast-dashboard
  namespace: volcano-system
  labels: {app.kubernetes.io/part-of: pyroclast}
---
# Only for the copy of the cluster that viewers share. It writes nothing, reads no log or Secret,
# and impersonates nobody: all of that goes out with the viewer's token.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pyroclast-dashboard
  labels: {app.kubernetes.io/part-of: pyroclast}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pyroclast-dashboard
  labels: {app.kubernetes.io/part-of: pyroclast}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pyroclast-dashboard}
subjects:
  - {kind: ServiceAccount, name: pyroclast-dashboard, namespace: volcano-system}
---
# Bound to nobody. Bind it cluster-wide to those who should see the whole cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pyroclast-dashboard-viewer
  labels: {app.kubernetes.io/part-of: pyroclast}
rules:
  - {apiGroups: [""], resources: [events, nodes, pods], verbs: [list]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [get, list]}
  - apiGroups: [resource.k8s.io]
    resources: [devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list]
  - {apiGroups: [""], resources: [configmaps], resourceNames: [volcano-scheduler-state], verbs: [get]}
---
apiVersion: v1
kind: Service
metadata:
  name: pyroclast-dashboard
  namespace: volcano-system
  labels: {app: pyroclast-dashboard, app.kubernetes.io/part-of: pyroclast}
spec:
  selector: {app: pyroclast-dashboard}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pyroclast-dashboard
  namespace: volcano-system
  labels: {app: pyroclast-dashboard, app.kubernetes.io/part-of: pyroclast}
spec:
  replicas: 1
  selector:
    matchLabels: {app: pyroclast-dashboard}
  template:
    metadata:
      labels: {app: pyroclast-dashboard, app.kubernetes.io/part-of: pyroclast}
    spec:
      serviceAccountName: pyroclast-dashboard
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dashboard
          image: pyroclast:0.1.0
          imagePullPolicy: IfNotPresent
          command: [pyroclast]
          args: [dashboard, --sign-in, --listen-address=0.0.0.0, --port=8780]
          ports:
            - {name: http, containerPort: 8780}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 30
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory}}
