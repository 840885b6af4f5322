"""Kubelets and device plugins that take every pod at once and run it for its stated time."""

from contextlib import suppress

from msgspec.structs import replace

from pyroclast.api import names
from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.job import JOBS
from pyroclast.api.meta import moment
from pyroclast.api.pod import (
    PODS,
    Condition,
    ContainerState,
    ContainerStatus,
    Pod,
    PodStatus,
    StateDetail,
)
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES, time_limit
from pyroclast.gpus.annotations import DevicePlugin
from sandbox.nodes.script import Script, ScriptError, read_script
from simulator.cluster.world import World

_KILLED = 137
_READY = [Condition("Ready", "True")]


class Kubelets:
    def __init__(
        self, world: World, protocols: tuple[DevicePlugin, ...], run_time: float | None
    ) -> None:
        self.untimed: set[str] = set()
        """The UIDs of batch pods that declared no run time."""
        self._world = world
        self._dialects = protocols
        self._run_time = run_time
        self._timers: dict[str, int] = {}
        world.subscribe(PODS, self._pod_changed)

    def delete(self, seen: Pod) -> None:
        pod = self._world.current(PODS, seen)
        if pod and not pod.terminating:
            metadata = replace(pod.metadata, deletion_timestamp=moment(self._world.now))
            self._world.put(PODS, replace(pod, metadata=metadata))

    def _pod_changed(self, old: Pod | None, pod: Pod | None) -> None:
        world = self._world
        if pod is None:
            return
        if pod.terminating and not (old and old.terminating):
            if (ticket := self._timers.pop(pod.metadata.uid, None)) is not None:
                world.cancel(ticket)
            running = pod.spec.node_name and not pod.finished
            world.at(
                world.now + (_script(pod).terminate_for if running else 0), world.remove, PODS, pod
            )
        elif pod.spec.node_name and not (old and old.spec.node_name):
            world.at(world.now, self._accept, pod)

    def _live(self, seen: Pod) -> Pod | None:
        self._timers.pop(seen.metadata.uid, None)
        pod = self._world.current(PODS, seen)
        return pod if pod and not (pod.terminating or pod.finished) else None

    def _accept(self, seen: Pod) -> None:
        if not (stored := self._live(seen)):
            return
        world, pod = self._world, stored
        for protocol in self._dialects:
            if protocol.lure(pod.metadata.annotations):
                served = {protocol.to_allocate: "", f"{protocol.prefix}bind-phase": "success"}
                metadata = replace(pod.metadata, annotations=pod.metadata.annotations | served)
                pod = replace(pod, metadata=metadata)
        script = _script(pod)
        if pod.status.phase == "Running":
            if pod is not stored:
                world.put(PODS, pod)
            since = pod.status.start_time
            self._set_end(pod, script, since.timestamp() if since else world.now)
        elif delay := script.start_after:
            pod = world.put(PODS, replace(pod, status=PodStatus(start_time=moment(world.now))))
            self._timers[pod.metadata.uid] = world.at(world.now + delay, self._start_late, pod)
        else:
            self._start(pod, script)

    def _start_late(self, seen: Pod) -> None:
        if pod := self._live(seen):
            self._start(pod, _script(pod))

    def _start(self, pod: Pod, script: Script) -> None:
        world = self._world
        since = pod.status.start_time or moment(world.now)
        status = PodStatus("Running", start_time=since, conditions=_READY)
        self._set_end(world.put(PODS, replace(pod, status=status)), script, world.now)

    def _set_end(self, pod: Pod, script: Script, since: float) -> None:
        if script.exit_code and pod.spec.restart_policy != "Never":
            return  # its containers are restarted in place, for ever
        seconds, exit_code = self._seconds(pod, script), script.exit_code
        if (limit := self._time_limit(pod)) and (seconds is None or seconds > limit):
            seconds, exit_code = limit, _KILLED
        if seconds is not None:
            ticket = self._world.at(since + seconds, self._end, pod, exit_code)
            self._timers[pod.metadata.uid] = ticket

    def _time_limit(self, pod: Pod) -> float | None:
        """That of its queue, unless the pod belongs to a Job, which its controller ends."""
        owner = pod.metadata.controller
        if owner and JOBS.is_target_of(owner):
            return None
        group = self._world.all(POD_GROUPS).get(pod.group_key or "")
        return time_limit(self._world.all(QUEUES), group.queue) if group else None

    def _seconds(self, pod: Pod, script: Script) -> float | None:
        """How long the pod runs; None if it never ends.

        In order of preference: its simulated run time, its PodGroup's estimate, its deadline, and
        for a batch pod `--run-time`.
        """
        if script.run_for is not None:
            return script.run_for
        if group := self._world.all(POD_GROUPS).get(pod.group_key or ""):
            with suppress(DurationError):
                return parse_duration(group.metadata.annotations.get(names.RUNNING_ESTIMATE, ""))
        if pod.spec.active_deadline_seconds:
            return pod.spec.active_deadline_seconds
        owner = pod.metadata.controller
        if pod.spec.restart_policy == "Always" and not (owner and JOBS.is_target_of(owner)):
            return None
        if not (group and time_limit(self._world.all(QUEUES), group.queue)):
            self.untimed.add(pod.metadata.uid)
        return self._run_time

    def _end(self, seen: Pod, exit_code: int) -> None:
        if pod := self._live(seen):
            state = ContainerState(terminated=StateDetail(exit_code=exit_code))
            status = PodStatus(
                "Failed" if exit_code else "Succeeded",
                start_time=pod.status.start_time,
                container_statuses=[ContainerStatus(state=state)],
            )
            self._world.put(PODS, replace(pod, status=status))


def _script(pod: Pod) -> Script:
    """Users' files are checked as they are read, so only a snapshot's pod can have a bad one."""
    try:
        return read_script(pod)
    except ScriptError:
        return Script()
