"""`monitoring.yaml`, and the objects for those who run the Prometheus Operator instead."""

import hashlib
import json
from typing import NamedTuple

import yaml

from certs.secret import SECRET, SERVICE
from manifests.source.common import (
    ADMISSION,
    PART_OF,
    READ,
    RESTRICTED_CONTAINER,
    RESTRICTED_POD,
    cluster_object,
    rule,
    system_object,
)
from manifests.source.monitoring import alerts, grafana, panels
from pyroclast.api import names
from pyroclast.api.meta import Json

NAMESPACE = "volcano-monitoring"

_RBAC = "rbac.authorization.k8s.io"
_OPERATOR = "monitoring.coreos.com/v1"


class Server(NamedTuple):
    name: str
    image: str
    port: int
    health_path: str
    data_folder: str
    files: dict[str, str]
    """By path."""
    arguments: tuple[str, ...] = ()
    init_script: str = ""
    """Runs in the data folder before the server starts."""
    calls_api_server: bool = False


def objects() -> list[Json]:
    return [
        cluster_object("v1", "Namespace", NAMESPACE),
        *_access(),
        _network_policy(),
        *_server(_prometheus()),
        *_server(_grafana()),
    ]


def prometheus_rule() -> Json:
    return system_object(_OPERATOR, "PrometheusRule", "pyroclast", spec={"groups": alerts.groups()})


def service_monitor() -> Json:
    tls = {
        "ca": {"secret": {"name": SECRET, "key": "ca.crt"}},
        "serverName": f"{SERVICE}.{names.SYSTEM_NAMESPACE}.svc",
    }
    spec = {
        "jobLabel": "app",
        "selector": {"matchLabels": PART_OF},
        "endpoints": [{"port": "metrics"}, {"port": "https", "scheme": "https", "tlsConfig": tls}],
    }
    return system_object(_OPERATOR, "ServiceMonitor", "pyroclast", spec=spec)


def _prometheus() -> Server:
    pod = "__meta_kubernetes_pod"
    app = [f"{pod}_label_app"]
    scrape = {
        "job_name": "pyroclast",
        "kubernetes_sd_configs": [
            {"role": "pod", "namespaces": {"names": [names.SYSTEM_NAMESPACE]}}
        ],
        # The webhook's CA is in a Secret of another namespace, and a scrape sends no credentials.
        "tls_config": {"insecure_skip_verify": True},
        "relabel_configs": [
            {
                "action": "keep",
                "source_labels": app,
                "regex": "volcano-(admission|controller|scheduler)|agent-scheduler",
            },
            {"source_labels": app, "target_label": "job"},
            {
                "source_labels": app,
                "regex": ADMISSION,
                "target_label": "__scheme__",
                "replacement": "https",
            },
            {"source_labels": [f"{pod}_name"], "target_label": "pod"},
        ],
    }
    settings = {
        "global": {"scrape_interval": "15s", "evaluation_interval": "15s"},
        "rule_files": ["alerts.yml"],
        "scrape_configs": [scrape],
    }
    files = {
        "/etc/prometheus/prometheus.yml": _yaml(settings),
        "/etc/prometheus/alerts.yml": _yaml({"groups": alerts.groups()}),
    }
    flags = ("--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus")
    image = "prom/prometheus:v3.5.0"
    return Server(
        "prometheus", image, 9090, "/-/ready", "/prometheus", files, flags, calls_api_server=True
    )


def _grafana() -> Server:
    source = {
        "name": "Prometheus",
        "uid": panels.DATA_SOURCE,
        "type": "prometheus",
        "access": "proxy",
        "url": f"http://prometheus.{NAMESPACE}.svc:9090",
    }
    provider = {"name": "pyroclast", "type": "file", "options": {"path": "/etc/grafana/boards"}}
    files = {
        "/etc/grafana/grafana.ini": grafana.SETTINGS,
        "/etc/grafana/provisioning/datasources/sources.yaml": _yaml(
            {"apiVersion": 1, "datasources": [source]}
        ),
        "/etc/grafana/provisioning/dashboards/providers.yaml": _yaml(
            {"apiVersion": 1, "providers": [provider]}
        ),
        "/etc/grafana/boards/pyroclast.json": json.dumps(panels.dashboard(), indent=1) + "\n",
    }
    return Server(
        "grafana",
        "grafana/grafana:12.1.0",
        3000,
        "/api/health",
        grafana.DATA_FOLDER,
        files,
        init_script=grafana.MAKE_PASSWORD,
    )


def _access() -> list[Json]:
    """Prometheus may see the installation's pods, and nothing else."""
    name = "volcano-prometheus"
    account = {"kind": "ServiceAccount", "name": "prometheus", "namespace": NAMESPACE}
    role = {"apiGroup": _RBAC, "kind": "Role", "name": name}
    return [
        system_object(f"{_RBAC}/v1", "Role", name, rules=[rule("", "pods", READ)]),
        system_object(f"{_RBAC}/v1", "RoleBinding", name, roleRef=role, subjects=[account]),
    ]


def _network_policy() -> Json:
    """Prometheus asks for no password. `kubectl port-forward` does not pass through a policy."""
    ours = {"key": "app", "operator": "In", "values": ["grafana", "prometheus"]}
    spec = {
        "podSelector": {"matchExpressions": [ours]},
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [{"podSelector": {}}]}],
    }
    policy = cluster_object("networking.k8s.io/v1", "NetworkPolicy", "same-namespace", spec=spec)
    policy["metadata"]["namespace"] = NAMESPACE
    return policy


def _server(server: Server) -> list[Json]:
    labels = {"app": server.name}
    # A server reads its files at start, so new files need a new pod.
    digest = hashlib.sha256(json.dumps(server.files).encode()).hexdigest()
    metadata = {"labels": labels, "annotations": {"pyroclast.io/files-sha256": digest}}
    deployment = {
        "replicas": 1,
        "selector": {"matchLabels": labels},
        # The old pod, with its old settings, goes even if the new one cannot start.
        "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
        "template": {"metadata": metadata, "spec": _pod(server)},
    }
    ports = [{"port": server.port, "protocol": "TCP"}]
    # The type is spelt out because Volcano's Service of the same name is a NodePort.
    service = {"type": "ClusterIP", "selector": labels, "ports": ports}
    data = {_key(path): text for path, text in server.files.items()}
    made = [
        cluster_object("v1", "ServiceAccount", server.name),
        cluster_object("v1", "ConfigMap", server.name, data=data),
        cluster_object("v1", "Service", server.name, spec=service),
        cluster_object("apps/v1", "Deployment", server.name, spec=deployment),
    ]
    for each in made:
        each["metadata"]["namespace"] = NAMESPACE
    return made


def _pod(server: Server) -> Json:
    mounts = [{"name": "files", "mountPath": path, "subPath": _key(path)} for path in server.files]
    scratch = {"data": server.data_folder, "tmp": "/tmp"}
    container: Json = {
        "name": server.name,
        "image": server.image,
        **({"args": list(server.arguments)} if server.arguments else {}),
        "ports": [{"containerPort": server.port, "protocol": "TCP"}],
        "readinessProbe": {
            "httpGet": {"path": server.health_path, "port": server.port},
            "periodSeconds": 2,
        },
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
        "securityContext": RESTRICTED_CONTAINER,
        "volumeMounts": mounts + [{"name": n, "mountPath": path} for n, path in scratch.items()],
    }
    init = {key: container[key] for key in ("image", "resources", "securityContext")} | {
        "name": "init",
        "command": ["sh", "-c", server.init_script],
        "workingDir": server.data_folder,
        "volumeMounts": [{"name": "data", "mountPath": server.data_folder}],
    }
    files = {"name": "files", "configMap": {"name": server.name}}
    return {
        "serviceAccountName": server.name,
        "automountServiceAccountToken": server.calls_api_server,
        "securityContext": RESTRICTED_POD,
        **({"initContainers": [init]} if server.init_script else {}),
        "containers": [container],
        "volumes": [files, *({"name": name, "emptyDir": {}} for name in scratch)],
    }


def _key(path: str) -> str:
    return path.rpartition("/")[2]


def _yaml(value: Json) -> str:
    return yaml.safe_dump(json.loads(json.dumps(value)), sort_keys=False, width=200)
