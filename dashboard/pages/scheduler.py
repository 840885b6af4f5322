"""Whether the scheduler answers, for the top of every page that speaks for it."""

from pyroclast.api.meta import Json
from pyroclast.api.questions import Answer


def state(answer: Answer | None) -> Json:
    """None is an answer that is still awaited."""
    if answer is None:
        return {"answers": False, "silence": None, "notice": ""}
    return {"answers": answer.silence is None} | answer.silence_data()
