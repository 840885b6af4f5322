"""Listing Jobs, and watching the list."""

import contextlib
import re
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass

from pyroclast.api import arrays
from pyroclast.api.job import JOBS
from pyroclast.client import arguments, objects
from pyroclast.client.cluster import Cluster
from pyroclast.client.errors import InvalidError
from pyroclast.client.info import JobInfo
from pyroclast.client.places import Places
from pyroclast.client.watching import Listed, watch_jobs
from pyroclast.kube.errors import ApiError
from pyroclast.kube.identity import who_am_i

_LABEL_PART = re.compile(r"[\w./-]*", re.ASCII)


@dataclass(frozen=True)
class JobFilter:
    """An empty field matches every Job."""

    queue: str = ""
    scheduler: str = ""
    name_part: str = ""
    submitter: str = ""
    labels: str = ""
    """A label selector. The API server applies it, not `matches`."""
    trials: bool = False
    """Whether to include the trials of arrays. A selector on a trial's own labels does so too."""

    def matches(self, job: JobInfo) -> bool:
        with_trials = self.trials or arrays.NAME in self.labels or arrays.INDEX in self.labels
        return (
            self.name_part in job.name
            and self.queue in ("", job.queue)
            and self.scheduler in ("", job.model.spec.scheduler_name)
            and self.submitter in ("", job.submitter)
            and (with_trials or not arrays.is_trial(job.model))
        )


def label_selector(labels: str | Mapping[str, str] | None) -> str:
    if labels is None or isinstance(labels, str):
        return arguments.text("labels", labels)
    if not isinstance(labels, Mapping):
        raise InvalidError("labels", f"{labels!r:.60} is neither a selector nor a dict")
    for part in (*labels, *labels.values()):
        if part is None or not _LABEL_PART.fullmatch(str(part)):
            raise InvalidError("labels", f"{part!r:.60} cannot be part of a label")
    return ",".join(f"{key}={value}" for key, value in labels.items())


def chosen_user(cluster: Cluster, mine: bool, submitter: str) -> str:
    """The user that `mine` or `submitter` names; empty for everybody."""
    if mine and submitter:
        raise InvalidError("mine", "cannot be given together with a submitter")
    if mine and not (submitter := who_am_i(cluster.client)):
        raise InvalidError("mine", "this cluster does not tell who you are; name the submitter")
    return submitter


def list_jobs(
    cluster: Cluster, namespace: str, wanted: JobFilter, places: bool = False
) -> list[JobInfo]:
    """An empty `namespace` means all. With `places`, the scheduler is asked about each queue."""
    with _checking(wanted):
        stored = objects.read_all(cluster, JOBS, namespace, labelSelector=wanted.labels)
        every = list(map(JobInfo, stored))
    found = list(filter(wanted.matches, every))
    if places:
        Places(cluster, namespace).fill(found, every)
    return found


def watch_list(
    cluster: Cluster, namespace: str, wanted: JobFilter, places: bool = False
) -> Generator[list[tuple[JobInfo, bool]]]:
    """First all the Jobs, and then those that change, each with whether it is gone."""
    every: dict[str, JobInfo] = {}
    lines = Places(cluster, namespace)
    # A watch outlasts an outage, so find out now whether the cluster answers at all.
    next(objects.read_all(cluster, JOBS, namespace, limit="1"), None)
    events = watch_jobs(cluster, namespace, {"labelSelector": wanted.labels})
    with _checking(wanted), contextlib.closing(events):
        for event in events:
            if isinstance(event, Listed):
                changes = _differences(every, map(JobInfo, event.jobs))
            else:
                changes = [(JobInfo(event.job), event.deleted)]
            for job, gone in changes:
                every[job.uid] = job
                if gone:
                    del every[job.uid]
            changes = [(job, gone) for job, gone in changes if wanted.matches(job)]
            if places:
                lines.fill([job for job, gone in changes if not gone], every.values())
            yield changes


def _differences(
    known: dict[str, JobInfo], listed: Iterable[JobInfo]
) -> list[tuple[JobInfo, bool]]:
    now = {job.uid: job for job in listed}
    gone = [(job, True) for uid, job in known.items() if uid not in now]
    return gone + [
        (job, False)
        for uid, job in now.items()
        if uid not in known or known[uid].model.metadata != job.model.metadata
    ]


@contextlib.contextmanager
def _checking(wanted: JobFilter) -> Generator[None]:
    """It is the API server that parses a selector."""
    try:
        yield
    except ApiError as error:
        if error.code == 400 and wanted.labels:
            raise InvalidError("labels", str(error)) from None
        raise
