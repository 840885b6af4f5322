"""The lists of Jobs and of PodGroups."""

from collections import Counter
from operator import attrgetter
from typing import Literal

import msgspec

from dashboard.pages.paging import matches, page_of
from dashboard.rows import WorkRow
from pyroclast.api.meta import Json

_FILTERS = ("phase", "queue", "reason")


class Search(msgspec.Struct):
    namespace: str = ""
    q: str = ""
    phase: str = ""
    queue: str = ""
    reason: str = ""
    array: str = ""
    """As `namespace/name`."""
    sort: Literal["age", "name", "phase", "queue", "reason"] = "age"
    reverse: bool = False
    page: int = 1


def listing(rows: list[WorkRow], search: Search) -> Json:
    """One page of what matches, and the values that each filter could take.

    An array stands for its trials, unless they are asked for or match a search.
    """
    if search.array:
        rows = [row for row in rows if f"{row.namespace}/{row.array}" == search.array]
    elif not search.q.strip():
        rows = [row for row in rows if not row.array]
    choices = {name: sorted(Counter(map(attrgetter(name), rows)).items()) for name in _FILTERS}
    for name in _FILTERS:
        if wanted := getattr(search, name):
            rows = [row for row in rows if getattr(row, name) == wanted]
    if words := search.q.lower().split():
        rows = [row for row in rows if matches(words, *_texts(row))]
    rows = sorted(rows, key=attrgetter("name", "namespace"))
    if search.sort == "age":
        rows.sort(key=attrgetter("created"), reverse=True)
    else:
        rows.sort(key=attrgetter(search.sort))
    return page_of(rows[::-1] if search.reverse else rows, search.page) | {"choices": choices}


def _texts(row: WorkRow) -> tuple[str, ...]:
    suspended = "suspended" if row.suspended else ""
    return f"{row.namespace}/{row.name}", row.queue, row.phase, row.reason, suspended
