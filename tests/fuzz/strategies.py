"""Inputs that are nearly right, which reach further into a parser than noise does."""

import copy
import json
import os

import yaml
from hypothesis import settings
from hypothesis import strategies as st

_NUMBERS = [
    "0",
    "-1",
    "1e999999999",
    "9" * 40,
    "9" * 5000,
    "nan",
    ".inf",
    "\u0663",
    "\u00b2",
    "0x10",
]
_MARKS = [*",:;[]{}\"'\\\n\t\0 -.*&!|>%", "\ud800", "<<: ", "!!binary ", "!!set ", "{a: " * 600]
_MARKS += ["!!int ", "!!bool ", "!!timestamp ", "&a [*a]", "2027-13-45", "=", "/", "\r", "\u00a0"]


def examples(count):
    """Settings for `count` examples, times `PYROCLAST_FUZZ_FACTOR`."""
    return settings(max_examples=count * int(os.environ.get("PYROCLAST_FUZZ_FACTOR", "1")))


def parsed(parse, error_type, *arguments):
    """The value, or None if it is refused with the parser's own short error."""
    try:
        return parse(*arguments)
    except error_type as error:
        assert 0 < len(str(error)) < 500  # noqa: PT017 (success is as good)
        return None


@st.composite
def damaged(draw, *samples):
    """One of `samples`, with up to three stretches replaced."""
    text = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.integers(0, 6))
        filler = draw(st.sampled_from(["", *_NUMBERS, *_MARKS]) | st.text(max_size=3))
        text = text[:start] + filler + text[end:]
    return text


_SCALARS = (
    st.none()
    | st.booleans()
    | st.sampled_from([0, 1, -1, 7, 2**31, 2**63, 10**400, 0.5, float("inf"), float("nan")])
    | st.sampled_from(["", "1s", "0s", "1e400", "cpu", "cpu, memory", "true", "binpack", "a/*"])
    | st.text(max_size=4)
)
_KEYS = st.sampled_from(["cpu", "memory", "type", "weight", "resources", "enable", "a/*", ""])
ANY_VALUE = st.recursive(
    _SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=6,
)
BOTTOMLESS = "[" * 20_000


def places_in(value):
    """Each list or mapping in `value`, with each of its indexes or keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


@st.composite
def altered(draw, *samples):
    """One of `samples`, which are plain data, with one part removed, damaged or replaced."""
    value = copy.deepcopy(samples[draw(st.integers(0, len(samples) - 1))])
    places = list(places_in(value))
    parent, key = places[draw(st.integers(0, len(places) - 1))]
    how = draw(st.sampled_from(["replace", "damage", "remove"]))
    if how == "remove":
        del parent[key]
    elif how == "damage" and isinstance(parent[key], str):
        parent[key] = draw(damaged(parent[key]))
    else:
        parent[key] = draw(_SCALARS | ANY_VALUE)
    return value


def damaged_json(sample):
    """Damaged as text or as data, or with an unknown field that is nested without end."""
    bottomless = sample.replace("{", f'{{"unknown":{BOTTOMLESS}', 1)
    return damaged(sample) | altered(json.loads(sample)).map(json.dumps) | st.just(bottomless)


def damaged_yaml(sample):
    return damaged(sample) | altered(yaml.safe_load(sample)).map(yaml.safe_dump)


def storable(text):
    """As the API server would store it, which is without lone surrogates."""
    return text.encode(errors="replace").decode()
