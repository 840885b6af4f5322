"""The next thing that happens to a pod on a simulated node, as a pure function."""

from dataclasses import dataclass

from pyroclast.api.meta import Json
from pyroclast.api.pod import Pod
from sandbox.nodes import status
from sandbox.nodes.script import Script

_TERMINATED = 143
_KILLED = 137
_LONGEST_BACK_OFF = 300


@dataclass
class Clock:
    """When things happened to a pod. Its status has the same times, but only to the second."""

    admitted: float
    started: float
    deleted: float | None = None

    @classmethod
    def of(cls, pod: Pod, now: float) -> "Clock":
        admitted = pod.status.start_time.timestamp() if pod.status.start_time else now
        return cls(admitted, status.running_since(pod) or now)


@dataclass(frozen=True)
class Step:
    """At most one of: write a status, remove the pod, or look again after `wait` seconds."""

    status: Json | None = None
    remove: bool = False
    wait: float | None = None


def next_step(pod: Pod, script: Script, clock: Clock, now: float) -> Step:
    if pod.terminating:
        return _terminate(pod, script, clock, now)
    if pod.finished:
        return Step()
    limit = pod.spec.active_deadline_seconds
    deadline = None if limit is None else clock.admitted + limit
    if deadline is not None and now >= deadline:
        message = "Pod was active on the node longer than the specified deadline"
        why = {"reason": "DeadlineExceeded", "message": message}
        return Step(status.ended(pod, _KILLED, now) | why)
    if pod.status.phase == "Pending":
        due: float | None = clock.admitted + script.start_after
        if now >= clock.admitted + script.start_after:
            return Step(status.running(pod, now))
        if not pod.status.start_time:
            return Step(status.creating(pod, now))
    else:
        due = _exit_time(pod, script, clock)
        if script.exit_now is not None:
            return _exit(pod, script.exit_now, now)
        if due is not None and now >= due:
            return _exit(pod, script.exit_code, now)
    times = [each - now for each in (due, deadline) if each is not None]
    return Step(wait=min(times, default=None))


def _exit_time(pod: Pod, script: Script, clock: Clock) -> float | None:
    """A container that keeps exiting runs ever longer, which stands in for kubelet's back-off."""
    if script.run_for is None:
        return None
    back_off = min(0.1 * (2 ** min(status.restarts(pod), 20) - 1), _LONGEST_BACK_OFF)
    return clock.started + max(script.run_for, back_off)


def _exit(pod: Pod, code: int, now: float) -> Step:
    policy = pod.spec.restart_policy
    if policy == "Always" or (policy == "OnFailure" and code):
        return Step(status.restarted(pod, code, now))
    return Step(status.ended(pod, code, now))


def _terminate(pod: Pod, script: Script, clock: Clock, now: float) -> Step:
    """As kubelet does since 1.27, give the pod a final phase before removing it."""
    if pod.finished:
        return Step(remove=True)
    if pod.status.phase == "Pending":
        return Step(status.ended(pod, _KILLED, now))
    if script.exit_now is not None:
        return Step(status.ended(pod, script.exit_now, now))
    left = (clock.deleted or now) + script.terminate_for - now
    return Step(wait=left) if left > 0 else Step(status.ended(pod, _TERMINATED, now))
