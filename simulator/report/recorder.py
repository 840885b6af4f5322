"""Records when each Job or standalone PodGroup waits, runs and ends, and why it waits."""

from collections import Counter
from dataclasses import dataclass, field

from pyroclast.api import names
from pyroclast.api.arrays import is_array
from pyroclast.api.job import FINISHED_PHASES, JOBS, Job, JobPhase
from pyroclast.api.meta import Object, object_key
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, GroupPhase, PodGroup
from pyroclast.api.resource_claims import RESOURCE_CLAIMS
from pyroclast.api.waits import Wait
from scheduler.devices.dra.requests import keys_in_use
from scheduler.engine.state.cluster import Cluster
from simulator.cluster.jobs import owning_job
from simulator.cluster.world import World
from simulator.input.scenario import Document
from simulator.report.results import Fate, Placement, Reason, Work
from simulator.report.usage import Usage

_OVER = FINISHED_PHASES | {JobPhase.ABORTED}
_Key = tuple[str, str]


@dataclass
class _Track:
    work: Work
    inherited: bool = False
    """It had started before the simulation did."""
    live: int = 0
    since: float = 0
    """When its present run began."""
    reason: Reason | None = None
    reason_since: float = 0
    waited_for: dict[str, tuple[float, Reason]] = field(default_factory=dict)
    """For each cause, the seconds that it waited for that cause, and the first reason given."""
    problem: Reason | None = None
    state: str = "waiting"


class Recorder:
    def __init__(self, world: World, cluster: Cluster, usage: Usage) -> None:
        self.states: Counter[str] = Counter()
        """How many pieces of work are waiting, running and over."""
        self.last_change = world.start
        self.labels: dict[str, str] = {}
        """By key, a trace's own name for each Job that was made from one of its rows."""
        self._world = world
        self._cluster = cluster
        self._usage = usage
        self._tracks: dict[_Key, _Track] = {}
        self._refused: list[Work] = []
        world.subscribe(JOBS, self._job_changed)
        world.subscribe(POD_GROUPS, self._group_changed)
        world.subscribe(PODS, self._pod_changed)

    def refuse(self, document: Document, why: str) -> None:
        spec = document.body.get("spec") or {}
        self._refused.append(
            Work(
                document.label or document.metadata["name"],
                document.metadata.get("namespace", ""),
                str(spec.get("queue") or names.DEFAULT_QUEUE),
                self._clock(),
                Fate.REFUSED,
                reason=Reason("Refused", f"A cluster would refuse it: {why}."),
            )
        )
        self.states["over"] += 1
        self.last_change = self._world.now

    def evicted(self, pod: Pod) -> None:
        self._usage.evicted(pod)
        if track := self._tracks.get(_key_of(pod)):
            track.work.evictions += 1

    def waits(self, key: str, wait: Wait | None) -> None:
        """Record the new pending reason of the PodGroup with that key, or that it has none."""
        group = self._world.all(POD_GROUPS).get(key)
        track = self._tracks.get(_key_of(group) if group else ("PodGroup", key))
        if track and (wait or track.reason):
            self._close_reason(track)
            track.reason = _reason(wait) if wait else None

    def finish(self, end: float, *, cut_short: bool) -> list[Work]:
        """Every piece of work, in the order of submission."""
        for track in self._tracks.values():
            work = track.work
            self._close_reason(track)
            if track.live:
                _add_run(work, track.since, end)
            if work.finished is None:
                work.fate = _unfinished(track, cut_short)
            longest = max(track.waited_for.values(), key=lambda each: each[0], default=(0, None))[1]
            current = (track.problem or track.reason) if work.finished is None else None
            work.reason = current or longest
            if work.started is not None and not track.inherited:
                work.waited = round(work.started - work.submitted, 3)
        everything = [*(track.work for track in self._tracks.values()), *self._refused]
        return sorted(everything, key=lambda work: work.submitted)

    def _clock(self, when: float | None = None) -> float:
        return round((self._world.now if when is None else when) - self._world.start, 3)

    def _open(self, key: _Key, name: str, queue: str, subject: Object) -> _Track:
        if key not in self._tracks:
            created = subject.metadata.created
            old = 0 < created < self._world.start
            work = Work(
                name, subject.metadata.namespace, queue, self._clock(created if old else None)
            )
            self._tracks[key] = _Track(work)
            self.states["waiting"] += 1
            self.last_change = self._world.now
        return self._tracks[key]

    def _job_changed(self, old: Job | None, job: Job | None) -> None:
        if job is None or is_array(job):
            return
        if job.phase in _OVER and ("Job", job.key) not in self._tracks:
            return
        name = self.labels.get(job.key, job.metadata.name)
        track, state = self._open(("Job", job.key), name, job.queue, job), job.status.state
        blocked = state.reason in ("FailedCreate", "InvalidJob", "PluginError", "PodGroupError")
        track.problem = Reason(state.reason, state.message) if blocked else None
        if job.phase in _OVER:
            self._end(track, Fate.COMPLETED if job.phase == JobPhase.COMPLETED else Fate.FAILED)

    def _group_changed(self, old: PodGroup | None, group: PodGroup | None) -> None:
        if group is None or owning_job(group):
            return
        key, over = _key_of(group), group.phase == GroupPhase.COMPLETED
        if over and key not in self._tracks:
            return
        owner = group.metadata.controller
        generated = owner and group.metadata.name == f"podgroup-{owner.uid}"
        name = owner.name if owner and generated else group.metadata.name
        track = self._open(key, name, group.queue, group)
        track.work.queue = group.queue
        if over:
            self._end(track, Fate.FAILED if group.status.failed else Fate.COMPLETED)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and not old and new.group_key and not (new.finished or owning_job(new)):
            name = new.group_key.partition("/")[2]
            self._open(_key_of(new), name, names.DEFAULT_QUEUE, new)  # its PodGroup may never come
        before = _key_of(old) if old and is_on_node(old) else None
        after = _key_of(new) if new and is_on_node(new) else None
        if before == after:
            return
        if before and (track := self._tracks.get(before)) and track.live:
            track.live -= 1
            if not track.live:
                _add_run(track.work, track.since, self._clock())
            self._update_state(track)
        if new and after and (track := self._tracks.get(after)):
            self._pod_bound(track, new)

    def _pod_bound(self, track: _Track, pod: Pod) -> None:
        work, began = track.work, pod.status.start_time
        track.live += 1
        if track.live == 1:
            track.since = self._clock()
        if work.started is None:
            track.inherited = began is not None
            work.started = self._clock(began.timestamp() if began else None)
        info = self._cluster.members[pod.metadata.uid]
        cards = [part.uuid for slices in info.assignment for part in slices]
        claims = map(self._world.all(RESOURCE_CLAIMS).get, keys_in_use(pod))
        cards += [each.id for claim in claims if claim for each in claim.allocated]
        work.placements[pod.metadata.name] = Placement(pod.spec.node_name, cards)
        self._update_state(track)

    def _end(self, track: _Track, fate: Fate) -> None:
        if track.work.finished is None:
            track.work.finished, track.work.fate = self._clock(), fate
            self._close_reason(track)
            track.reason = None
            self._update_state(track)

    def _update_state(self, track: _Track) -> None:
        self.states[track.state] -= 1
        over = track.work.finished is not None
        track.state = "over" if over else "running" if track.live else "waiting"
        self.states[track.state] += 1
        self.last_change = self._world.now

    def _close_reason(self, track: _Track) -> None:
        now = self._world.now
        if (reason := track.reason) and now > track.reason_since:
            seconds, first = track.waited_for.get(reason.cause, (0.0, reason))
            track.waited_for[reason.cause] = seconds + now - track.reason_since, first
        track.reason_since = now


def _key_of(each: Pod | PodGroup) -> _Key:
    if job := owning_job(each):
        return "Job", job
    name = each.metadata.annotations.get(names.GROUP_NAME, "") if isinstance(each, Pod) else None
    return "PodGroup", each.key if name is None else object_key(each.metadata.namespace, name)


def is_on_node(pod: Pod | None) -> bool:
    return pod is not None and bool(pod.spec.node_name) and not pod.finished


def _add_run(work: Work, since: float, until: float) -> None:
    if work.runs and work.runs[-1][1] == since and not work.evictions:
        since = work.runs.pop()[0]  # the next stage followed at once
    work.runs.append((since, until))


def _unfinished(track: _Track, cut_short: bool) -> Fate:
    if track.live:
        return Fate.RUNNING
    if track.work.started is not None:
        return Fate.STALLED
    return Fate.WAITING if cut_short else Fate.NEVER_STARTS


def _reason(wait: Wait) -> Reason:
    """Without the clock times of the stored message, which mean nothing in virtual time."""
    counted = "; ".join(f"{count} {why}" for why, count in wait.nodes)
    nodes = f" Nodes ruled out: {counted}." if counted else ""
    return Reason(wait.cause.value, wait.summary + nodes, wait.advice)
