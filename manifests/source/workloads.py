"""The three processes, the one that completes their installation, and their Services."""

from dataclasses import dataclass

from certs.secret import SECRET, SERVICE
from manifests import FOLDER
from manifests.source.common import (
    ADMISSION,
    ADMISSION_INIT,
    CONTROLLERS,
    PART_OF,
    RESTRICTED_CONTAINER,
    RESTRICTED_POD,
    SCHEDULER,
    system_object,
)
from pyroclast import __version__
from pyroclast.api import names
from pyroclast.api.meta import Json

IMAGE = f"pyroclast:{__version__}"
SCHEDULER_CONFIG_MAP = "volcano-scheduler-configmap"
SCHEDULER_CONFIG_KEY = "volcano-scheduler.conf"
EARLIER_RENEWAL = f"{ADMISSION}-renew"
"""The CronJob with which earlier installers renewed the certificate."""

_HEALTH_PORT = 11251
_TLS_FOLDER = "/admission.local.config/certificates"
_CONFIG_FOLDER = "/volcano.scheduler"
# Spelt out, so that the chart can move the installation to another namespace.
_LEASE = f"--leader-elect-resource-namespace={names.SYSTEM_NAMESPACE}"


@dataclass(frozen=True)
class Component:
    """`app` and `container` are Volcano's, so that its Deployments can be updated in place."""

    name: str
    app: str
    container: str
    arguments: str
    cpu: str
    memory: str
    memory_limit: str
    port: int = 0
    mount_path: str = ""
    volume: Json | None = None


_ADMISSION = Component(
    ADMISSION,
    app="volcano-admission",
    container="admission",
    arguments="admission --listen-address=0.0.0.0 --port=8443"
    f" --webhook-namespace={names.SYSTEM_NAMESPACE}"
    f" --tls-cert-file={_TLS_FOLDER}/tls.crt --tls-private-key-file={_TLS_FOLDER}/tls.key",
    cpu="100m",
    memory="256Mi",
    memory_limit="1Gi",
    port=8443,
    mount_path=_TLS_FOLDER,
    volume={"name": "admission-certs", "secret": {"secretName": SECRET}},
)
_CONTROLLERS = Component(
    CONTROLLERS,
    app="volcano-controller",
    container="volcano-controllers",
    arguments=f"controllers --healthz-address=:{_HEALTH_PORT} --listen-address=:8081 {_LEASE}",
    cpu="250m",
    memory="512Mi",
    memory_limit="8Gi",
    port=8081,
)
SCHEDULER_PROCESS = Component(
    SCHEDULER,
    app="volcano-scheduler",
    container="volcano-scheduler",
    arguments=f"scheduler --healthz-address=:{_HEALTH_PORT} --listen-address=:8080 {_LEASE}"
    f" --scheduler-conf={_CONFIG_FOLDER}/{SCHEDULER_CONFIG_KEY}",
    cpu="500m",
    memory="512Mi",
    memory_limit="8Gi",
    port=8080,
    mount_path=_CONFIG_FOLDER,
    volume={"name": "scheduler-config", "configMap": {"name": SCHEDULER_CONFIG_MAP}},
)
_INIT = Component(
    ADMISSION_INIT,
    app="volcano-admission-init",
    container="main",
    arguments=f"admission-init --namespace={names.SYSTEM_NAMESPACE} --secret-name={SECRET}",
    cpu="10m",
    memory="128Mi",
    memory_limit="1Gi",
)


def objects() -> list[Json]:
    return [
        _service(SERVICE, _ADMISSION, "https", 443),
        metrics_service(_CONTROLLERS),
        metrics_service(SCHEDULER_PROCESS),
        *map(deployment, (_INIT, _ADMISSION, _CONTROLLERS, SCHEDULER_PROCESS)),
    ]


def configuration() -> Json:
    data = {SCHEDULER_CONFIG_KEY: (FOLDER.parent / "scheduler" / "default.conf").read_text()}
    return system_object("v1", "ConfigMap", SCHEDULER_CONFIG_MAP, data=data)


def _service(name: str, component: Component, port_name: str, port: int) -> Json:
    ports = [{"name": port_name, "port": port, "protocol": "TCP", "targetPort": component.port}]
    service = system_object(
        "v1", "Service", name, spec={"selector": {"app": component.app}, "ports": ports}
    )
    service["metadata"]["labels"]["app"] = component.app
    return service


def metrics_service(component: Component) -> Json:
    service = _service(f"{component.name}-service", component, "metrics", component.port)
    service["metadata"]["annotations"] = {
        "prometheus.io/scrape": "true",
        "prometheus.io/path": "/metrics",
        "prometheus.io/port": str(component.port),
    }
    return service


def deployment(component: Component) -> Json:
    template = _template(component, _serving(component) if component.port else {})
    template["spec"]["priorityClassName"] = "system-cluster-critical"
    spec = {
        "replicas": 1,
        "selector": {"matchLabels": {"app": component.app}},
        "template": template,
    }
    made = system_object("apps/v1", "Deployment", component.name, spec=spec)
    made["metadata"]["labels"]["app"] = component.app
    return made


def _serving(component: Component) -> Json:
    secure = {"port": component.port, "scheme": "HTTPS"}
    probed = secure if component is _ADMISSION else {"port": _HEALTH_PORT}
    alive = {"httpGet": {"path": "/healthz", **probed}, "timeoutSeconds": 5}
    ready = {"httpGet": {"path": "/readyz", **probed}, "timeoutSeconds": 5}
    serving: Json = {
        "ports": [{"containerPort": component.port, "protocol": "TCP"}],
        "startupProbe": alive | {"periodSeconds": 1, "failureThreshold": 120},
        "livenessProbe": alive | {"periodSeconds": 10, "failureThreshold": 6},
        "readinessProbe": ready | {"periodSeconds": 2, "failureThreshold": 5},
    }
    if component is _ADMISSION:
        # Requests keep coming until every kube-proxy has heard that the pod is going.
        serving["lifecycle"] = {"preStop": {"exec": {"command": ["sleep", "5"]}}}
    return serving


def _template(component: Component, serving: Json) -> Json:
    """A pod that meets the restricted Pod Security Standard.

    Memory grows with the cluster, and too low a limit would end in a crash loop. So the limits are
    about four times what `python -m benchmarks scale` predicts for Kubernetes' largest cluster.
    """
    volumes: list[Json] = [{"name": "tmp", "emptyDir": {"medium": "Memory"}}]
    mounts: list[Json] = [{"name": "tmp", "mountPath": "/tmp"}]
    if component.volume:
        volumes.append(component.volume)
        name = component.volume["name"]
        mounts.append({"name": name, "mountPath": component.mount_path, "readOnly": True})
    container = {
        "name": component.container,
        "image": IMAGE,
        "imagePullPolicy": "IfNotPresent",
        "command": ["pyroclast"],
        "args": component.arguments.split(),
        "resources": {
            "requests": {"cpu": component.cpu, "memory": component.memory},
            "limits": {"memory": component.memory_limit},
        },
        "securityContext": RESTRICTED_CONTAINER,
        "volumeMounts": mounts,
        **serving,
    }
    spec = {
        "serviceAccountName": component.name,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": RESTRICTED_POD,
        "containers": [container],
        "volumes": volumes,
    }
    return {"metadata": {"labels": {"app": component.app, **PART_OF}}, "spec": spec}
