"""What a rule reports, and the checks on names and graphs that several kinds share."""

import graphlib
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from pyroclast.api.known_keys import Stray, stray_work_keys
from pyroclast.api.meta import ObjectMeta
from pyroclast.spelling import did_you_mean

LABEL_LENGTH = 63
MOST_SHOWN = 50
"""Problems in one refusal. Rules are lazy, so those far beyond it cost nothing."""
_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DNS_LABEL = re.compile(_LABEL)
_DNS_SUBDOMAIN = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")
_LABEL_VALUE = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_SHOWN = 80
_FEW = 10


class Problem(NamedTuple):
    field: str
    """The field's path from the top of the object, such as `spec.tasks[0].name`."""
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


Problems = Iterator[Problem]


def under(path: str, problems: Iterable[Problem]) -> Problems:
    """Problems found in a part of an object, with paths that start from above that part."""
    for field, message in itertools.islice(problems, MOST_SHOWN + 1):
        joint = "." if field and not field.startswith("[") else ""
        yield Problem(f"{path}{joint}{field}", message)


def quoted(text: str) -> str:
    """A user's text for a message: short, and on one line."""
    return repr(text if len(text) <= _SHOWN else text[:_SHOWN] + "...")


def hint(word: str, known: Collection[str]) -> str:
    """The end of a message about an unknown word: the near match, or else the few choices."""
    if suggestion := did_you_mean(word, known, quoted):
        return suggestion
    return f"; choose from {', '.join(map(quoted, known))}" if 0 < len(known) <= _FEW else ""


def one_of(field: str, word: str, what: str, known: Collection[str]) -> Problems:
    if word not in known:
        fault = f"there is no {what} {quoted(word)}" if word else "is required"
        yield Problem(field, fault + hint(word, [str(each) for each in known]))


def is_dns_label(name: str) -> bool:
    return len(name) <= LABEL_LENGTH and bool(_DNS_LABEL.fullmatch(name))


def dns_label(field: str, name: str) -> Problems:
    if not is_dns_label(name):
        rule = "at most 63 lower-case letters, digits and inner '-'"
        yield Problem(field, f"{quoted(name)} must be {rule}")


def dns_subdomain(field: str, name: str) -> Problems:
    if len(name) > 253 or not _DNS_SUBDOMAIN.fullmatch(name):
        rule = "at most 253 lower-case letters, digits, and inner '-' and '.'"
        yield Problem(field, f"{quoted(name)} must be {rule}")


def repeats(values: Iterable[tuple[str, str]], what: str) -> Problems:
    """Of (field, value) pairs, those whose value came before."""
    first: dict[str, str] = {}
    for field, value in values:
        if first.setdefault(value, field) != field:
            yield Problem(field, f"{what} {quoted(value)} is already used by {first[value]}")


def cycles(field: str, waits_for: Mapping[str, Iterable[str]]) -> Problems:
    try:
        graphlib.TopologicalSorter(waits_for).prepare()
    except graphlib.CycleError as error:
        loop = " -> ".join(quoted(name) for name in reversed(error.args[1]))
        yield Problem(field, f"dependsOn forms a cycle: {loop}")


def label_problems(field: str, labels: Mapping[str, str], *, values: bool = True) -> Problems:
    """Labels that the API server would refuse; without `values`, annotations."""
    for key, value in labels.items():
        prefix, slash, name = key.rpartition("/")
        bad_prefix = slash and any(dns_subdomain(field, prefix if values else prefix.lower()))
        if bad_prefix or not _LABEL_VALUE.fullmatch(name):
            yield Problem(field, f"{quoted(key)} is not a valid key")
        if values and value and not _LABEL_VALUE.fullmatch(value):
            yield Problem(field, f"{quoted(value)} is not a valid label value")


def stray_keys(
    meta: ObjectMeta, find: Callable[[ObjectMeta], Iterator[Stray]] = stray_work_keys
) -> Problems:
    """Keys that look like settings of a Job, a PodGroup or a pod, and would do nothing."""
    for each in itertools.islice(find(meta), _FEW):
        yield Problem(*each)


def misfit(error: msgspec.ValidationError) -> Problem:
    """A value of the wrong type. The path starts where the decoding did."""
    message, _, path = str(error).partition(" - at `$")
    return Problem(path.removesuffix("`").removeprefix("."), message)
