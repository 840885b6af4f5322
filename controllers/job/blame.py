"""Which of a Job's failures may be the hardware's fault, and where its retries should not go."""

from functools import lru_cache

from controllers.job.history_limits import FIRST_RUNS
from controllers.job.record import Slot
from pyroclast.api.attempts import (
    FAILURES,
    HISTORY_KEY,
    UNEVENTFUL,
    Attempt,
    PodRun,
    Reason,
    read_history,
)
from pyroclast.api.failed_on import Place, encode_places
from pyroclast.api.job import JobStatus

_PEERS_FOLLOW_WITHIN = 35 * 60
"""Collective libraries wait for up to half an hour for a rank that has died."""
_NOTICED_WITHIN: dict[str, int] = {Reason.NODE_LOST: 15 * 60}
_DELETED_WITHIN = 60
"""An eviction or a lost node is recorded when the pod is gone, which may be after its peers."""
_AVOIDED = (Reason.ERROR, Reason.OOM_KILLED, Reason.NODE_LOST)


def follows_another(run: PodRun, attempt: Attempt) -> bool:
    """Whether the pod may have died only because another pod of its attempt was lost first."""
    troubles = [each for each in attempt.pods if each.reason not in UNEVENTFUL and each.ended]
    if run.ended is None:
        return True
    end, start = run.ended.timestamp(), (run.started or run.ended).timestamp()
    recorded_earlier = True
    for other in troubles:
        recorded_earlier &= other is not run
        if other.ended and (other.task, other.index) != (run.task, run.index):
            theirs = other.ended.timestamp()
            if other.reason in FAILURES:
                wins_a_tie = recorded_earlier or other.reason != Reason.ERROR
                first = theirs < end or (theirs == end and wins_a_tie)
            else:
                first = theirs <= end + _NOTICED_WITHIN.get(other.reason, _DELETED_WITHIN)
            if first and theirs >= max(start, end - _PEERS_FOLLOW_WITHIN):
                return True
    return False


def after_a_gap(attempt: Attempt) -> PodRun | None:
    """The run before which a long history has left some out. What it followed is not known."""
    troubles = [each for each in attempt.pods if each.reason not in UNEVENTFUL]
    every = sum(count for why, count in attempt.counts.items() if why not in UNEVENTFUL)
    if every <= len(troubles) or 1 < len(troubles) <= FIRST_RUNS:
        return None
    return troubles[min(FIRST_RUNS, len(troubles) - 1)] if troubles else None


def may_have_failed(status: JobStatus) -> bool:
    """A quick test that spares most Jobs the reading of their history."""
    text = status.controlled_resources.get(HISTORY_KEY, "")
    return any(reason in text for reason in _AVOIDED)


def places_to_avoid(status: JobStatus, slot: Slot) -> str:
    """Where this pod has failed before, and where a pod was the first of its gang to fail."""
    if not may_have_failed(status):
        return ""
    failed = _failed_runs(status.controlled_resources[HISTORY_KEY])
    return encode_places(place for whose, place in failed if whose in (None, slot))


@lru_cache(maxsize=64)
def _failed_runs(text: str) -> list[tuple[Slot | None, Place]]:
    """Each place, with the only pod that it concerns; None if it concerns all."""
    return [
        (
            Slot(run.task, run.index) if _only_a_peer(run, attempt) else None,
            Place(run.node, tuple(run.gpus)),
        )
        for attempt in read_history(JobStatus(controlled_resources={HISTORY_KEY: text})).attempts
        for run in attempt.pods
        if run.node and run.reason in _AVOIDED
    ]


def _only_a_peer(run: PodRun, attempt: Attempt) -> bool:
    return run is not attempt.culprit and follows_another(run, attempt)
