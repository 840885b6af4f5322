"""`pyroclast run` in the foreground: follows a Job to its end, and gives its exit code."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator

from cli.common import FAILURE, Cluster
from cli.job_logs import for_terminal
from cli.run_signals import CONFIRM_WITHIN, Signals, tell
from cli.running import PIPE_CLOSED
from pyroclast.api import arrays
from pyroclast.api.job import JobPhase
from pyroclast.client import JobHandle, JobInfo, LogError, waiting
from pyroclast.client.exit_codes import Ending, ending
from pyroclast.client.foreground import Narrator
from pyroclast.client.log_sources import Choice
from pyroclast.client.logs import LogReader
from pyroclast.client.outages import Outages
from pyroclast.kube.errors import ApiError, KubeError, NotFoundError, UnreachableError

_SHORTEST_PAUSE = 0.1
_LONGEST_PAUSE = 2.0


def states(
    cluster: Cluster, handle: JobHandle, narrator: Narrator, signals: Signals
) -> Iterator[JobInfo]:
    """The Job, again and again and after each signal. Raises `NotFoundError` once it is gone."""
    began, outages = time.monotonic(), Outages(cluster.warn)
    while True:
        try:
            if not signals.pending:
                for line in narrator.news(handle.info()):
                    tell(line)
                outages.end()
        except NotFoundError:
            raise
        except (UnreachableError, ApiError) as error:
            if not outages.explain(error):
                raise
            outages.report(error)
        yield handle.last_seen
        signals.sleep(min(_SHORTEST_PAUSE + (time.monotonic() - began) / 20, _LONGEST_PAUSE))


def has_ended(job: JobInfo) -> bool:
    return arrays.has_ended(job.model) or job.phase == JobPhase.ABORTED


def last_ending(cluster: Cluster, handle: JobHandle) -> Ending:
    """For a Job that is gone. It may have finished first."""
    last = waiting.last_state(cluster, handle.last_seen)
    return ending(last.model) if arrays.has_ended(last.model) else Ending(FAILURE, "was deleted")


class _Output(threading.Thread):
    """Copies the command's log to standard output. A slow reader holds up nothing else."""

    def __init__(self, cluster: Cluster, job: JobInfo) -> None:
        super().__init__(daemon=True)
        # A task that has a policy of its own runs the command, and the others only serve it.
        tasks = tuple(task.name for task in job.model.spec.tasks if task.policies)
        self._reader = LogReader(cluster, job, Choice(job.model, tasks), cluster.warn)
        self.failure: Exception | None = None

    def run(self) -> None:
        try:
            on_terminal = sys.stdout.isatty()
            for line in self._reader.follow():
                rest = for_terminal(line) if on_terminal else line
                while rest:  # Python's buffer has a lock, which would keep the process from exiting
                    rest = rest[os.write(sys.stdout.fileno(), rest) :]
        except LogError:
            pass  # No container ever started. The Job's ending says why.
        except Exception as error:
            self.failure = error


class Foreground:
    def __init__(self, cluster: Cluster, handle: JobHandle, signals: Signals) -> None:
        self._cluster, self._handle, self._signals = cluster, handle, signals
        self._narrator = Narrator(cluster, handle)
        self._output = _Output(cluster, handle.last_seen)
        self._named = f"{handle.name} -n {handle.namespace}"

    def follow(self) -> int:
        """The exit code."""
        self._output.start()
        try:
            for job in states(self._cluster, self._handle, self._narrator, self._signals):
                if has_ended(job):
                    break
                if (code := self._interruption()) is not None:
                    return code
            return self._finish(ending(self._handle.last_seen.model))
        except NotFoundError:
            return self._finish(last_ending(self._cluster, self._handle))
        except KubeError as error:
            tell(f"Error: {error}")
            return self._leave(FAILURE)

    def _finish(self, end: Ending) -> int:
        while self._output.is_alive() and not self._signals.pending:
            self._output.join(_SHORTEST_PAUSE)
        code = self._output_failure()
        if self._output.is_alive():
            code = 128 + self._signals.pending[0]
        tell(f"Job {self._handle.name} {end.text.rstrip('.')}.")
        return end.code or code or 0

    def _interruption(self) -> int | None:
        signals = self._signals
        while signals.pending:
            number = signals.pending.popleft()
            if number not in (signal.SIGINT, signal.SIGTERM):
                return self._leave(128 + number)
            by_hand = number == signal.SIGINT and (os.isatty(0) or os.isatty(2))
            if not (by_hand and self._narrator.has_run) or signals.awaits_confirmation:
                return self._cancel(128 + number)
            signals.ask_for_confirmation()
            tell(
                f"Job {self._handle.name} goes on. Press Ctrl-C again within {CONFIRM_WITHIN} s"
                " to stop it, or Ctrl-\\ to leave it running."
            )
        # Ctrl-C also ends the reader of a pipe, which must not decide before the user has.
        if not signals.awaits_confirmation and (code := self._output_failure()):
            return self._leave(code)
        return None

    def _output_failure(self) -> int | None:
        if (failure := self._output.failure) is None:
            return None
        if isinstance(failure, BrokenPipeError):
            return PIPE_CLOSED
        tell(f"Error: cannot pass the log on: {failure}")
        return FAILURE

    def _cancel(self, code: int) -> int:
        """An array is only suspended, so that its finished trials are not lost."""
        handle = self._handle
        try:
            if self._narrator.has_run and arrays.is_array(handle.last_seen.model):
                handle.suspend()
                how = f"`pyroclast job resume {self._named}` runs its unfinished trials"
                tell(f"Job {handle.name} is suspended; {how}.")
            else:
                handle.delete()
                tell(f"Job {handle.name} is cancelled and deleted.")
        except KubeError as error:
            tell(f"Error: cannot stop the Job: {error}")
            return self._leave(FAILURE)
        return code

    def _leave(self, code: int) -> int:
        tell(
            f"Job {self._handle.name} goes on. Follow it with `pyroclast job logs -f"
            f" {self._named}`, or stop it with `pyroclast job delete {self._named}`."
        )
        return code
