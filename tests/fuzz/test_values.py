"""Whatever a parser is given, it returns something usable or raises its own short error."""

import json
import math
from fractions import Fraction

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes import utils as reference

from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.job_plugins import ARGUMENT_TYPES, ArgumentError, parse_arguments
from pyroclast.api.quantity import QuantityError, parse_quantity
from pyroclast.gpus.annotations import (
    HAMI,
    MOST_GPUS,
    VOLCANO,
    AnnotationError,
    Slice,
    decode_assignment,
)
from pyroclast.kube import nesting
from sandbox.nodes import builder
from tests.fuzz.strategies import damaged, examples, parsed

thorough = examples(200)


@thorough
@given(damaged("500m", "1.5Gi", "12e3", "-.5k", "100") | st.integers() | st.floats())
def test_a_quantity_is_refused_or_in_range(quantity):
    value = parsed(parse_quantity, QuantityError, quantity)
    assert value is None or (abs(value) < 2**63 and (value * 10**9).denominator == 1)


@given(st.from_regex(r"-?[0-9]{1,5}(\.[0-9]{1,3})?(u|m|k|M|G|T|Ki|Mi|Gi|Ti)?", fullmatch=True))
def test_a_quantity_has_the_value_that_the_official_client_gives_it(text):
    assert parse_quantity(text) == Fraction(reference.parse_quantity(text))


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e999999999", 2**63 - 1), ("1e-999999999", Fraction(1, 10**9)), ("0e999999999", 0)],
)
def test_a_quantitys_exponent_is_capped_before_it_is_applied(text, value):
    assert parse_quantity(text) == value


GO_UNITS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9}
GO_UNITS["h"] = 3600 * 10**9
DECIMALS = st.sampled_from(["0", "7", "007", "90", "1.", ".5", "1.25", "86400"])


@examples(40)
@given(
    st.sampled_from(["", "+", "-"]),
    st.lists(st.tuples(DECIMALS, st.sampled_from(list(GO_UNITS))), min_size=1, max_size=5),
)
def test_a_duration_in_gos_grammar_is_the_sum_of_its_parts(sign, parts):
    seconds = float(sum(Fraction(number) * GO_UNITS[unit] for number, unit in parts) / 10**9)
    text = sign + "".join(map("".join, parts))
    assert parse_duration(text) == pytest.approx(-seconds if sign == "-" else seconds, rel=1e-12)


@thorough
@given(damaged("90s", "1h30m", "1.5ms", "-.5h", "0"))
def test_a_duration_is_refused_or_fits_gos(text):
    seconds = parsed(parse_duration, DurationError, text)
    assert seconds is None or (math.isfinite(seconds) and abs(seconds) <= 2**63 / 1e9)


@pytest.mark.parametrize("dialect", [VOLCANO, HAMI], ids=["volcano", "hami"])
@thorough
@given(data=st.data())
def test_registered_cards_can_be_written_into_an_assignment_and_read_back(dialect, data):
    node = builder.node("n", cards=2, protocol="hami" if dialect.hami else "volcano")
    text = data.draw(damaged(node["metadata"]["annotations"][dialect.register]))
    cards = parsed(dialect.cards, AnnotationError, text) or ()

    slices = tuple(Slice(card.uuid, card.memory, 100) for card in cards)
    assert len(cards) <= MOST_GPUS
    assert decode_assignment(dialect.encode((slices,)))[0] == slices


def test_a_bottomless_register_is_refused():
    with pytest.raises(AnnotationError):
        HAMI.cards('[{"numa":' + "[" * 100_000)


@thorough
@given(damaged("GPU-a,NVIDIA,4000,25:GPU-b,NVIDIA,1,0:;", ";GPU-a[group2-3],NVIDIA,5120,0:;"))
def test_an_assignment_is_refused_or_reads_back(text):
    if assignment := parsed(decode_assignment, AnnotationError, text):
        assert decode_assignment(VOLCANO.encode(assignment)) == assignment


@thorough
@given(
    st.sampled_from(list(ARGUMENT_TYPES)),
    st.lists(damaged("--port=80", "--ssh-port", "0x16", "-worker=w", "--inject-hosts-env=f")),
)
def test_a_job_plugins_arguments_are_refused_or_of_their_types(plugin, arguments):
    if found := parsed(parse_arguments, ArgumentError, plugin, arguments):
        assert isinstance(found, ARGUMENT_TYPES[plugin])
        assert 0 < getattr(found, "port", 1) < 2**16


@examples(25)
@given(st.recursive(st.text('[]{}"\\a'), lambda x: st.lists(x) | st.dictionaries(st.text('}"'), x)))
def test_a_bottomless_neighbour_changes_nothing_else_in_a_response(value):
    same = json.dumps(value)
    body = f"[{same},{'[' * 9000}{same}{']' * 9000},{same}]".encode()

    before, deep, after = nesting.decode(body, list[msgspec.Raw])

    assert json.loads(bytes(before)) == json.loads(bytes(after)) == value
    with pytest.raises(msgspec.ValidationError):
        nesting.decode(deep, list)
