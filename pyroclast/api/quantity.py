"""Exact Kubernetes quantities.

Arithmetic uses *amounts*: whole millicores for CPU and whole units for everything else, rounded
up, which is how kubelet and kube-scheduler count.
"""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

Quantity = str | int | float
ResourceList = dict[str, Quantity]
Amounts = dict[str, int]

_MAX_LENGTH = 128
_MAX_EXPONENT = 200
_LARGEST = 2**63 - 1
_NANO = 10**9
_OF_BYTES = "hugepages-", "memory.deviceclass/"
_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_POWERS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SYNTAX = re.compile(
    r"([+-]?)([0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]?))"
)


class QuantityError(ValueError):
    """Text that is not a quantity."""


@lru_cache(maxsize=4096, typed=True)
def parse_quantity(quantity: Quantity) -> Fraction:
    """The exact value. As in Kubernetes, it rounds away from zero to 1n and stops at 2^63-1."""
    text = str(quantity).strip()
    found = _SYNTAX.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if found is None:
        raise QuantityError(f"{text[:40]!r} is not a quantity, such as 500m, 2 or 4Gi")
    sign, digits, exponent, suffix = found.groups()
    if suffix in _BINARY:
        scale = Fraction(_BINARY[suffix])
    else:
        power = int(exponent) if exponent else _POWERS[suffix]
        scale = Fraction(10) ** max(-_MAX_EXPONENT, min(power, _MAX_EXPONENT))
    size = min(Fraction(math.ceil(Fraction(digits) * scale * _NANO), _NANO), Fraction(_LARGEST))
    return -size if sign == "-" else size


def _is_cpu(resource: str) -> bool:
    return resource in ("cpu", "requests.cpu", "limits.cpu")


def _is_bytes(resource: str) -> bool:
    name = resource.removeprefix("requests.").removeprefix("limits.")
    return name in ("memory", "storage", "ephemeral-storage") or name.startswith(_OF_BYTES)


@lru_cache(maxsize=4096, typed=True)
def amount(resource: str, quantity: Quantity) -> int:
    return math.ceil(parse_quantity(quantity) * (1000 if _is_cpu(resource) else 1))


def amounts(resources: Mapping[str, Quantity]) -> Amounts:
    """A resource list as amounts. The error for a bad entry names its resource."""
    result: Amounts = {}
    for resource, quantity in resources.items():
        try:
            result[resource] = amount(resource, quantity)
        except QuantityError as error:
            raise QuantityError(f"{resource}: {error}") from None
    return result


@lru_cache(maxsize=4096, typed=True)
def format_amount(resource: str, value: int) -> str:
    """An amount as a person would write it; `amount` reads it back exactly."""
    if _is_cpu(resource):
        return f"{value}m" if value % 1000 else str(value // 1000)
    if value and _is_bytes(resource):
        for suffix, scale in reversed(_BINARY.items()):
            if value % scale == 0:
                return f"{value // scale}{suffix}"
    return str(value)


def resource_list(values: Mapping[str, int]) -> ResourceList:
    return {resource: format_amount(resource, values[resource]) for resource in sorted(values)}


def add_amounts(total: Amounts, more: Mapping[str, int], times: int = 1) -> None:
    for resource, value in more.items():
        total[resource] = total.get(resource, 0) + value * times
