"""Turns changes to pods into usage. It does no I/O and has no clock, so the simulator uses it too.

A pod is charged from its start to its end by its own timestamps, so the result does not depend on
when a change is seen. Running pods are counted up to `until`. One that turns out to have ended
before that gets the difference back.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from controllers.usage import runs
from controllers.usage.payers import Payers, cpus_and_memory
from controllers.usage.sharing import SharedClaims, Span
from pyroclast.api.pod import Pod
from pyroclast.usage import tables
from pyroclast.usage.record import Charge, Checkpoint, Pods, rows_of
from pyroclast.usage.tables import Account, Ledger, Table

_RESTART_WINDOW = 900
"""Seconds after an eviction in which the rest of its gang can still end because of it."""
_BIND_DISORDER = 5
"""Seconds by which binds can be stored in another order than that of their timestamps."""


@dataclass(slots=True)
class _Run:
    charge: Charge
    start: int = 0
    lost: bool = False


class Meter:
    def __init__(self, payers: Payers, scheduler_names: Collection[str], last: Checkpoint) -> None:
        self.ledger: Ledger = last.latest.ledger()
        self.changed = False
        """Whether a pod was bound, started or ended since the last checkpoint."""
        self.charged: Table = {}
        """All that was charged since its reader last emptied it."""
        self._payers = payers
        self._served = scheduler_names
        self._since, self._until = last.since, last.until
        self._bound_before = self._latest_bind = last.bound_before
        self._counted = {key: (bound, 0) for key, bound in last.counted.items()}
        self._evictions = dict(last.evictions)
        self._runs: dict[str, _Run] = {}
        self._uncertain: dict[str, Pod] = {}
        self._guessed_earlier = set(last.guessed)
        payers.claims.recall(last.reserved, last.until)
        self._rates: Table = {}
        self._sharers: Counter[Account] = Counter()
        evicted = set(last.evicted)
        for each in last.pods:
            for key, start in each.starts.items():
                self._runs[key] = _Run(each.charge, start, key in evicted)
                if start:
                    self._change_rates(each.charge, 1)
        self._shared = SharedClaims(last.claims, self._shift)
        for charge in self._shared.running():
            self._change_rates(charge, 1)

    @property
    def running(self) -> bool:
        return bool(self._rates)

    def observe(self, pod: Pod, now: int, *, gone: bool = False) -> None:
        """Take a pod's latest state, or its last. Taking one again changes nothing."""
        if not pod.spec.node_name:
            return
        self._payers.claims.bound(pod)
        if pod.spec.scheduler_name not in self._served:
            return
        key, over = runs.pod_id(pod), gone or pod.finished
        if run := self._runs.get(key):
            if key in self._guessed_earlier:
                self._guessed_earlier.remove(key)
                self._uncertain[key] = pod
            self._revise(key, run, pod, now)
        elif key in self._counted or (pod.finished and runs.bound_at(pod) < self._bound_before):
            return
        else:
            run = self._open(key, pod)
        if not run.start and (start := runs.started_at(pod)):
            self._start(run, max(self._since, min(start, now)))
            self._shared.start(key, run.start)
            if start > self._evictions.get(pod.group_key or "", start):
                del self._evictions[pod.group_key or ""]  # the evicted pod has been replaced
        if not run.lost and (over or pod.terminating):
            run.lost = self._is_lost(run, pod, now)
        if over:
            self._close(key, min(now, runs.ended_at(pod, now)))
            self._counted[key] = runs.bound_at(pod), int(pod.metadata.resource_version or 0)

    def evicted(self, pod: Pod, at: int) -> None:
        """Note that the pod's work is lost, and that the rest of its gang may follow."""
        if (run := self._runs.get(runs.pod_id(pod))) and not runs.is_service(pod):
            run.lost = self.changed = True
            if run.start and pod.group_key:
                self._evictions[pod.group_key] = at

    def close_missing(self, present: Collection[str], outcomes: dict[str, Pod]) -> None:
        """End the pods that went unseen: as the webhook noted, or else when they were last seen."""
        for key in [key for key in self._runs if key not in present]:
            last = outcomes.get(key)
            self._close(key, runs.ended_at(last, self._until) if last else self._until)

    def advance(self, now: int) -> None:
        """Count the running pods up to now."""
        for key, pod in list(self._uncertain.items()):
            self._revise(key, self._runs[key], pod, now)
        if now > self._until:
            for account, rate in self._rates.items():
                self.ledger.accrue(account, rate[:3], self._until, now, now)
                tables.add(self.charged, account, rate[:3], now - self._until)
            self._until = now
        self._payers.forget_deleted(now)

    def checkpoint(self, pods_version: int) -> Checkpoint:
        """Its own state, without the ledger. Call it only between two whole lists of pods."""
        latest = min(self._latest_bind, self._until)  # a kubelet's clock can be ahead
        self._bound_before = max(self._bound_before, latest - _BIND_DISORDER)
        self._counted = {
            key: (bound, version)
            for key, (bound, version) in self._counted.items()
            if bound >= self._bound_before or version > pods_version
        }
        recent = self._until - _RESTART_WINDOW
        self._evictions = {key: at for key, at in self._evictions.items() if at >= recent}
        alike: dict[Charge, dict[str, int]] = {}
        for key, run in self._runs.items():
            alike.setdefault(run.charge, {})[key] = run.start
        self.changed = False
        return Checkpoint(
            self._since,
            self._until,
            rates=rows_of(self._rates, digits=9),
            pods=[Pods(*each) for each in alike.items()],
            evicted=[key for key, run in self._runs.items() if run.lost],
            evictions=dict(self._evictions),
            bound_before=self._bound_before,
            counted={key: bound for key, (bound, _) in self._counted.items()},
            claims=self._shared.checkpoint(self._until),
            reserved=self._payers.claims.unbilled(),
            guessed=list(self._uncertain),
        )

    def _open(self, key: str, pod: Pod) -> _Run:
        self._runs[key] = run = _Run(self._payers.charge(pod))
        self._shared.use(key, self._payers.shared_charges(pod), 0)
        self._latest_bind = max(self._latest_bind, runs.bound_at(pod))
        self.changed = True
        if not self._payers.knows(pod):
            self._uncertain[key] = pod
        return run

    def _revise(self, key: str, run: _Run, pod: Pod, now: int) -> None:
        """Correct a charge that was a guess, or change it from now on for a resized pod."""
        if key in self._uncertain and self._payers.knows(pod):
            del self._uncertain[key]
            self._recharge(run, self._payers.charge(pod), run.start)
            self._shared.use(key, self._payers.shared_charges(pod), run.start)
        elif not (pod.finished or pod.terminating):
            (account, (gpus, *size)), *others = run.charge
            cpus, memory = cpus_and_memory(pod)
            if size != [cpus, memory]:
                self._recharge(run, ((account, (gpus, cpus, memory)), *others), now)

    def _recharge(self, run: _Run, charge: Charge, since: int) -> None:
        if run.start:
            self._stop(run, max(run.start, since))
        run.charge = charge
        if run.start:
            self._start(run, max(run.start, since))

    def _is_lost(self, run: _Run, pod: Pod, now: int) -> bool:
        if (at := runs.evicted_at(pod, now)) is not None:
            self.evicted(pod, at)
            return run.lost
        at, payer = self._evictions.get(pod.group_key or ""), self._payers.payer(pod)
        if at is None or payer is None or runs.is_service(pod):
            return False
        if not run.start <= at <= runs.ended_at(pod, now) <= at + _RESTART_WINDOW:
            return False
        if pod.finished and not pod.terminating:
            return pod.status.phase == "Failed" and (payer.gang or payer.restarts_whole)
        return payer.restarts_whole

    def _start(self, run: _Run, at: int) -> None:
        run.start, self.changed = at, True
        self._change_rates(run.charge, 1)
        self._accrue(run.charge, at, self._until)

    def _stop(self, run: _Run, at: int) -> None:
        self._change_rates(run.charge, -1)
        self._accrue(run.charge, self._until, at)

    def _close(self, key: str, at: int) -> None:
        run, self.changed = self._runs.pop(key), True
        self._uncertain.pop(key, None)
        shared = self._shared.end(key, end := max(run.start, at))
        if run.start:
            self._stop(run, end)
            for charge, start in [(run.charge, run.start), *shared] if run.lost else ():
                self._accrue(charge, start, end, lost=True)

    def _shift(self, charge: Charge, old: Span | None, new: Span | None) -> None:
        """Count a charge for the new time instead of the old."""
        for span, sign in ((new, 1), (old, -1)):
            if span and span.end is None:
                self._change_rates(charge, sign)
        first = min(span.start for span in (old, new) if span)
        old, new = old or Span(first, first), new or Span(first, first)
        self._accrue(charge, new.start, old.start)
        self._accrue(charge, old.end or self._until, new.end or self._until)

    def _accrue(self, charge: Charge, start: int, end: int, *, lost: bool = False) -> None:
        for account, size in charge if start != end else ():
            rate = (0.0, 0.0, 0.0, *size) if lost else size
            self.ledger.accrue(account, rate, start, end, max(start, end))
            tables.add(self.charged, account, rate, end - start)

    def _change_rates(self, charge: Charge, sign: int) -> None:
        for account, size in charge:
            tables.add(self._rates, account, size, sign)
            self._sharers[account] += sign
            if not self._sharers[account]:
                del self._sharers[account], self._rates[account]
