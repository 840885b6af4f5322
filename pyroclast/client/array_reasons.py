"""What `pyroclast why` says of an array: its progress, and what holds its next trials back."""

import contextlib
from dataclasses import replace

from pyroclast.api import arrays, wording
from pyroclast.api.array_record import read_record
from pyroclast.api.job import Job, JobPhase
from pyroclast.api.waits import Cause
from pyroclast.client.explaining import Explanation, about_job, sentences

ARRAY_LIMIT = "ArrayLimit"


def explain_array(array: Job, next_trial: Explanation | None) -> Explanation:
    """`next_trial` explains the first of its trials that wait to be scheduled, if any does."""
    progress, state, meta = arrays.progress(array), array.status.state, array.metadata
    title, stands = f"Job {array.key}", f"is {array.phase}: {progress}"
    if arrays.retry_pending(array) and array.phase not in arrays.STOPPED_PHASES:
        return Explanation(title, stands, explanation="Its failed trials are about to run again.")
    if array.phase not in (JobPhase.PENDING, JobPhase.RUNNING):
        found = about_job(title, array, has_group=True) or Explanation(title, stands)
        if array.phase == JobPhase.FAILED and progress.failed:
            command = f"pyroclast job retry {meta.name} --failed -n {meta.namespace}"
            found = replace(found, advice=f"run the failed trials again with `{command}`.")
        return replace(found, state=stands)
    held = _held_by_limit(array)
    own = state.message if state.reason not in set(Cause) else ""
    if next_trial:
        said = f"Its next trial, {next_trial.subject.rpartition('/')[2]}, {next_trial.state}"
        other = "" if state.reason == next_trial.reason else own
        text = " ".join(filter(None, (f"{said}.", next_trial.explanation, sentences(other, held))))
        return replace(next_trial, subject=title, state=stands, explanation=text)
    if held and not own:
        wider = f"{arrays.ARRAY}={meta.annotations[arrays.ARRAY].partition('%')[0].strip()}%N"
        command = f"kubectl annotate vcjob {meta.name} -n {meta.namespace} --overwrite '{wider}'"
        return Explanation(title, stands, ARRAY_LIMIT, held, f"raise its limit with `{command}`.")
    if not state.phase:
        own = "It has no trial yet. If that lasts, check that the controllers are running."
    return Explanation(title, stands, state.reason if own else "", f"{own} {held}".strip())


def _held_by_limit(array: Job) -> str:
    record, limit = read_record(array.status), None
    with contextlib.suppress(arrays.ArrayError):
        limit = arrays.parse(array.metadata.annotations.get(arrays.ARRAY, "")).limit
    if not (record and limit):
        return ""
    begun = (record.active & ~record.held).bit_count()
    rest = arrays.progress(array).total - record.ended.bit_count() - begun
    if begun < limit or rest <= 0:
        return ""
    others = f"{wording.count(rest, 'more trial')} {'waits' if rest == 1 else 'wait'}"
    return f"It runs at most {limit} at once (%{limit}), so {others}."
