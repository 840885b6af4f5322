"""The colocation agent's DaemonSet, its rights, and the policy that keeps it to its own Node."""

import json

from manifests.source import policies, rbac
from manifests.source.common import PART_OF, READ, RESTRICTED_CONTAINER, rule, system_object
from manifests.source.workloads import IMAGE
from pyroclast.api import agent, names
from pyroclast.api.meta import Json

POLICY = f"{agent.NAME}-own-node"

_CLUSTER_RULES = [
    rule("", "nodes", f"{READ} patch"),
    rule("", "nodes/status", "patch"),
    rule("", "pods", "list watch"),
    rule("", "pods/eviction", "create"),
    rule("", "events", "create patch"),
]
_NAMESPACE_RULES = [
    rule("", "configmaps", READ, only=[agent.CONFIG_MAP]),
    rule("", "configmaps", "create"),
]


def objects() -> list[Json]:
    return [*rights(), daemon_set()]


def rights() -> list[Json]:
    return rbac.account(agent.NAME, _CLUSTER_RULES, _NAMESPACE_RULES)


def policy() -> list[Json]:
    """RBAC cannot name a pod's own Node, but from Kubernetes 1.30 the pod's token does."""
    account = f"system:serviceaccount:{names.SYSTEM_NAMESPACE}:{agent.NAME}"
    own = "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])"
    annotations = json.dumps([agent.FEATURES, agent.APPLIED_CONFIG])
    same = [
        *(_same(f"metadata.?{field}") for field in ("labels", "ownerReferences", "finalizers")),
        *(_same(f"spec.?{field}") for field in ("unschedulable", "providerID", "podCIDRs")),
        *(_same(f"status.?{field}") for field in ("conditions", "addresses", "daemonEndpoints")),
        _same(f"spec.?taints.orValue([]).filter(t, t.key != '{agent.EVICTING}')"),
        f"object.spec.?taints.orValue([]).all(t, t.key != '{agent.EVICTING}'"
        " || t.effect == 'NoSchedule' || t in oldObject.spec.?taints.orValue([]))",
        *(
            f"{one}.metadata.?annotations.orValue({{}}).all(k, k in {annotations}"
            f" || {_same('metadata.?annotations[?k]')})"
            for one in ("object", "oldObject")
        ),
    ]
    on_nodes = {
        f"request.name in {own}": "the agent may change only the Node that it runs on",
        " && ".join(same): "the agent may change only its taint, annotations and resources",
    }
    checks = {f"request.kind.kind != 'Node' || ({test})": said for test, said in on_nodes.items()}
    checks[f"request.kind.kind != 'ConfigMap' || request.name == '{agent.CONFIG_MAP}'"] = (
        "the agent may create only its own ConfigMap"
    )
    rules = [
        policies.resource_rule(["UPDATE"], ["nodes", "nodes/status"]),
        policies.resource_rule(["CREATE"], ["configmaps"]),
    ]
    spec = {
        "matchConstraints": {"resourceRules": rules},
        "matchConditions": [
            {"name": "agent", "expression": f"request.userInfo.username == '{account}'"}
        ],
        "validations": [
            {"expression": test, "message": said, "reason": "Forbidden"}
            for test, said in checks.items()
        ],
    }
    return policies.bound(POLICY, spec)


def _same(path: str) -> str:
    return f"object.{path} == oldObject.{path}"


def daemon_set() -> Json:
    """Its name is Volcano's, so that a node never runs both agents."""
    labels = {"name": agent.NAME}
    scraped = {"prometheus.io/scrape": "true", "prometheus.io/port": str(agent.PORT)}
    cgroups = {"path": "/sys/fs/cgroup", "type": "Directory"}
    # Only this file: the rest of kubelet's folder holds every pod's secrets.
    cpu_manager = {"path": agent.CPU_MANAGER_STATE, "type": "File"}
    pod = {
        "serviceAccountName": agent.NAME,
        "priorityClassName": "system-node-critical",
        "hostNetwork": True,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"key": agent.EVICTING, "operator": "Exists", "effect": "NoSchedule"}],
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [_container()],
        "volumes": [
            {"name": "cgroups", "hostPath": cgroups},
            {"name": "cpu-manager", "hostPath": cpu_manager},
        ],
    }
    spec = {
        "selector": {"matchLabels": labels},
        "updateStrategy": {"rollingUpdate": {"maxUnavailable": "10%"}},
        "template": {"metadata": {"labels": labels | PART_OF, "annotations": scraped}, "spec": pod},
    }
    return system_object("apps/v1", "DaemonSet", agent.NAME, spec=spec)


def _container() -> Json:
    """Root owns the files of control groups, and shaping needs `NET_ADMIN`."""
    fields = {
        "KUBE_NODE_NAME": "spec.nodeName",
        "KUBE_POD_NAME": "metadata.name",
        "KUBE_POD_NAMESPACE": "metadata.namespace",
        "HOST_IP": "status.hostIP",
    }
    capabilities = {"drop": ["ALL"], "add": ["NET_ADMIN"]}
    alive = {"httpGet": {"path": "/healthz", "port": agent.PORT}, "timeoutSeconds": 5}
    return {
        "name": agent.NAME,
        "image": IMAGE,
        "imagePullPolicy": "IfNotPresent",
        "command": ["pyroclast"],
        "args": ["agent", "--healthz-address=$(HOST_IP)"],
        "env": [
            {"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}}
            for name, path in fields.items()
        ],
        "ports": [{"name": "metrics", "containerPort": agent.PORT, "protocol": "TCP"}],
        "resources": {"requests": {"cpu": "50m", "memory": "80Mi"}},
        "securityContext": RESTRICTED_CONTAINER
        | {"runAsUser": 0, "runAsNonRoot": False, "capabilities": capabilities},
        "volumeMounts": [
            {"name": "cgroups", "mountPath": f"{agent.SYS_FS}/cgroup"},
            {"name": "cpu-manager", "mountPath": agent.CPU_MANAGER_STATE, "readOnly": True},
        ],
        "startupProbe": alive | {"periodSeconds": 1, "failureThreshold": 120},
        "livenessProbe": alive | {"periodSeconds": 10, "failureThreshold": 6},
    }
