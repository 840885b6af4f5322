"""Explains a wait that is due to maintenance, or to cordoned or quarantined devices."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from pyroclast.api import wording
from pyroclast.api.meta import rfc3339
from pyroclast.api.references import MOST_NAMED, Ref, named
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.arrays import Ints, Mask
from scheduler.devices.abilities import Cordoning
from scheduler.engine.placement.node_checks import ChecksOf, node_remedy
from scheduler.engine.placement.temporary import CAUSES, awaited_nodes
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo

_SHAPES_EXAMINED = 4


class OutOfUse:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._cordons = [k.cordons for k in cluster.device_kinds if isinstance(k, Cordoning)]

    @property
    def has_cordoned_devices(self) -> bool:
        return any(each.by_row for each in self._cordons)

    @contextmanager
    def uncordoned(self, really: bool = True) -> Iterator[None]:
        """Count slots as if no device were cordoned. Nothing that is cached may be read here."""
        with ExitStack() as stack:
            for each in self._cordons if really else ():
                stack.enter_context(each.lifted())
            yield

    def device_remedy(self, pods: Sequence[PodInfo], nodes: Mask, *, empty: bool) -> Remedy:
        """It names the cordoned devices of those nodes on which more such pods would fit."""
        copies = self._cluster.copies
        before = [copies(member.shape, empty=empty) for member in pods]
        with self.uncordoned():
            gains = [
                copies(m.shape, empty=empty) > was for m, was in zip(pods, before, strict=True)
            ]
        gained = nodes & np.logical_or.reduce(gains)
        useful, names = gained if gained.any() else nodes, self._cluster.nodes.names
        devices = sorted(
            (names[row], device)
            for each in self._cordons
            for row, states in each.by_row.items()
            if useful[row]
            for device in states
        )
        refs = tuple(Ref("GPU", device, node=node) for node, device in devices[:MOST_NAMED])
        return Remedy(Action.UNCORDON_GPUS, refs, more=len(devices) > len(refs))

    def these_devices(self, remedy: Remedy) -> str:
        """As `GPU a on node b, which is cordoned`."""
        rows = self._cluster.nodes.rows
        states = {
            each.by_row.get(rows[ref.node], {}).get(ref.name, "")
            for each in self._cordons
            for ref in remedy.objects
        }
        state = wording.listed(sorted(states - {""}), " or ")
        verb = "is" if len(remedy.objects) == 1 else "are"
        return f"{named(remedy.objects, more=remedy.more)}, which {verb} {state}"

    def for_maintenance(self, who: str, member: PodInfo, count: int, checks: ChecksOf) -> Wait:
        """For so many such pods, which cannot fit without nodes that maintenance keeps them off."""
        now, slots = self._cluster.now, self._cluster.copies(member.shape, empty=True)
        needed, until = self._first_to_reopen(member, count, slots, checks)
        words, remedies = self._maintenance(member, needed)
        waiting = Remedy(Action.WAIT_UNTIL, amount=int(until - now) + 1, until=int(until) + 1)
        summary = f"{who} cannot fit without {words}"
        return Wait(Cause.MAINTENANCE, summary, remedies=(waiting, *remedies))

    def besides(self, wait: Wait, batch: Sequence[PodInfo], checks: ChecksOf) -> Wait:
        """Add what is out of use to the reason of a batch that would fit on it right now."""
        cluster = self._cluster
        temporary = checks(batch[0]).temporary(CAUSES)
        if not (cluster.downtime.by_row or self.has_cordoned_devices or temporary):
            return wait
        counts, samples = Counter(m.shape for m in batch), {m.shape: m for m in batch}
        for shape, count in counts.most_common(_SHAPES_EXAMINED):
            member, slots = samples[shape], cluster.copies(shape, empty=False)
            if slots[checks(member).eligible()].sum() < count:
                for words, remedies in self._would_do(member, count, slots, checks):
                    more = (*wait.remedies[:1], *remedies, *wait.remedies[1:])
                    summary = f"{wait.summary} It would fit now with {words}"
                    wait = replace(wait, summary=summary).advising(*more)
                break
        return wait

    def _would_do(
        self, member: PodInfo, count: int, slots: Ints, checks: ChecksOf
    ) -> Iterator[tuple[str, list[Remedy]]]:
        cluster, eligible = self._cluster, checks(member).eligible
        if slots[eligible([Action.CANCEL_MAINTENANCE])].sum() >= count:
            yield self._maintenance(member, self._first_to_reopen(member, count, slots, checks)[0])
        if slots[released := eligible([Action.RELEASE_NODES])].sum() >= count:
            gained = released & ~eligible() & (slots > 0)
            remedy = node_remedy(Action.RELEASE_NODES, cluster.nodes, gained, None)
            yield f"{_which(remedy, 'is', 'are')} quarantined.", [remedy]
        for action in CAUSES:
            if slots[eligible([action])].sum() >= count:
                words, remedy = awaited_nodes(cluster.nodes, checks(member), [action], slots, count)
                yield words, [remedy]
        if self.has_cordoned_devices and member.shape.devices:
            nodes = eligible()
            with self.uncordoned():
                enough = cluster.copies(member.shape, empty=False)[nodes].sum() >= count
            if enough:
                remedy = self.device_remedy([member], nodes, empty=False)
                yield f"{self.these_devices(remedy)}.", [remedy]

    def _first_to_reopen(
        self, member: PodInfo, count: int, slots: Ints, checks: ChecksOf
    ) -> tuple[Mask, float]:
        """The nodes under maintenance that are back by the time that enough are, and that time."""
        cluster, eligible = self._cluster, checks(member).eligible
        closed = eligible([Action.CANCEL_MAINTENANCE]) & ~eligible() & (slots > 0)
        rows, reopens = np.flatnonzero(closed), cluster.downtime.reopens
        ends = np.array([reopens(row, cluster.now, member.run_time) for row in rows.tolist()])
        order = ends.argsort()
        missing = count - slots[eligible()].sum()
        enough = int(np.searchsorted(slots[rows[order]].cumsum(), missing))
        until = float(ends[order[min(enough, len(rows) - 1) if missing > 0 else -1]])
        closed[rows[ends > until]] = False
        return closed, until

    def _maintenance(self, member: PodInfo, nodes: Mask) -> tuple[str, list[Remedy]]:
        """The end of a sentence that names the nodes and the times, and what would help."""
        cluster, now, rows = self._cluster, self._cluster.now, np.flatnonzero(nodes).tolist()
        downtime = cluster.downtime
        start = min(downtime.by_row[row][0].start for row in rows)
        end = rfc3339(max(downtime.reopens(row, now, member.run_time) for row in rows))
        cancel = node_remedy(Action.CANCEL_MAINTENANCE, cluster.nodes, nodes, None)
        if start <= now:
            return f"{_which(cancel, 'is', 'are')} under maintenance until {end}.", [cancel]
        words = f"{_which(cancel, 'has', 'have')} maintenance from {rfc3339(start)} until {end}. "
        if member.group and member.run_time and member.run_time == member.group.rules.max_run_time:
            limit = wording.period(member.run_time)
            words += f"It may run for {limit}, its queue's limit, and so might not end before that."
        elif member.run_time:
            words += f"Its run time of {wording.period(member.run_time)} would not end before that."
        else:
            words += "It declares no run time, so it might not end before that."
        return words, [Remedy(Action.END_BEFORE_MAINTENANCE, until=int(start)), cancel]


def _which(remedy: Remedy, one: str, several: str) -> str:
    verb = one if len(remedy.objects) == 1 else several
    return f"{named(remedy.objects, more=remedy.more)}, which {verb}"
