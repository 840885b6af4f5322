"""Quantities. `tests/e2e/floor` compares every spelling with the API server's reading."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyroclast.api.quantity import QuantityError, amount, amounts, format_amount, parse_quantity


@pytest.mark.parametrize(
    ("quantity", "value"),
    [
        ("100m", Fraction(1, 10)),
        (0.1, Fraction(1, 10)),
        ("1.5Gi", 3 * 2**29),
        ("1E", 10**18),
        ("1E3", 1000),
        ("-2k", -2000),
        ("9007199254740993", 2**53 + 1),
        ("0.1n", Fraction(1, 10**9)),
        ("1e-999999999", Fraction(1, 10**9)),
        ("1e999999999", 2**63 - 1),
    ],
)
def test_values_are_exact_and_bounded(quantity, value):
    assert parse_quantity(quantity) == value


@pytest.mark.parametrize("quantity", ["", "Gi", "1e", "1\n2", "9" * 500, True, float("nan")])
def test_other_text_is_refused(quantity):
    with pytest.raises(QuantityError, match="is not a quantity"):
        parse_quantity(quantity)


def test_amounts_round_up_to_millicores_and_whole_units():
    listed = {"cpu": "1001u", "limits.cpu": 2, "memory": "1500m", "example.com/cpu": "1"}
    assert amounts(listed) == {"cpu": 2, "limits.cpu": 2000, "memory": 2, "example.com/cpu": 1}


def test_a_bad_entry_names_its_resource():
    with pytest.raises(QuantityError, match=r"^memory: '4GB'"):
        amounts({"cpu": 1, "memory": "4GB"})


@given(
    st.sampled_from(["cpu", "memory", "requests.memory", "hugepages-2Mi", "pods"]),
    st.integers(0, 2**22),
    st.sampled_from([1, 1000, 2**10, 2**20, 2**40]),
)
def test_a_formatted_amount_reads_back(resource, count, unit):
    assert amount(resource, format_amount(resource, count * unit)) == count * unit
