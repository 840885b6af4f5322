"""Decides whether a node's failures point at the hardware, or at the work that failed.

Broken work fails wherever it runs, and packing sends much of it to one node. So one user's Jobs
with the same images count only once, unless that work is seen to succeed on other hardware.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from controllers.hardware.evidence import Success
from controllers.hardware.settings import Rule
from pyroclast.api.node_failures import Failure, digest

_MOST_SUCCESSES = 20_000


class Suspect(NamedTuple):
    gpus: list[str]
    """Their IDs. Empty for the whole node."""
    jobs: int
    """How many different Jobs speak against it."""


class _Hardware(NamedTuple):
    node: str
    gpu: str = ""
    """The digest of one GPU's ID; empty for the whole node."""

    def ran(self, node: str, gpus: Sequence[str]) -> bool:
        return node == self.node and (not self.gpu or self.gpu in gpus)


class Record:
    """The whole cluster's recent failures and successes."""

    def __init__(self) -> None:
        self.failures: dict[str, list[Failure]] = {}
        """By node, for those that have any."""
        self._by_work: defaultdict[str, dict[str, list[Failure]]] = defaultdict(dict)
        self._successes: dict[Success, None] = {}
        self._succeeded: defaultdict[str, set[Success]] = defaultdict(set)
        """The same successes, both by work and by node."""

    def set_failures(self, node: str, failures: list[Failure]) -> None:
        for work in {each.work for each in self.failures.pop(node, ())}:
            del self._by_work[work][node]
            if not self._by_work[work]:
                del self._by_work[work]
        for each in failures:
            self.failures.setdefault(node, []).append(each)
            self._by_work[each.work].setdefault(node, []).append(each)

    def add_success(self, success: Success) -> list[str]:
        """Returns the nodes against which this is new evidence."""
        if success in self._successes:
            return []
        self._successes[success] = None
        for key in _keys(success):
            self._succeeded[key].add(success)
        if len(self._successes) > _MOST_SUCCESSES:
            del self._successes[oldest := next(iter(self._successes))]
            for key in _keys(oldest):
                self._succeeded[key].remove(oldest)
                if not self._succeeded[key]:
                    del self._succeeded[key]
        return list(self._by_work.get(success.work, ()))

    def suspect(self, node: str, gpus: Sequence[str], rule: Rule, now: float) -> Suspect | None:
        """Some of the node's GPUs if the failures single them out, and else the whole node."""
        against = {gpu: self._against(_Hardware(node, digest(gpu)), rule, now) for gpu in gpus}
        most = max(against.values(), default=0)
        worst = [gpu for gpu, jobs in against.items() if jobs == most]
        if most >= rule.jobs and (len(worst) < len(gpus) or len(gpus) == 1):
            return Suspect(worst, most)
        jobs = self._against(_Hardware(node), rule, now)
        return Suspect([], jobs) if jobs >= rule.jobs else None

    def _against(self, here: _Hardware, rule: Rule, now: float) -> int:
        """How many Jobs count against it. A success on it clears it of all earlier failures."""
        since = now - rule.within
        failures = [
            each
            for each in self.failures.get(here.node, ())
            if each.at >= since and not each.settled and here.ran(here.node, each.gpus)
        ]
        if len(failures) < rule.jobs:
            return 0
        own = self._succeeded.get(f"node {here.node}", ())
        cleared = max((each.at for each in own if here.ran(each.node, each.gpus)), default=0)
        jobs_by_work = defaultdict(set)
        for each in failures:
            if each.at > cleared:
                jobs_by_work[each.work].add(each.job)
        return sum(self._counted(work, jobs, here, since) for work, jobs in jobs_by_work.items())

    def _counted(self, work: str, jobs: set[str], here: _Hardware, since: float) -> int:
        recent = (each for each in self._succeeded.get(f"work {work}", ()) if each.at >= since)
        succeeded = sum(not here.ran(each.node, each.gpus) for each in recent)
        failed = list(islice(self._failed_elsewhere(work, here, since), succeeded + 1))
        if failed and len(failed) >= succeeded:
            return 0
        return len(jobs - {each.job for each in failed}) if succeeded else 1

    def _failed_elsewhere(self, work: str, here: _Hardware, since: float) -> Iterator[Failure]:
        for node, failures in self._by_work[work].items():
            for each in failures:
                if each.at >= since and not each.settled and not here.ran(node, each.gpus):
                    yield each


def _keys(success: Success) -> tuple[str, str]:
    return f"work {success.work}", f"node {success.node}"
