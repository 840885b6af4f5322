"""Admission to the simulated cluster: the webhook's hooks, pod priorities and ResourceQuotas."""

from typing import Any

from msgspec.structs import replace

from admission.hooks import HOOKS
from admission.review import Context, Queues, Request, TemplateReport, User
from admission.settings import Settings
from pyroclast.api.core import NAMESPACES, PRIORITY_CLASSES, RESOURCE_QUOTAS, QuotaStatus
from pyroclast.api.job import JOBS
from pyroclast.api.jobflow import JobTemplate
from pyroclast.api.meta import Json, Object, Resource, T, parse, to_json
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.quantity import Amounts, add_amounts, amounts, format_amount
from pyroclast.api.queue import QUEUES
from pyroclast.api.requests import quota_usage
from simulator.cluster.world import World
from simulator.errors import RefusedError
from simulator.input.scenario import Document

_HOOKED = (JOBS, POD_GROUPS, QUEUES)
_SYSTEM_PRIORITIES = {
    "system-cluster-critical": 2_000_000_000,
    "system-node-critical": 2_000_001_000,
}


class _Lookups:
    """Answers the hooks' look-ups. Pod templates pass: only a real API server can check them."""

    def __init__(self, world: World) -> None:
        self._world = world

    def queues(self, *, exact: bool) -> Queues:
        return self._world.all(QUEUES)

    def namespace_annotations(self, name: str) -> dict[str, str]:
        found = self._world.all(NAMESPACES).get(name)
        return found.metadata.annotations if found else {}

    def job_templates(self, namespace: str) -> dict[str, JobTemplate]:
        return {}

    def priorities(self) -> dict[str, int]:
        classes = self._world.all(PRIORITY_CLASSES)
        return _SYSTEM_PRIORITIES | {name: each.value for name, each in classes.items()}

    def may_update_queue(self, user: User, name: str) -> bool:
        return True

    def check_template(self, template: Json) -> TemplateReport:
        return TemplateReport()


class Intake:
    """Raises `RefusedError` where a cluster would refuse."""

    def __init__(self, world: World, scheduler_names: tuple[str, ...]) -> None:
        self._world = world
        self._context = Context(Settings(scheduler_names), _Lookups(world))
        self._usage: dict[str, Amounts] = {}
        """What pods use, in each namespace that has had a ResourceQuota."""
        world.subscribe(PODS, self._pod_changed)
        world.subscribe(RESOURCE_QUOTAS, self._quota_changed)

    def apply(self, document: Document) -> None:
        """Create the object, or replace the one of its name."""
        resource, world, body = document.resource, self._world, document.body
        old: Any = world.all(resource).get(document.key)
        if resource in _HOOKED:
            body = self._review(resource, body, old)
        new: Object = parse(body, resource.model)
        if isinstance(new, Pod):
            self.create_pod(new)
        elif old is None:
            world.create(resource, new)
        else:
            born = old.metadata.creation_timestamp
            metadata = replace(new.metadata, uid=old.metadata.uid, creation_timestamp=born)
            kept = {"status": old.status} if resource is QUEUES and "status" not in body else {}
            world.put(resource, replace(new, metadata=metadata, **kept))

    def create_job(self, body: Json) -> None:
        self._world.create(JOBS, parse(self._review(JOBS, body, None), JOBS.model))

    def create_pod(self, pod: Pod) -> Pod:
        if pod.key in self._world.all(PODS):
            raise RefusedError(f"a pod named {pod.metadata.name} exists already")
        self._check_quotas(pod)
        return self._world.create(PODS, self._with_priority(pod))

    def _review(self, resource: Resource[T], body: Json, old: T | None) -> Json:
        request = Request(
            uid="",
            operation="UPDATE" if old else "CREATE",
            name=body["metadata"]["name"],
            namespace=body["metadata"].get("namespace", ""),
            object=body,
            old_object=to_json(old) if old else None,
        )
        body = HOOKS[f"/{resource.plural}/mutate"](request, self._context).changed or body
        request = replace(request, object=body)
        if problems := HOOKS[f"/{resource.plural}/validate"](request, self._context).problems:
            raise RefusedError("; ".join(map(str, dict.fromkeys(problems[:5]))))
        return body

    def _with_priority(self, pod: Pod) -> Pod:
        classes, name = self._world.all(PRIORITY_CLASSES), pod.spec.priority_class_name
        if name in _SYSTEM_PRIORITIES:
            return replace(pod, spec=replace(pod.spec, priority=_SYSTEM_PRIORITIES[name]))
        if name and name not in classes:
            raise RefusedError(f"there is no PriorityClass {name}")
        chosen = classes.get(name) or next((c for c in classes.values() if c.global_default), None)
        if chosen is None:
            return pod
        spec = replace(
            pod.spec,
            priority=chosen.value,
            priority_class_name=chosen.key,
            preemption_policy=chosen.preemption_policy,
        )
        return replace(pod, spec=spec)

    def _check_quotas(self, pod: Pod) -> None:
        namespace = pod.metadata.namespace
        for name, hard in self._hard_limits(namespace).items():
            for resource, more in quota_usage(pod.spec).items():
                total = self._usage[namespace].get(resource, 0) + more
                if more and total > hard.get(resource, total):
                    limit = format_amount(resource, hard[resource])
                    raise RefusedError(f"ResourceQuota {name} allows only {limit} of {resource}")

    def _hard_limits(self, namespace: str) -> dict[str, Amounts]:
        """By key, the hard limits of the namespace's ResourceQuotas that have no scope."""
        quotas = self._world.all(RESOURCE_QUOTAS) if namespace in self._usage else {}
        return {
            key: amounts(quota.status.hard)
            for key, quota in quotas.items()
            if quota.metadata.namespace == namespace
            and not (quota.spec.scopes or quota.spec.scope_selector)
        }

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and (namespace := pod.metadata.namespace) in self._usage:
            change = bool(new and not new.finished) - bool(old and not old.finished)
            if change:
                add_amounts(self._usage[namespace], quota_usage(pod.spec), change)
                self._world.soon(self._recount, namespace)

    def _quota_changed(self, old: Object | None, new: Object | None) -> None:
        if new is None:
            return
        if (namespace := new.metadata.namespace) not in self._usage:
            usage = self._usage[namespace] = {}
            for pod in self._world.all(PODS).values():
                if pod.metadata.namespace == namespace and not pod.finished:
                    add_amounts(usage, quota_usage(pod.spec))
        self._world.soon(self._recount, namespace)

    def _recount(self, namespace: str) -> None:
        usage = self._usage[namespace]
        for key, hard in self._hard_limits(namespace).items():
            quota = self._world.all(RESOURCE_QUOTAS)[key]
            counted = {name: format_amount(name, usage[name]) for name in hard if name in usage}
            used = dict.fromkeys(hard, "0") | quota.status.used | counted
            if used != quota.status.used:
                status = QuotaStatus(quota.status.hard, used)
                self._world.put(RESOURCE_QUOTAS, replace(quota, status=status))
