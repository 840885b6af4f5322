"""What a pod's annotations tell a simulated node to do with it."""

import re
from dataclasses import dataclass

from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.pod import Pod
from sandbox.nodes import keys


class ScriptError(ValueError):
    """An annotation that cannot be read. The text names it."""


@dataclass(frozen=True)
class Script:
    start_after: float = 0
    run_for: float | None = None
    exit_code: int = 0
    exit_now: int | None = None
    terminate_for: float = 0


def read_script(pod: Pod) -> Script:
    annotations = pod.metadata.annotations
    return Script(
        start_after=_seconds(annotations, keys.START_AFTER) or 0,
        run_for=_seconds(annotations, keys.RUN_FOR),
        exit_code=_code(annotations, keys.EXIT_CODE) or 0,
        exit_now=_code(annotations, keys.EXIT_NOW),
        terminate_for=_seconds(annotations, keys.TERMINATE_FOR) or 0,
    )


def _seconds(annotations: dict[str, str], key: str) -> float | None:
    try:
        return parse_duration(annotations[key]) if key in annotations else None
    except DurationError as error:
        raise ScriptError(f"{key}: {error}") from None


def _code(annotations: dict[str, str], key: str) -> int | None:
    text = annotations.get(key)
    if text is None:
        return None
    if not re.fullmatch(r"[0-9]{1,3}", text) or int(text) > 255:
        raise ScriptError(f"{key}: {text[:40]!r} is not an exit code from 0 to 255")
    return int(text)
