"""The places in line of many Jobs, from one question to the scheduler for each queue."""

import math
import time
from collections.abc import Iterable

from pyroclast.api import arrays
from pyroclast.api.job import JobPhase
from pyroclast.api.meta import Object
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.questions import MOST_IN_LINE, LineEntry, Question, Silence, fingerprint
from pyroclast.client import objects
from pyroclast.client.cluster import Cluster
from pyroclast.client.info import JobInfo
from pyroclast.kube import nesting
from pyroclast.kube.asking import ask
from pyroclast.kube.errors import KubeError

_REST = 9
"""A watch asks again only after this many times as long as the last round of questions took."""


class Places:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster = cluster
        self._namespace = namespace
        self._entries: dict[str, LineEntry] = {}
        """By the UID of a Job. An array has that of its foremost trial."""
        self._lines: set[tuple[str, str]] = set()
        """The schedulers and queues that were last asked about."""
        self._ask_after = -math.inf
        self._warned = False

    def fill(self, jobs: list[JobInfo], every: Iterable[JobInfo]) -> None:
        """Set the place of each of `jobs` that waits. The trials of arrays are among `every`."""
        waiting = list(filter(_may_be_in_line, jobs))
        lines = set(map(_line, waiting))
        began = time.monotonic()
        if lines and (began >= self._ask_after or not lines <= self._lines):
            try:
                self._renew(lines, every)
            except KubeError as error:
                self._warn(f"places in line are not known: {error}")
            self._ask_after = began + (time.monotonic() - began) * (1 + _REST)
        for job in waiting:
            job.in_line = self._entries.get(job.uid)

    def _renew(self, lines: set[tuple[str, str]], every: Iterable[JobInfo]) -> None:
        """The lines of earlier rounds are asked about again, while any Job may wait in them."""
        every = list(every)
        self._lines = lines | (self._lines & set(map(_line, filter(_may_be_in_line, every))))
        owners = {}
        for stored in objects.read_all(self._cluster, POD_GROUPS, self._namespace):
            group = nesting.decode(stored, Object).metadata
            if group.controller:
                owners[fingerprint(group.uid)] = group.controller.uid
        array_of = {
            job.uid: owner.uid
            for job in every
            if arrays.is_trial(job.model) and (owner := job.model.metadata.controller)
        }
        self._entries = {}
        for scheduler, queue in sorted(self._lines):
            question = Question(self._namespace, queue=queue, limit=MOST_IN_LINE)
            answer = ask(self._cluster.client, question, scheduler)
            if answer.silence not in (None, Silence.NOT_SERVED):
                self._warn(f"{answer.notice} Places are left out, and reasons may be out of date.")
                return
            for entry in answer.line.entries if answer.line else ():
                if uid := owners.get(entry.fingerprint):
                    self._entries[uid] = entry
                    self._entries.setdefault(array_of.get(uid, uid), entry)

    def _warn(self, text: str) -> None:
        if not self._warned:
            self._cluster.warn(text)
        self._warned = True


def _line(job: JobInfo) -> tuple[str, str]:
    return job.model.spec.scheduler_name, job.queue


def _may_be_in_line(job: JobInfo) -> bool:
    more_to_start = job.phase == JobPhase.RUNNING and job.model.status.pending > 0
    return job.phase == JobPhase.PENDING or more_to_start
