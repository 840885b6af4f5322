"""`job view`: every field of a Job as indented text, then why it waits, its attempts and events."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from cli.common import Cluster, warn
from cli.job_devices import device_lines
from cli.output import NONE, age, print_table, readable
from pyroclast.api import arrays
from pyroclast.api.array_record import RECORD_KEY
from pyroclast.api.attempts import HISTORY_KEY
from pyroclast.api.core import EVENTS, Event
from pyroclast.api.job import Job
from pyroclast.api.meta import Json
from pyroclast.client import objects
from pyroclast.client.reasons import why_job_waits
from pyroclast.client.trials import history_lines
from pyroclast.kube.errors import ApiError
from pyroclast.terminal import printable

# Mappings whose keys are the user's own words rather than field names.
_VERBATIM = frozenset(
    {"annotations", "controlledResources", "labels", "matchLabels", "nodeSelector", "plugins"}
)
_HEADINGS = {"apiVersion": "API Version", "uid": "UID"}
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class _TimedEvent(Event):
    last_timestamp: datetime | None = None

    @property
    def seen(self) -> datetime | None:
        return self.last_timestamp or self.metadata.creation_timestamp


def describe(cluster: Cluster, job: Json) -> None:
    print("\n".join(job_lines(job)))
    if not cluster.is_volcanos:
        for readable_job in readable([job], Job):
            if arrays.is_array(readable_job):
                print(f"Trials:\t{arrays.progress(readable_job)}")
            if lines := why_job_waits(cluster, readable_job):
                print("\n  ".join(["Waiting:", *map(printable, lines)]))
            if lines := device_lines(cluster, readable_job):
                print("\n  ".join(["Devices:", *lines]))
            if lines := history_lines(cluster, readable_job):
                print("\n  ".join(["Attempts:", *lines]))
    metadata = job["metadata"]
    selector = f"involvedObject.uid={metadata['uid']}"
    try:
        found = objects.fetch_all(cluster, EVENTS, metadata["namespace"], fieldSelector=selector)
    except ApiError as error:
        warn(f"cannot list events: {error}")
        return
    events = sorted(readable(found, _TimedEvent), key=lambda e: e.seen.timestamp() if e.seen else 0)
    print("Events:" if events else f"Events:\t{NONE}")
    if events:
        rows = ([e.type, e.reason, age(e.seen), e.count or 1, e.message.strip()] for e in events)
        print_table(["Type", "Reason", "Age", "Count", "Message"], rows, indent="  ")


def job_lines(job: Json) -> Iterator[str]:
    metadata = {key: value for key, value in job["metadata"].items() if key != "managedFields"}
    annotations = {k: v for k, v in metadata.pop("annotations", {}).items() if k != _LAST_APPLIED}
    status = dict(job.get("status", {}))
    if held := status.get("controlledResources"):
        hidden = HISTORY_KEY, RECORD_KEY
        status["controlledResources"] = {k: v for k, v in held.items() if k not in hidden}
    # On one line a task, so that `Phase:` appears once and a script can grep for it.
    by_task = {
        task: ", ".join(f"{count} {phase}" for phase, count in counts.get("phase", {}).items())
        for task, counts in status.pop("taskStatusCount", {}).items()
    }
    if conditions := status.get("conditions"):
        status["conditions"] = [
            f"{c['status']} at {c.get('lastTransitionTime')}" for c in conditions
        ]
    head = {
        "name": metadata.pop("name"),
        "namespace": metadata.pop("namespace"),
        "labels": metadata.pop("labels", {}),
        "annotations": annotations,
        "apiVersion": job["apiVersion"],
        "kind": job["kind"],
    }
    yield from _lines(head | {"metadata": metadata, "spec": job.get("spec"), "status": status}, "")
    if by_task:
        yield "  Pods By Task:"
        yield from _lines(by_task, "    ", verbatim=True)


def _lines(value: Any, indent: str, verbatim: bool = False) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _lines(item, indent)
    elif isinstance(value, dict):
        # An item of a list is easiest to find when it starts with its name.
        for key in sorted(value, key=lambda key: key != "name"):
            label = f"{indent}{printable(key if verbatim else _heading(key))}:"
            if value[key] in (None, "", [], {}):
                yield f"{label}\t{NONE}"
            elif isinstance(value[key], dict | list):
                yield label
                yield from _lines(value[key], indent + "  ", key in _VERBATIM)
            else:
                first, *rest = _lines(value[key], indent + "  ")
                yield f"{label}\t{first.removeprefix(indent + '  ')}"
                yield from rest
    else:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        yield from (indent + printable(line) for line in text.rstrip("\n").split("\n"))


def _heading(key: str) -> str:
    if key in _HEADINGS or not key.isalpha():
        return _HEADINGS.get(key, key)
    return key[0].upper() + re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key[1:])
