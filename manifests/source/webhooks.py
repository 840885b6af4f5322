"""The webhook configurations. The init Job fills in each `caBundle`."""

from typing import Any, Literal, NamedTuple

from certs.secret import SERVICE
from manifests.source.common import cluster_object
from pyroclast.api import names
from pyroclast.api.command import COMMANDS
from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.hypernode import HYPER_NODES
from pyroclast.api.job import JOBS
from pyroclast.api.jobflow import JOB_FLOWS, JOB_TEMPLATES
from pyroclast.api.meta import Json, Resource
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES


class Webhook(NamedTuple):
    resource: Resource[Any]
    verb: Literal["mutate", "validate"]
    operations: str


WEBHOOKS = (
    Webhook(JOBS, "mutate", "CREATE UPDATE"),
    Webhook(QUEUES, "mutate", "CREATE UPDATE"),
    Webhook(JOBS, "validate", "CREATE UPDATE"),
    Webhook(QUEUES, "validate", "CREATE UPDATE DELETE"),
    Webhook(POD_GROUPS, "validate", "CREATE"),
    *(
        Webhook(resource, "validate", "CREATE UPDATE")
        for resource in (CRON_JOBS, JOB_TEMPLATES, JOB_FLOWS, HYPER_NODES, COMMANDS)
    ),
)
OPTIONAL = (
    Webhook(POD_GROUPS, "mutate", "CREATE"),
    Webhook(PODS, "mutate", "CREATE"),
    Webhook(PODS, "validate", "CREATE"),
)
"""Only the chart registers these, when asked to."""

_KINDS = {"mutate": "MutatingWebhookConfiguration", "validate": "ValidatingWebhookConfiguration"}
_NAMES = {"/hypernodes/validate": "validatehypernodes", "/jobflows/validate": "validatejob"}
"""Where Volcano's name is irregular. Under another, ours would join it instead of replacing it."""
_OUTSIDE_SYSTEM_NAMESPACES = {
    "key": "kubernetes.io/metadata.name",
    "operator": "NotIn",
    "values": [names.SYSTEM_NAMESPACE, "kube-system"],
}


def configurations() -> list[Json]:
    return [configuration(webhook) for webhook in WEBHOOKS]


def configuration(webhook: Webhook) -> Json:
    """Defaults are spelt out, so that applying the file again finds nothing to change."""
    resource, verb, operations = webhook
    path = f"/{resource.plural}/{verb}"
    service = {"name": SERVICE, "namespace": names.SYSTEM_NAMESPACE, "path": path, "port": 443}
    rule = {
        "apiGroups": [resource.group],
        "apiVersions": [resource.version],
        "resources": [resource.plural],
        "operations": operations.split(),
        "scope": "*",
    }
    hook = {
        "name": f"{_NAMES.get(path) or verb + resource.kind.lower()}.volcano.sh",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": service},
        "failurePolicy": "Fail",
        "namespaceSelector": {"matchExpressions": [_OUTSIDE_SYSTEM_NAMESPACES]},
        "rules": [rule],
        "sideEffects": "None",
        "timeoutSeconds": 10,
    }
    name = f"{SERVICE}-{resource.plural}-{verb}"
    return cluster_object("admissionregistration.k8s.io/v1", _KINDS[verb], name, webhooks=[hook])
