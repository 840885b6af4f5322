"""`pyroclast run -i` and `-it`: the Job lasts exactly as long as the session."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from cli.common import FAILURE, Cluster
from cli.run_foreground import has_ended, last_ending, states
from cli.run_signals import Signals, tell
from pyroclast.api.job import JobPhase
from pyroclast.api.pod import PODS, Pod
from pyroclast.client import JobHandle, JobInfo, attach, exit_codes
from pyroclast.client.exit_codes import Ending
from pyroclast.client.foreground import Narrator
from pyroclast.client.spec import SESSION_PATIENCE
from pyroclast.kube.errors import KubeError, NotFoundError, UnreachableError

_KILLED = 137
_CAUSE_KNOWN_WITHIN = 5
"""Seconds. A Job's status tells a moment later why its pod was killed."""


def _early_end(job: JobInfo) -> Ending:
    """A session's pod succeeds only when it stops hearing from its client."""
    if job.phase == JobPhase.ABORTED:
        return Ending(FAILURE, "was suspended, which ends a session")
    end = exit_codes.ending(job.model)
    return end if end.code else Ending(FAILURE, "ended, as it lost touch with this client")


class Session:
    def __init__(self, cluster: Cluster, handle: JobHandle, signals: Signals) -> None:
        self._cluster, self._handle, self._signals = cluster, handle, signals

    def run(self, command: Sequence[str], *, tty: bool) -> int:
        """The exit code. The Job is deleted whatever happens."""
        try:
            end = self._await_start() or self._attach(command, tty)
        except NotFoundError:
            end = last_ending(self._cluster, self._handle)
        finally:
            fate = self._delete()
        tell(f"Job {self._handle.name} {end.text.rstrip('.')}. {fate}")
        return end.code

    def _await_start(self) -> Ending | None:
        narrator = Narrator(self._cluster, self._handle)
        for job in states(self._cluster, self._handle, narrator, self._signals):
            if self._signals.pending:
                return self._cancelled()
            if has_ended(job):
                return _early_end(job)
            if job.phase == JobPhase.RUNNING:
                break
        return None

    def _attach(self, command: Sequence[str], tty: bool) -> Ending:
        pod = self._cluster.client.get(PODS, self._handle.namespace, f"{self._handle.name}-main-0")
        try:
            if pod is None:
                raise UnreachableError("its pod is gone")
            code = asyncio.run(self._until_a_signal(pod, command, tty))
        except attach.NotStartedError as error:
            return exit_codes.not_started(str(error))
        except UnreachableError as error:
            return self._outside_cause() or Ending(FAILURE, f"was cut off: {error}")
        if code is None:
            return self._cancelled()
        cause = self._outside_cause() if code == _KILLED else None
        return cause or Ending(code, f"ended with code {code}" if code else "ended")

    async def _until_a_signal(self, pod: Pod, command: Sequence[str], tty: bool) -> int | None:
        connection = self._cluster.client.connection
        session = asyncio.create_task(attach.run_in(connection, pod, command, tty=tty))
        while not self._signals.pending:
            await asyncio.wait([session], timeout=0.1)
            if session.done():
                return session.result()
        session.cancel()
        await asyncio.wait([session])
        return None

    def _outside_cause(self) -> Ending | None:
        """Such as the time limit, or preemption."""
        deadline = time.monotonic() + _CAUSE_KNOWN_WITHIN
        with contextlib.suppress(UnreachableError):
            while time.monotonic() < deadline and not self._signals.pending:
                if has_ended(job := self._handle.info()):
                    return _early_end(job)
                self._signals.sleep(0.2)
        return None

    def _cancelled(self) -> Ending:
        return Ending(128 + self._signals.pending[0], "is cancelled")

    def _delete(self) -> str:
        try:
            return "It is deleted." if self._handle.delete() else ""
        except KubeError as error:
            return (
                f"It cannot be deleted ({error}), but ends by itself within {SESSION_PATIENCE} s."
            )
