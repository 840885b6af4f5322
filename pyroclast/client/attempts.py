"""A Job's history, as lines for a terminal and as data."""

from collections.abc import Iterator, Mapping
from datetime import datetime

import msgspec

from pyroclast.api.attempts import UNEVENTFUL, Attempt, Outcome, PodRun, read_history
from pyroclast.api.duration import format_duration
from pyroclast.api.job import Job
from pyroclast.api.meta import Json, rfc3339
from pyroclast.terminal import printable

_BRIEF = 3
"""How many attempts, pods of each and lines of a message the brief form shows."""


def attempt_lines(job: Job, *, brief: bool = False, latest: int = _BRIEF) -> list[str]:
    """The attempts, earliest first, in lines that are safe to print. Empty if it has not run.

    The `brief` form has only the `latest` few, and no pod that simply completed.
    """
    history = read_history(job.status)
    shown = history.attempts[-latest:] if brief else history.attempts
    lines = []
    if brief and (earlier := history.total - len(shown)):
        command = f"pyroclast job view {job.metadata.name} -n {job.metadata.namespace}"
        lines.append(f"{_some(earlier, 'earlier attempt')}: see `{command}`.")
    elif history.left_out:
        dropped = _some(history.total - len(shown), "attempt")
        lines.append(f"Left out: {dropped} ({_tally(history.left_out)}).")
    for attempt in shown:
        lines += _attempt(job.metadata.name, attempt, brief)
    return [printable(line) for line in lines]


def attempt_data(job: Job) -> Json:
    """The history for `-o json`, with every field present."""
    history = read_history(job.status)
    return {
        "attempts": [_attempt_data(job.metadata.name, each) for each in history.attempts],
        "attemptsLeftOut": history.left_out,
    }


def _attempt(job_name: str, attempt: Attempt, brief: bool) -> Iterator[str]:
    culprit = attempt.culprit
    subject = f"pod {culprit.pod_name(job_name)} " if culprit else "it "
    yield f"Attempt {attempt.number}: {subject}{attempt.phrase}."
    yield f"  Time: {_span(attempt)}"
    if attempt.nodes:
        yield f"  Nodes: {_listed(attempt.nodes, attempt.node_count)}"
    if attempt.gpu_count:
        yield f"  GPUs: {_listed(attempt.gpus, attempt.gpu_count)}"
    yield from _message(attempt, "  ", brief)
    if sum(attempt.counts.values()) == 1 and attempt.ended and attempt.pods:
        if not culprit and attempt.pods[0].reason == attempt.reason:
            yield from _message(attempt.pods[0], "  ", brief)
        if culprit or attempt.pods[0].reason == attempt.reason:
            return
    runs = attempt.pods
    if brief:
        runs = [run for run in runs if run.reason not in UNEVENTFUL and run is not culprit][:_BRIEF]
    if attempt.counts:
        left_out = f"; {attempt.pods_left_out} not listed" if attempt.pods_left_out else ""
        yield f"  Pods that ended: {_tally(attempt.counts)}{'' if brief else left_out}"
    for run in runs:
        yield f"    {run.pod_name(job_name)} {run.phrase}{_place(run)}, {_span(run)}"
        if run is not culprit:
            yield from _message(run, "      ", brief)


def _message(outcome: Outcome, indent: str, brief: bool) -> Iterator[str]:
    """Each line is behind a bar, so that none can pass for the command's own."""
    lines = outcome.message.rstrip().replace("\r\n", "\n").split("\n") if outcome.message else []
    if brief and len(lines) > _BRIEF:
        lines = lines[-_BRIEF:]
        yield f"{indent}Message (its last {_BRIEF} lines):"
    elif outcome.message_left_out:
        yield f"{indent}Message (without its first {outcome.message_left_out} bytes):"
    elif lines:
        yield f"{indent}Message:"
    yield from (f"{indent}| {line.expandtabs()}" for line in lines)


def _place(run: PodRun) -> str:
    restarts = f" after {_some(run.restarts, 'restart')}" if run.restarts else ""
    gpus = f" ({', '.join(run.gpus)})" if run.gpus else ""
    return f"{restarts} on {run.node}{gpus}" if run.node else restarts


def _span(outcome: Outcome) -> str:
    started, ended = outcome.started, outcome.ended
    if started and ended:
        seconds = max(0, ended.timestamp() - started.timestamp())
        return f"{_time(started)} to {_time(ended)} ({format_duration(seconds)})"
    return f"since {_time(started)}" if started else f"until {_time(ended)}"


def _time(when: datetime | None) -> str:
    return rfc3339(when.timestamp()) if when else "an unknown time"


def _listed(names: list[str], count: int) -> str:
    if not names:
        return str(count)
    more = f" and at least {count - len(names)} more" if count > len(names) else ""
    return ", ".join(names) + more


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in counts.items())


def _some(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _attempt_data(job_name: str, attempt: Attempt) -> Json:
    data, culprit = _fields(attempt), attempt.culprit
    del data["cause"]
    return data | {
        "pod": culprit.pod_name(job_name) if culprit else None,
        "pods": [{"name": run.pod_name(job_name)} | _fields(run) for run in attempt.pods],
        "podsLeftOut": attempt.pods_left_out,
    }


def _fields(outcome: Outcome) -> Json:
    fields = msgspec.structs.fields(outcome)
    data = {each.encode_name: msgspec.to_builtins(getattr(outcome, each.name)) for each in fields}
    evictor = outcome.evicted_by
    return data | {"evictedBy": msgspec.structs.asdict(evictor) if evictor else None}
