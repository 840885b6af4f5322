"""Works out which pod holds the CPUs that a node's report shows as used.

A report lags: it lacks the pods that have just been bound, and still has those that have just
ended. So each pod on the node is counted itself, where the report puts it or else where kubelet is
expected to. Of the report's used CPUs, only those that no known pod explains are counted besides.
A pod's CPUs are then counted once, from its placement until the moment that it ends.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from pyroclast.api.pod import Pod
from scheduler.devices.numa.kubelet import Container, Counts, Policy, admit
from scheduler.devices.numa.reports import Report
from scheduler.devices.numa.requests import CpuRequest

EXPECTED = "pyroclast.io/numa-cpus"
"""Set at the bind, so that a restart knows what was expected. `0=4,1=2` is 4 CPUs and 2."""
_STATIC_UID = "kubernetes.io/config.mirror"
_ENTRY = re.compile(r"([0-9]{1,2})=([0-9]{1,4})")


class Holder(NamedTuple):
    pod: Pod
    request: CpuRequest
    expected: Counts
    """Empty if that is not known."""


class Holders:
    """One report, and the pods that have been found in it."""

    def __init__(self, report: Report, earlier: "Holders | None") -> None:
        self.report = report
        same = earlier if earlier and earlier.report.machine == report.machine else None
        self._found: dict[str, Counts] = {}
        """By UID, the pods that explain some of the report's unlisted CPUs."""
        self._unlisted = list(report.used)
        """Those of them that no pod explains yet."""
        seen: set[str] = same.report.listed.keys() - same._strangers.keys() if same else set()
        self._strangers: dict[str, Counts] = {
            k: n for k, n in report.listed.items() if k not in seen
        }
        """The listed pods that have never been seen."""
        self._foreign = list(same._unlisted if same else report.used)
        """What no pod explained in the last report, and so no pod that came later can."""
        self._explained = _minus(same.report.used, same._unlisted) if same else ()
        self._found_before = same._found if same else {}

    def unexplained(self) -> Counts:
        """The CPUs that are in use, though no pod that is or was known accounts for them."""
        return tuple(map(sum, zip(self._unlisted, *self._strangers.values(), strict=True)))

    def settle(self, pods: Sequence[Holder]) -> list[Counts]:
        """What each of the node's pods holds. It is called once, when the report arrives."""
        held = self._locate(pods)
        # Pods that explained CPUs in the last report, and have ended since, explain them still.
        # That is not assumed while a pod that has started is missing, as it may have those CPUs.
        ended = self._explained
        for each in pods:
            uid = each.pod.metadata.uid
            missing = each.request.total and self._started(each.pod) and uid not in self._found
            ended = () if missing else _minus(ended, self._found_before.get(uid, ()))
        for node, cpus in enumerate(ended):
            self._unlisted[node] -= max(0, min(cpus, self._unlisted[node] - self._foreign[node]))
        self._foreign = self._unlisted
        return self._expect(pods, held, ())

    def add(self, pod: Holder, taken: Counts) -> Counts:
        """What a pod holds that is seen bound after that. `taken` is what the others hold."""
        return self._expect([pod], self._locate([pod]), taken)[0]

    def forget(self, pod: Pod) -> None:
        """The pod has ended, so what is listed for it is free."""
        for key in (pod.metadata.uid, pod.key):
            self._strangers.pop(key, None)

    def _locate(self, pods: Sequence[Holder]) -> list[Counts]:
        """What the report says or confirms of each pod; else what was expected, if anything."""
        pods = [each._replace(expected=self._plausible(each)) for each in pods]
        held = [self._listed(each) for each in pods]
        if not self.report.listed:
            unlisted = sorted(pods, key=lambda each: not self._started(each.pod))
            for each in unlisted:
                self._confirm(each)
            for each in sorted(unlisted, key=lambda each: -each.request.total):
                self._search(each)
        return [
            cpus or self._found.get(each.pod.metadata.uid) or each.expected
            for cpus, each in zip(held, pods, strict=True)
        ]

    def _expect(self, pods: Sequence[Holder], held: list[Counts], taken: Counts) -> list[Counts]:
        """Fill in what kubelet would choose for the pods of which nothing is known."""
        machine, free = self.report.machine, _minus(self.report.capacity, self.unexplained())
        for cpus in (taken, *held):
            free = _minus(free, cpus)
        for index, each in enumerate(pods):
            if not held[index]:
                held[index] = (
                    admit(machine, free, each.request.containers)
                    or self._anywhere(free, min(each.request.total, sum(max(0, n) for n in free)))
                    or ()
                )
                free = _minus(free, held[index])
        return held

    def _plausible(self, holder: Holder) -> Counts:
        """The annotation can be edited, and the machine can have changed."""
        sizes, expected = self.report.machine.sizes, holder.expected
        if any(n > size for n, size in zip_longest(expected, sizes, fillvalue=0)):
            return ()
        if not 0 < holder.request.total <= sum(expected) <= 2 * holder.request.total:
            return ()
        return (*expected, *[0] * len(sizes))[: len(sizes)]

    def _listed(self, holder: Holder) -> Counts:
        pod = holder.pod
        keys = pod.metadata.uid, pod.metadata.annotations.get(_STATIC_UID), pod.key
        if (key := next((each for each in keys if each in self.report.listed), None)) is None:
            return ()
        self._strangers.pop(key, None)
        cpus = list(self.report.listed[key])
        # Kubelet's PodResources API leaves out the CPUs that init containers keep.
        cpus[cpus.index(max(cpus))] += max(0, holder.request.total - sum(cpus))
        if key == pod.key and holder.expected and not self._started(pod):
            return tuple(map(max, cpus, holder.expected))  # it may be an earlier pod of that name
        return tuple(cpus)

    def _confirm(self, holder: Holder) -> None:
        """Let the pod explain used CPUs, if there are enough where it was expected."""
        if holder.expected and holder.pod.metadata.uid not in self._found:
            spare = tuple(self._unlisted)
            if not self._started(holder.pod):
                spare = _minus(spare, self._foreign)
            if all(n <= have for n, have in zip(holder.expected, spare, strict=True) if n):
                self._explain(holder, holder.expected)

    def _search(self, holder: Holder) -> None:
        """Look elsewhere for a pod that the report must include: kubelet chose differently."""
        pod, total = holder.pod, holder.request.total
        if not total or pod.metadata.uid in self._found or not self._started(pod):
            return
        if holder.expected and not self._started(pod, surely=True):
            return
        enough = [(have, node) for node, have in enumerate(self._unlisted) if have >= total]
        if enough:
            nodes = range(len(self._unlisted))
            self._explain(holder, tuple([total * (node == min(enough)[1]) for node in nodes]))
        elif cpus := self._anywhere(tuple(self._unlisted), total):
            self._explain(holder, cpus)

    def _explain(self, holder: Holder, cpus: Counts) -> None:
        self._found[holder.pod.metadata.uid] = cpus
        self._unlisted[:] = _minus(self._unlisted, cpus)

    def _anywhere(self, free: Counts, cpus: int) -> Counts | None:
        lenient = self.report.machine._replace(policy=Policy.BEST_EFFORT)
        return admit(lenient, free, (Container(cpus),))

    def _started(self, pod: Pod, *, surely: bool = False) -> bool:
        """Whether kubelet admitted the pod before the report, by the node's own clock."""
        start, written_at = pod.status.start_time, self.report.written_at
        if start is None or written_at is None:
            return start is not None and not surely
        return start.timestamp() < written_at + (not surely)


def encode(cpus: Counts) -> str:
    return ",".join(f"{node}={count}" for node, count in enumerate(cpus) if count)


def expected_of(pod: Pod) -> Counts:
    """Empty if the annotation is missing or cannot be read."""
    counts = {}
    for part in pod.metadata.annotations.get(EXPECTED, "").split(",", 100):
        if not (match := _ENTRY.fullmatch(part)):
            return ()
        counts[int(match[1])] = int(match[2])
    return tuple([counts.get(node, 0) for node in range(max(counts) + 1)])


def _minus(counts: Sequence[int], less: Iterable[int]) -> Counts:
    return tuple([a - b for a, b in zip_longest(counts, less, fillvalue=0)][: len(counts)])
