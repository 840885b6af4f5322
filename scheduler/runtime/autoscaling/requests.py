"""Keeps one ProvisioningRequest for each gang that waits for nodes in a queue that uses them."""

import contextlib
import time
from collections.abc import Mapping

from pyroclast.api.meta import Json, Object
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.api.provisioning import (
    MOST_POD_SETS,
    POD_TEMPLATES,
    PROVISIONING_REQUESTS,
    ProvisioningRequest,
)
from pyroclast.kube.errors import AlreadyExistsError, KubeError
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime
from scheduler.engine.autoscaling.review import Request
from scheduler.runtime.autoscaling import pod_specs
from scheduler.runtime.writes import is_refusal

LABEL = "pyroclast.io/requested-by"
"""Its value is the name of the scheduler that made the request."""
_FIRST_PAUSE, _LONGEST_PAUSE = 60.0, 1800.0
_LONGEST_STEM = 40


class Requests:
    def __init__(self, runtime: Runtime, owner: str) -> None:
        self._client, self._events = runtime.client, runtime.events
        self._owner = owner
        self._groups = runtime.informer(POD_GROUPS)
        self._requests = runtime.informer(PROVISIONING_REQUESTS)
        self._by_group = self._requests.index(self._group_key)
        self._wanted: Mapping[str, Request] = {}
        self._work = WorkQueue("provisioning-requests")

    async def run(self) -> None:
        self._requests.subscribe(self._request_changed)
        await self._work.run(self._reconcile, workers=2)

    def want(self, requests: Mapping[str, Request]) -> None:
        before, self._wanted = self._wanted, requests
        for key in before.keys() | requests.keys():
            if _summary(before.get(key)) != _summary(requests.get(key)):
                self._work.add(key)

    def _group_key(self, request: ProvisioningRequest) -> str | None:
        return request.group_key if request.metadata.labels.get(LABEL) == self._owner else None

    def _request_changed(
        self, old: ProvisioningRequest | None, new: ProvisioningRequest | None
    ) -> None:
        if not ((request := new or old) and (key := self._group_key(request))):
            return
        self._work.add(key)
        if old and new and old.state() != new.state() and (podgroup := self._groups.get(key)):
            tell = self._events.normal if new.is_provisioned else self._events.warning
            message = f"ProvisioningRequest {new.metadata.name} {new.state()}."
            tell(POD_GROUPS, podgroup, "Provisioning", message)

    async def _reconcile(self, key: str) -> float | None:
        """A request cannot be changed, so one that is outdated or has ended is replaced."""
        wanted, podgroup = self._wanted.get(key), self._groups.get(key)
        existing, delay = sorted(self._by_group[key], key=_attempt), None
        if wanted and podgroup:
            last = existing[-1] if existing else None
            due = _next_attempt_at(last, podgroup, wanted) if last else 0
            if due is not None and due <= time.time():
                delay = await self._create(podgroup, wanted, _attempt(last) + 1 if last else 1)
            else:
                del existing[-1]
                delay = due and due - time.time()
        for request in existing:
            await self._delete(request)
        return delay

    async def _create(self, podgroup: PodGroup, wanted: Request, attempt: int) -> float | None:
        """Returns when to try again. The autoscaler needs the templates to exist first."""
        name, pod_sets = f"{_stem(podgroup, wanted)}-{attempt}", []
        problem = f"it has more than {MOST_POD_SETS} kinds of pod"
        try:
            if len(wanted.pod_sets) <= MOST_POD_SETS:
                for index, each in enumerate(wanted.pod_sets):
                    template = {
                        "metadata": {"labels": each.like.metadata.labels},
                        "spec": pod_specs.in_its_namespace(each),
                    }
                    metadata = self._metadata(podgroup, f"{name}-{index}")
                    with contextlib.suppress(AlreadyExistsError):
                        body = {"metadata": metadata, "template": template}
                        await self._client.create(POD_TEMPLATES, body)
                    reference = {"name": metadata["name"]}
                    pod_sets.append({"podTemplateRef": reference, "count": each.replicas})
                spec = {
                    "provisioningClassName": wanted.provisioning_class,
                    "parameters": wanted.parameters,
                    "podSets": pod_sets,
                }
                body = {"metadata": self._metadata(podgroup, name), "spec": spec}
                self._requests.remember(await self._client.create(PROVISIONING_REQUESTS, body))
                message = f"Its nodes are asked for by ProvisioningRequest {name}."
                self._events.normal(POD_GROUPS, podgroup, "Provisioning", message)
                return None
        except KubeError as error:
            if not is_refusal(error):
                raise
            problem = str(error)
        message = f"Its ProvisioningRequest cannot be made: {problem}"
        self._events.warning(POD_GROUPS, podgroup, "Provisioning", message)
        return _FIRST_PAUSE

    async def _delete(self, request: ProvisioningRequest) -> None:
        await self._client.delete(PROVISIONING_REQUESTS, request)
        for each in request.spec.pod_sets:
            name, namespace = each.pod_template_ref.name, request.metadata.namespace
            template = await self._client.get(POD_TEMPLATES, namespace, name)
            if template and template.metadata.controller == request.metadata.controller:
                await self._client.delete(POD_TEMPLATES, template)

    def _metadata(self, podgroup: PodGroup, name: str) -> Json:
        owner = POD_GROUPS.owner_reference(podgroup) | {"blockOwnerDeletion": False}
        return {
            "name": name,
            "namespace": podgroup.metadata.namespace,
            "labels": {LABEL: self._owner},
            "ownerReferences": [owner],
        }


def _summary(request: Request | None) -> object:
    """Its pods' status is left out, which changes while they wait."""
    if request is None:
        return None
    sizes = sorted((sorted(each.requests.items()), each.replicas) for each in request.pod_sets)
    return request.provisioning_class, request.parameters, sizes


def _stem(podgroup: PodGroup, wanted: Request) -> str:
    start = podgroup.metadata.name[:_LONGEST_STEM].rstrip("-.")
    return f"{start}-{pod_specs.digest(podgroup.metadata.uid, _summary(wanted))}"


def _attempt(request: Object) -> int:
    number = request.metadata.name.rpartition("-")[2]
    return int(number) if number.isdecimal() else 0


def _next_attempt_at(
    last: ProvisioningRequest, podgroup: PodGroup, wanted: Request
) -> float | None:
    """None while the last request is still the right one."""
    if last.metadata.name.rpartition("-")[0] != _stem(podgroup, wanted):
        return 0
    if (ending := last.ending) is None:
        return None
    ended = ending.last_transition_time
    pause = min(_FIRST_PAUSE * 2.0 ** min(_attempt(last) - 1, 8), _LONGEST_PAUSE)
    return (ended.timestamp() if ended else last.metadata.created) + pause
