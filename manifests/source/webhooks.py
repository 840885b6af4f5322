"""The webhook configurations. `admission-init` fills in each `caBundle`."""

from typing import Any, Literal, NamedTuple

from certs.secret import POD_HOOKS, SERVICE
from manifests.source import gate_hook, keep_hooks, pod_hooks, submitter_hooks
from manifests.source.common import cluster_object, hook, match, outside_system_namespaces
from pyroclast.api.command import COMMANDS
from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.endpoint import SCHEDULER_ENDPOINTS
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


def configurations() -> list[Json]:
    return [configuration(webhook) for webhook in WEBHOOKS]


def configuration(webhook: Webhook) -> Json:
    resource, verb, operations = webhook
    name, path = f"{SERVICE}-{resource.plural}-{verb}", f"/{resource.plural}/{verb}"
    own = hook(
        f"{_NAMES.get(path) or verb + resource.kind.lower()}.volcano.sh",
        path,
        failurePolicy="Fail",
        namespaceSelector={"matchExpressions": [outside_system_namespaces()]},
        rules=[match(resource.group, resource.version, resource.plural, operations)],
    )
    more = [*pod_hooks.hooks(), *keep_hooks.hooks()] if name == POD_HOOKS else []
    if name == gate_hook.CONFIGURATION:
        more = [_questions(), gate_hook.installed()]
    if name == submitter_hooks.CONFIGURATION:
        more = submitter_hooks.hooks()
    return cluster_object(
        "admissionregistration.k8s.io/v1", _KINDS[verb], name, webhooks=[own, *more]
    )


def _questions() -> Json:
    """Passes the questions of `pyroclast why` on to the scheduler.

    It is in one of Volcano's configurations, so that installing anything older removes it.
    """
    kind = SCHEDULER_ENDPOINTS
    rules = [match(kind.group, kind.version, f"{kind.plural}/status", "UPDATE")]
    path = f"/{kind.plural}/answer"
    return hook("questions.pyroclast.io", path, failurePolicy="Fail", rules=rules)
