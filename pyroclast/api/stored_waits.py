"""How a pending reason is stored as data in a PodGroup's Unschedulable condition.

The data is JSON in the condition's `transitionID`. Typed clients know that field, so their full
updates keep it, and it is written and replaced together with the message. Text is not repeated:
the data says where in the message each piece is. So whatever removes a message, as a snapshot
does, removes all of its text.
"""

import zlib
from collections.abc import Callable
from typing import Annotated

import msgspec

from pyroclast.api.meta import Model, moment
from pyroclast.api.podgroup import GroupCondition, Verdict
from pyroclast.api.references import Holder, Ref
from pyroclast.api.remedies import Remedy
from pyroclast.api.waits import Cause, Wait

_YEAR_9999 = 253_370_764_800
_LONGEST_NAME = 400

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
_Time = Annotated[int, msgspec.Meta(ge=0, le=_YEAR_9999)]
_Span = tuple[_Count, _Count]
"""The start and end of a piece of the message, in characters."""


class _Key(Model):
    """Read apart from the rest, so that data out of range is not rewritten again and again."""

    gist: str


class _Facts(Model):
    """The fields of a `Wait` that name objects. Here a name is a span, written as `12:18`."""

    remedies: tuple[Remedy, ...] = ()
    behind: Ref | None = None
    reserved_for: tuple[Holder, ...] = ()
    victims: tuple[Ref, ...] = ()


class _Data(_Key):
    checksum: int
    """Of the condition's reason and message and of the other fields here."""
    summary: _Span
    at: _Time
    advice: _Span = (0, 0)
    queue: str = ""
    resource: str = ""
    short_by: int = 0
    nodes: tuple[tuple[_Span, _Count], ...] = ()
    ahead: _Count | None = None
    held: bool = False
    start: _Time | None = None
    holders: _Span = (0, 0)
    """Only earlier versions wrote this. It is part of their checksums."""
    evicts_at: _Time | None = None
    underlying: Cause | None = None
    facts: _Facts | None = None


def to_condition(wait: Wait, now: float) -> GroupCondition:
    message = wait.message()

    def span(text: str) -> _Span:
        start = message.index(text)
        return start, start + len(text)

    def name_span(name: str) -> str:
        return "{}:{}".format(*span(name)) if name in message else ""

    facts = _renamed(wait, name_span)
    # A plugin's numbers may be NumPy's, which cannot be encoded.
    data = _Data(
        gist=wait.gist,
        checksum=0,
        summary=span(wait.summary),
        at=int(wait.at),
        advice=span(wait.advice or ""),
        queue=wait.queue,
        resource=wait.resource,
        short_by=int(wait.short_by),
        nodes=tuple((span(why), int(count)) for why, count in wait.nodes),
        ahead=None if wait.ahead is None else int(wait.ahead),
        held=bool(wait.held),
        start=int(wait.start) if wait.start else None,
        evicts_at=int(wait.evicts_at) if wait.evicts_at else None,
        underlying=wait.underlying,
        facts=None if facts == _Facts() else facts,
    )
    data.checksum = _checksum(data, wait.cause, message)
    encoded = msgspec.json.encode(data).decode()
    return GroupCondition(Verdict.UNSCHEDULABLE, "True", encoded, moment(now), wait.cause, message)


def from_condition(condition: GroupCondition) -> Wait | None:
    """None unless the condition holds data that was written for this very reason and message.

    The caller then shows the message whole. Volcano and earlier versions store no data.
    """
    message = condition.message
    try:
        data = msgspec.json.decode(condition.transition_id, type=_Data)
        cause = Cause(condition.reason)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    if data.checksum != _checksum(data, cause, message):
        return None
    if sum(max(0, end - start) for (start, end), _ in data.nodes) > len(message):
        return None

    def name_at(span: str) -> str:
        start, end = map(int, span.split(":"))
        return message[start : min(end, start + _LONGEST_NAME)]

    try:
        facts = _renamed(data.facts or _Facts(), name_at)
    except ValueError:
        return None
    advice = message[slice(*data.advice)]
    return Wait(
        cause,
        summary=message[slice(*data.summary)],
        advice=advice,
        queue=data.queue,
        resource=data.resource,
        short_by=data.short_by,
        nodes=tuple((message[slice(*why)], count) for why, count in data.nodes),
        ahead=data.ahead,
        held=data.held,
        start=data.start,
        at=data.at,
        remedies=facts.remedies if advice else (),
        behind=facts.behind,
        reserved_for=facts.reserved_for,
        victims=facts.victims,
        evicts_at=data.evicts_at,
        underlying=data.underlying,
    )


def stored_gist(condition: GroupCondition) -> str:
    """The `Wait.gist` of the stored reason. Without data, `transitionID` is the gist itself."""
    try:
        return msgspec.json.decode(condition.transition_id, type=_Key).gist
    except (ValueError, RecursionError, msgspec.DecodeError):
        return condition.transition_id


def _renamed(facts: Wait | _Facts, rename: Callable[[str], str]) -> _Facts:
    replace = msgspec.structs.replace

    def ref(old: Ref) -> Ref:
        name, node = (text and rename(text) for text in (old.name, old.node))
        return replace(old, name=name, node=node)

    return _Facts(
        tuple(replace(each, objects=tuple(map(ref, each.objects))) for each in facts.remedies),
        ref(facts.behind) if facts.behind else None,
        tuple(replace(each, work=ref(each.work)) for each in facts.reserved_for),
        tuple(map(ref, facts.victims)),
    )


def _checksum(data: _Data, cause: Cause, message: str) -> int:
    unsigned = msgspec.structs.replace(data, checksum=0)
    return zlib.crc32(msgspec.json.encode((unsigned, cause, message)))
