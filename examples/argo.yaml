# An Argo Workflows step that runs a gang and waits for it. Needs Argo Workflows 3.4 or later;
# submit it with `kubectl create -f`. The failure condition names every ending but success, so
# that a Job which is aborted or terminated does not leave the step waiting.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gang-step
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gang-step
rules:
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gang-step
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gang-step}
subjects:
  - {kind: ServiceAccount, name: gang-step}
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: gang-step-
spec:
  serviceAccountName: gang-step
  entrypoint: gang
  templates:
    - name: gang
      resource:
        action: create
        setOwnerReference: true
        successCondition: status.state.phase == Completed
        failureCondition: status.state.phase in (Failed, Aborted, Terminated)
        manifest: |
          apiVersion: batch.volcano.sh/v1alpha1
          kind: Job
          metadata:
            generateName: argo-gang-
          spec:
            tasks:
              - name: member
                replicas: 2
                template:
                  spec:
                    restartPolicy: Never
                    containers:
                      - name: member
                        image: busybox:1.37
                        resources:
                          requests: {cpu: 100m, memory: 32Mi}
                        command: [hostname]
