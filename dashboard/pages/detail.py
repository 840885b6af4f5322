"""One Job or PodGroup: why it waits, and its tasks, pods, events, logs and YAML."""

from collections import Counter
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

import msgspec
import yaml
from werkzeug.exceptions import BadGateway

from dashboard import failures, rows
from dashboard.mirror import PODS
from dashboard.pages import claims
from dashboard.pages.attempts import attempts
from dashboard.pages.paging import page_of
from dashboard.pages.waiting import waiting
from dashboard.rows import PodRow
from dashboard.sight import Sight, checked
from pyroclast.api import arrays
from pyroclast.api.attempts import read_history
from pyroclast.api.command import COMMANDS
from pyroclast.api.core import EVENTS, Event
from pyroclast.api.job import JOBS, Job, JobPhase, Task
from pyroclast.api.meta import Json, Object, Resource, parse
from pyroclast.api.pod import PodTemplate
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.api.requests import pod_request
from pyroclast.kube import calls
from pyroclast.kube.errors import ApiError

_LOG_BYTES = 2**20
_EVENTS_SHOWN = 100
_PODS_WITH_EVENTS = 3


class _TimedEvent(Event):
    last_timestamp: datetime | None = None
    event_time: datetime | None = None

    @property
    def seen(self) -> float:
        when = self.last_timestamp or self.event_time
        return when.timestamp() if when else self.metadata.created


class LogChoice(msgspec.Struct):
    container: str = ""
    lines: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 500
    previous: bool = False


def detail(sight: Sight, resource: Resource[Any], namespace: str, name: str, page: int) -> Json:
    subject = sight.get(resource, namespace, name)
    group = _group_of(sight, subject)
    pods = _pods_of(sight, subject)
    may = sight.viewer.may
    facts = _job(sight, subject) if isinstance(subject, Job) else _group(subject, pods or [])
    facts |= waiting(sight, subject if isinstance(subject, Job) else None, group, pods or [])
    shown = None if pods is None else page_of(pods, page)
    return facts | {
        "uid": subject.metadata.uid,
        "deleting": subject.metadata.deletion_timestamp is not None,
        "group": group.metadata.name if group else None,
        "pods": shown,
        "devices": claims.devices_of(sight, namespace, shown["items"] if shown else ()),
        "mayCommand": resource is JOBS and may("create", COMMANDS, namespace),
        "mayDelete": may("delete", resource, namespace, name),
    }


def events(sight: Sight, resource: Resource[Any], namespace: str, name: str) -> list[Json]:
    """The events of the object, its group, and a few of its pods, preferring failing pods."""
    subject = sight.get(resource, namespace, name)
    pods = sorted(_pods_of(sight, subject) or [], key=lambda pod: not pod.reason)
    uids = {each.metadata.uid for each in (subject, _group_of(sight, subject)) if each}
    timed = replace(EVENTS, model=_TimedEvent)
    found: list[Any] = []
    for uid in (*uids, *(pod.uid for pod in pods[:_PODS_WITH_EVENTS])):
        selector = f"involvedObject.uid={uid}"
        found += sight.viewer.client.list(timed, namespace, fieldSelector=selector)
    found.sort(key=lambda event: (event.seen, event.metadata.name), reverse=True)
    return [_event(each) for each in found[:_EVENTS_SHOWN]]


def log(sight: Sight, namespace: str, pod: str, choice: LogChoice) -> Json:
    query = {
        "container": choice.container,
        "tailLines": str(choice.lines),
        "limitBytes": str(_LOG_BYTES),
        "previous": "true" if choice.previous else "",
    }
    where = calls.path(PODS.resource, checked(namespace), checked(pod), "log")
    try:
        data = sight.viewer.client.send(calls.Call("GET", where, query=query))
    except ApiError as error:
        if error.code < 500:
            raise
        raise BadGateway(failures.in_words(error, "the pod's node")) from error
    return {"text": data.decode(errors="replace"), "cut": len(data) >= _LOG_BYTES}


def source(sight: Sight, resource: Resource[Any], namespace: str, name: str) -> Json:
    stored = msgspec.json.decode(sight.raw(resource, namespace, name), type=Json)
    stored["metadata"].pop("managedFields", None)
    return {"text": yaml.safe_dump(stored, allow_unicode=True, sort_keys=False)}


def _group_of(sight: Sight, subject: Job | PodGroup) -> PodGroup | None:
    if isinstance(subject, PodGroup):
        return subject
    namespace = subject.metadata.namespace
    if not sight.viewer.may("get", POD_GROUPS, namespace):
        return None
    if group := sight.viewer.client.get(POD_GROUPS, namespace, subject.group_name):
        return group
    # Early versions of Volcano gave a group the very name of its Job.
    group = sight.viewer.client.get(POD_GROUPS, namespace, subject.metadata.name)
    owner = group.metadata.controller if group else None
    return group if owner and owner.uid == subject.metadata.uid else None


def _pods_of(sight: Sight, subject: Job | PodGroup) -> list[PodRow] | None:
    pods = sight.rows_if_allowed(PODS, subject.metadata.namespace)
    if pods is None:
        return None
    if isinstance(subject, Job) and arrays.is_array(subject):
        trials = (pod for pod in pods if pod.array == subject.metadata.name)
        return sorted(trials, key=lambda pod: (pod.phase == "Succeeded", len(pod.job), pod.name))
    name = subject.metadata.name
    group = subject.group_name if isinstance(subject, Job) else name
    own = (pod for pod in pods if pod.group == group or pod.group == pod.job == name)
    return sorted(own, key=lambda pod: (pod.task, len(pod.name), pod.name))


def _job(sight: Sight, job: Job) -> Json:
    row, state = rows.job_row(job), job.status.state
    failed = arrays.progress(job).failed_indexes
    return {
        "row": row,
        "minimum": job.spec.min_available,
        "retries": job.status.retry_count,
        "owner": _owner(job),
        "note": "" if row.reason else state.message,
        "failures": {"count": len(failed), "indexes": failed.brief(8)},
        "tasks": [_task(sight, job, task) for task in job.spec.tasks],
        "attempts": attempts(job.metadata.name, read_history(job.status)),
    }


def _task(sight: Sight, job: Job, task: Task) -> Json:
    try:
        spec = parse(task.template, PodTemplate).spec
        request, images = pod_request(spec), [each.image for each in spec.containers]
        named = spec.resource_claims
    except ValueError:  # stored while the webhook was off; the YAML still shows it
        request, images, named = {}, [], []
    active = job.phase in (JobPhase.PENDING, JobPhase.RUNNING) and not arrays.is_array(job)
    counts = job.status.task_status_count.get(task.name)
    return {
        "name": task.name,
        "replicas": task.replicas,
        "minimum": task.minimum,
        "request": request,
        "claims": claims.asked_for(sight, job.metadata.namespace, named),
        "images": images,
        "phases": counts.phase if counts else {},
        "waitsFor": task.depends_on.name if task.depends_on and active and not counts else [],
    }


def _group(group: PodGroup, pods: list[PodRow]) -> Json:
    minimums = group.spec.min_task_member
    tasks = []
    for name in sorted({pod.task for pod in pods if pod.task}.union(minimums)):
        phases = Counter(pod.phase for pod in pods if pod.task == name)
        counts = {"replicas": phases.total(), "minimum": minimums.get(name, 0), "phases": phases}
        tasks.append({"name": name, "request": {}, "images": [], **counts})
    return {
        "row": rows.group_row(group),
        "minimum": group.spec.min_member,
        "needs": rows.readable_amounts(group.spec.min_resources),
        "owner": _owner(group),
        "tasks": tasks,
    }


def _owner(subject: Object) -> Json | None:
    owner = subject.metadata.controller
    if owner is None:
        return None
    return {"kind": owner.kind, "name": owner.name, "isJob": JOBS.is_target_of(owner)}


def _event(event: _TimedEvent) -> Json:
    return {
        "id": event.metadata.name,
        "seen": event.seen,
        "type": event.type,
        "reason": event.reason,
        "kind": event.involved_object.kind,
        "name": event.involved_object.name,
        "count": event.count or 1,
        "message": event.message,
    }
