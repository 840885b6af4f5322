"""How long work says that it will run."""

from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.job import JobSpec
from pyroclast.api.meta import parse
from pyroclast.api.pod import PodTemplate


def estimated_seconds(text: str | None) -> float | None:
    """The value of a running estimate; None if there is none that can be used."""
    try:
        seconds = parse_duration(text) if text else 0
    except DurationError:
        return None
    return seconds if seconds > 0 else None


def declared_run_time(spec: JobSpec) -> tuple[str, float | None]:
    """The field that declares it, and the time: the estimate, or else every task's deadline."""
    if seconds := estimated_seconds(spec.running_estimate):
        return "runningEstimate", seconds
    pods = (parse(task.template, PodTemplate).spec for task in spec.tasks)
    deadlines = [pod.active_deadline_seconds or 0 for pod in pods]
    if min(deadlines, default=0) <= 0:
        return "", None
    longest = max(deadlines)
    return f"tasks[{deadlines.index(longest)}].template.spec.activeDeadlineSeconds", longest
