"""A Job's record of attempts: when and where it ran, and how each run ended."""

from datetime import datetime

from pyroclast.api.attempts import FAILURES, UNEVENTFUL, Attempt, History, Outcome, PodRun
from pyroclast.api.meta import Json


def attempts(job_name: str, history: History) -> Json:
    """The latest first."""
    items = [_attempt(job_name, each) for each in reversed(history.attempts)]
    return {"items": items, "leftOut": history.left_out}


def _attempt(job_name: str, attempt: Attempt) -> Json:
    culprit = attempt.culprit
    runs = sorted(attempt.pods, key=lambda run: (run is not culprit, run.reason in UNEVENTFUL))
    return _outcome(attempt) | {
        "number": attempt.number,
        "nodes": attempt.nodes,
        "nodeCount": attempt.node_count,
        "culprit": culprit.pod_name(job_name) if culprit else None,
        "pods": [_run(job_name, run) for run in runs],
        "podsLeftOut": attempt.pods_left_out,
    }


def _run(job_name: str, run: PodRun) -> Json:
    return _outcome(run) | {"name": run.pod_name(job_name), "node": run.node}


def _outcome(outcome: Outcome) -> Json:
    return {
        "started": _seconds(outcome.started),
        "ended": _seconds(outcome.ended),
        "reason": outcome.reason,
        "failed": outcome.reason in FAILURES,
        "uneventful": outcome.reason in UNEVENTFUL,
        "phrase": outcome.phrase,
        "message": outcome.message,
        "messageLeftOut": outcome.message_left_out,
        "gpus": outcome.gpus,
        "gpuCount": outcome.gpu_count,
    }


def _seconds(when: datetime | None) -> float | None:
    return when.timestamp() if when else None
