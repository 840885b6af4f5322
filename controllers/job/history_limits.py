"""Keeps a Job's history small, by leaving out what tells least."""

from collections.abc import Iterator

from pyroclast.api.attempts import UNEVENTFUL, Attempt, History, encode_history, message_end

MOST_BYTES = 16 * 1024
MOST_NODES = 16
MOST_GPUS = 32
_MOST_ATTEMPTS = 20
_FEW_ATTEMPTS = 5
_MOST_RUNS = 64
_MOST_UNEVENTFUL = 16
FIRST_RUNS = 8
_SHORT_MESSAGE = 200


def encode_within_limits(history: History) -> str:
    """Changes `history` to what is stored."""
    for attempt in history.attempts:
        _keep_runs(attempt, _MOST_RUNS)
    while len(history.attempts) > _MOST_ATTEMPTS:
        _drop_attempt(history)
    encoded, cuts = encode_history(history), _cuts(history)
    while len(encoded) > MOST_BYTES and next(cuts, False):
        encoded = encode_history(history)
    return encoded.decode()


def _cuts(history: History) -> Iterator[bool]:
    """Each step leaves out a little more."""
    attempts = history.attempts
    for attempt in attempts:
        _shorten_messages(attempt)
        yield True
    for attempt in attempts[:-1]:
        _keep_runs(attempt, 0)
        yield True
    while len(attempts) > _FEW_ATTEMPTS:
        _drop_attempt(history)
        yield True
    for count in reversed(range(len(attempts[-1].pods))):
        _keep_runs(attempts[-1], count)
        yield True
    while len(attempts) > 1:
        _drop_attempt(history)
        yield True


def _keep_runs(attempt: Attempt, count: int) -> None:
    """The run that ended the attempt always stays. Then come the first and the latest troubles."""
    runs = attempt.pods
    plain = [at for at, run in enumerate(runs) if run.reason in UNEVENTFUL]
    troubles = [at for at, run in enumerate(runs) if run.reason not in UNEVENTFUL]
    ranked = [*troubles[:FIRST_RUNS], *reversed(troubles[FIRST_RUNS:]), *plain[:_MOST_UNEVENTFUL]]
    cause = attempt.cause if attempt.culprit else None
    kept = sorted({*ranked[:count], *([] if cause is None else [cause])})
    attempt.pods = [runs[at] for at in kept]
    attempt.cause = None if cause is None else kept.index(cause)


def _shorten_messages(attempt: Attempt) -> None:
    for run in attempt.pods:
        if run is not attempt.culprit:
            run.message, cut = message_end(run.message, _SHORT_MESSAGE)
            run.message_left_out += cut


def _drop_attempt(history: History) -> None:
    """The first attempt often shows the first cause, so it goes last."""
    reason = history.attempts.pop(1 if len(history.attempts) > 2 else 0).reason
    history.left_out[reason] = history.left_out.get(reason, 0) + 1
