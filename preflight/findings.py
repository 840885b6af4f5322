"""What a check reports."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from pyroclast.api.meta import Json, object_key


class Severity(StrEnum):
    BLOCKER = "blocker"
    """Something would stop working."""
    CHANGE = "change"
    """It would work, but not as it does now."""
    NOTE = "note"
    """Nothing would behave differently, but the takeover needs care."""


@dataclass(frozen=True)
class Finding:
    severity: Severity
    message: str
    objects: tuple[str, ...]


Findings = Iterator[Finding]


def blocker(about: Json, message: str) -> Finding:
    return Finding(Severity.BLOCKER, message, (title(about),))


def change(about: Json, message: str) -> Finding:
    return Finding(Severity.CHANGE, message, (title(about),))


def note(about: Json, message: str) -> Finding:
    return Finding(Severity.NOTE, message, (title(about),))


def title(body: Json) -> str:
    meta = body["metadata"]
    return f"{body['kind']} {object_key(meta.get('namespace', ''), meta['name'])}"


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """The most severe first, and each message once, with all the objects that it concerns."""
    objects: dict[tuple[Severity, str], dict[str, None]] = {}
    for each in findings:
        objects.setdefault((each.severity, each.message), {}).update(dict.fromkeys(each.objects))
    found = [Finding(*key, tuple(concerned)) for key, concerned in objects.items()]
    return sorted(found, key=lambda each: list(Severity).index(each.severity))
