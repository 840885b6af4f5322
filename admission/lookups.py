"""The webhook's look-ups in the API server.

It keeps no watch and reads on demand, so it sees a queue that was created a moment ago. It also
sees one that was just closed, unless reviews overlap or there are many queues: a list is then
reused for up to a second.
"""

import contextlib
import time
from collections.abc import Iterable

import msgspec

from admission.dry_run import TemplateChecker
from admission.review import Queues, TemplateReport, User
from admission.shared_read import SharedRead
from certs.secret import POD_HOOKS, VALIDATING_WEBHOOKS
from pyroclast.api import gpu_rules
from pyroclast.api.core import NAMESPACES, PRIORITY_CLASSES
from pyroclast.api.cronjob import CRON_JOBS, CronJob
from pyroclast.api.jobflow import JOB_TEMPLATES, JobTemplate
from pyroclast.api.meta import Json, Model, Object, Resource, T
from pyroclast.api.queue import QUEUES
from pyroclast.kube import nesting
from pyroclast.kube.blocking import BlockingClient

_MANY_QUEUES = 50
_REUSE_SECONDS = 1.0


class _Access(Model):
    allowed: bool = False


class _AccessReview(Object):
    status: _Access = msgspec.field(default_factory=_Access)


_ACCESS_REVIEWS = Resource(
    "authorization.k8s.io/v1",
    "SubjectAccessReview",
    "subjectaccessreviews",
    _AccessReview,
    namespaced=False,
)


class ClusterLookups:
    """`Lookups` on a real cluster. Threads share one."""

    def __init__(self, client: BlockingClient, namespace: str) -> None:
        self._client = client
        self._templates = TemplateChecker(client, namespace)
        self._queues = SharedRead[Queues](lambda: _readable(client.items(QUEUES), QUEUES), {})
        self._burst_ends = float("-inf")

    def queues(self, *, exact: bool) -> Queues:
        """Requests that arrive during one list share the next. In a burst, a list is reused."""
        oldest = time.monotonic()
        if self._queues.under_way:
            self._burst_ends = oldest + _REUSE_SECONDS
        if not exact and (len(self._queues.latest) > _MANY_QUEUES or oldest < self._burst_ends):
            oldest -= _REUSE_SECONDS
        return self._queues.since(oldest)

    def namespace_annotations(self, name: str) -> dict[str, str]:
        found = self._client.get(NAMESPACES, "", name) if name else None
        return found.metadata.annotations if found else {}

    def job_templates(self, namespace: str) -> dict[str, JobTemplate]:
        return _readable(self._client.items(JOB_TEMPLATES, namespace), JOB_TEMPLATES)

    def priorities(self) -> dict[str, int]:
        found = _readable(self._client.items(PRIORITY_CLASSES), PRIORITY_CLASSES)
        return {name: each.value for name, each in found.items()}

    def cron_job(self, namespace: str, name: str) -> CronJob | None:
        with contextlib.suppress(msgspec.ValidationError):
            return self._client.get(CRON_JOBS, namespace, name)
        return None

    def may_update_queue(self, user: User, name: str) -> bool:
        wish = {"group": QUEUES.group, "resource": QUEUES.plural, "verb": "update", "name": name}
        return self.allows(user, wish)

    def has_right(self, user: User, right: gpu_rules.Right) -> bool:
        return self.allows(user, right._asdict())

    def namespace_labels(self, name: str) -> dict[str, str]:
        found = self._client.get(NAMESPACES, "", name) if name else None
        return found.metadata.labels if found else {}

    def renamed_gpu_resources(self) -> list[str]:
        found = self._client.get(VALIDATING_WEBHOOKS, "", POD_HOOKS) or Object()
        return found.metadata.annotations.get(gpu_rules.RENAMED, "").split(",")

    def allows(self, user: User, wish: Json) -> bool:
        """Whether the user may do this, given as a SubjectAccessReview's `resourceAttributes`."""
        who = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra}
        review = {"spec": {**who, "resourceAttributes": wish}}
        return self._client.create(_ACCESS_REVIEWS, review).status.allowed

    def check_template(self, template: Json) -> TemplateReport:
        return self._templates.check(template)


def _readable(items: Iterable[bytes], resource: Resource[T]) -> dict[str, T]:
    """Objects by name. A broken one must not stop the admission of everything else."""
    found = {}
    for item in items:
        with contextlib.suppress(msgspec.ValidationError):
            each = nesting.decode(item, resource.model)
            found[each.metadata.name] = each
    return found
