"""How a Job that `run` made has ended, as a shell would report it."""

from typing import NamedTuple

from pyroclast.api import arrays
from pyroclast.api.attempts import FAILURES, PodRun, Reason, read_history
from pyroclast.api.job import START_FAILED, Job, JobPhase

TIMED_OUT = 124
NOT_EXECUTABLE = 126
NOT_FOUND = 127
OUT_OF_MEMORY = 137
NO_RESULT = 255
"""The Job ended in a way that gave the command no exit code."""

_START_ERROR = 128
_FIRST_TO_BLAME = (Reason.DEADLINE_EXCEEDED, Reason.OOM_KILLED, Reason.ERROR)
"""The peers of a pod that is killed exit with errors of their own."""


class Ending(NamedTuple):
    code: int
    text: str
    """To follow the Job's name."""


def ending(job: Job) -> Ending:
    """For a Job that has finished or is suspended."""
    state = job.status.state
    if job.phase == JobPhase.COMPLETED:
        return Ending(0, "completed")
    if job.phase == JobPhase.ABORTED:
        command = f"pyroclast job resume {job.metadata.name} -n {job.metadata.namespace}"
        return Ending(NO_RESULT, f"was suspended; `{command}` starts it again")
    if state.reason == Reason.TIME_LIMIT:
        return Ending(TIMED_OUT, f"was stopped. {state.message}")
    if state.reason == START_FAILED:
        return Ending(NO_RESULT, f"failed. {state.message}")
    if state.reason == arrays.TRIALS_FAILED:
        return Ending(1, f"failed: {state.message}")
    attempts = read_history(job.status).attempts
    if attempts and attempts[-1].reason in FAILURES:
        for reason in _FIRST_TO_BLAME:
            if run := next((each for each in attempts[-1].pods if each.reason == reason), None):
                return _failure(job, run)
    return Ending(NO_RESULT, f"is {job.phase}: {state.message}".removesuffix(": "))


def not_started(message: str) -> Ending:
    """From what the container runtime said of a command that it could not start."""
    cause = message.rpartition("exec: ")[2].removesuffix(": unknown").strip()
    missing = "not found" in cause or "no such file" in cause
    return Ending(NOT_FOUND if missing else NOT_EXECUTABLE, f"could not start its command: {cause}")


def _failure(job: Job, run: PodRun) -> Ending:
    who = f"pod {run.pod_name(job.metadata.name)}" if job.spec.total_replicas > 1 else "its command"
    if run.reason == Reason.DEADLINE_EXCEEDED:
        return Ending(TIMED_OUT, "was stopped at its time limit; --time sets that")
    if run.reason == Reason.OOM_KILLED:
        return Ending(OUT_OF_MEMORY, f"failed: {who} ran out of memory; ask for more with --memory")
    if run.exit_code == _START_ERROR and "exec: " in run.message:
        return not_started(run.message)
    said = f": {run.message.strip()}" if run.message.strip() else ""
    return Ending((run.exit_code or 0) % 256 or NO_RESULT, f"failed: {who} {run.phrase}{said}")
