"""The indexes of an array, in Slurm's syntax: `0-199`, `1,3,5-9` or `0-15:4`."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from pyroclast.api.limits import MAX_ARRAY_INDEX, MAX_TRIALS

_PART = re.compile(r"([0-9]+)(?:\s*-\s*([0-9]+)(?:\s*:\s*([0-9]+))?)?")


class ArrayError(ValueError):
    """Says what is wrong with the text. The caller names the field or the option."""


class Indexes:
    """Ascending indexes, kept as ranges. `indexes[0]` is the lowest, and `indexes[-1]` the highest.

    `str` gives them in the syntax that `parse_indexes` reads.
    """

    def __init__(self, ranges: Sequence[range] = ()) -> None:
        """Each range must end before the next begins."""
        self.ranges = tuple(ranges)
        self._before = [0, *itertools.accumulate(map(len, ranges))]

    @classmethod
    def of(cls, ascending: Iterable[int]) -> "Indexes":
        ranges: list[range] = []
        for index in ascending:
            first = ranges.pop().start if ranges and ranges[-1].stop == index else index
            ranges.append(range(first, index + 1))
        return cls(ranges)

    def __len__(self) -> int:
        return self._before[-1]

    def __iter__(self) -> Iterator[int]:
        return itertools.chain.from_iterable(self.ranges)

    def __getitem__(self, position: int) -> int:
        position = range(len(self))[position]
        at = bisect.bisect_right(self._before, position) - 1
        return self.ranges[at][position - self._before[at]]

    def __contains__(self, index: int) -> bool:
        return self.position(index) is not None

    def position(self, index: int) -> int | None:
        """How many indexes are lower, or None if it is not one of them."""
        at = bisect.bisect_right(self.ranges, index, key=lambda each: each.start) - 1
        if at < 0 or index not in self.ranges[at]:
            return None
        return self._before[at] + self.ranges[at].index(index)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Indexes):
            return NotImplemented
        return self.ranges == other.ranges or list(self) == list(other)

    def __hash__(self) -> int:
        return len(self)

    def __str__(self) -> str:
        return ",".join(map(_written, self.ranges))

    def __repr__(self) -> str:
        return f"Indexes({self.brief()})"

    def brief(self, most: int = 20) -> str:
        """The first `most` ranges, and a count of the other indexes: `3,7-9 and 12 more`."""
        shown = Indexes(self.ranges[:most])
        rest = len(self) - len(shown)
        return f"{shown} and {rest} more" if rest else str(shown)


def parse_indexes(text: str) -> Indexes:
    """As in Slurm, the parts may be in any order, and an index given twice counts once."""
    ranges = sorted((_range(part.strip()) for part in text.split(",")), key=lambda each: each.start)
    if (count := sum(map(len, ranges))) > MAX_TRIALS:
        raise ArrayError(f"has {count} trials; the limit is {MAX_TRIALS}")
    if any(one[-1] >= following.start for one, following in itertools.pairwise(ranges)):
        return Indexes.of(sorted(set().union(*ranges)))
    return Indexes(ranges)


def whole_number(digits: str) -> int:
    digits = digits.lstrip("0") or "0"
    if len(digits) > len(str(MAX_ARRAY_INDEX)):
        raise ArrayError(f"{digits[:20]} is too large; the limit is {MAX_ARRAY_INDEX}")
    return int(digits)


def _range(part: str) -> range:
    match = _PART.fullmatch(part)
    if match is None:
        fault = f"{part[:40]!r} is not an index or a range" if part else "an index is missing"
        raise ArrayError(f"{fault}; write them as in 0-199, 1,3,5-9 or 0-15:4")
    first, last, step = map(whole_number, (match[1], match[2] or match[1], match[3] or "1"))
    if last < first:
        raise ArrayError(f"the range {first}-{last} runs backwards; write {last}-{first}")
    if step == 0:
        raise ArrayError(f"the step of {first}-{last}:0 must be at least 1")
    return range(first, last + 1, step)


def _written(indexes: range) -> str:
    if len(indexes) == 1:
        return str(indexes.start)
    return f"{indexes.start}-{indexes[-1]}" + (f":{indexes.step}" if indexes.step > 1 else "")
