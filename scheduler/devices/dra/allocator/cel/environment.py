"""CEL with the functions that Kubernetes gives device selectors."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, pairwise
from typing import Any

import re2
from cel_expr_python import cel

from scheduler.devices.dra.allocator.cel import values
from scheduler.devices.dra.allocator.cel.values import address, amount, compare, network, version
from scheduler.devices.dra.allocator.devices import UNIT

_EXTENSIONS = ("bindings", "lists", "optional", "sets", "strings", "two-var-comprehensions")
_BOOL, _INT, _TEXT, _LIST = cel.Type.BOOL, cel.Type.INT, cel.Type.STRING, cel.Type.LIST
_TAGGED = cel.Type.BYTES

_Function = tuple[str, list[cel.Type], cel.Type, Callable[..., Any]]
"""Its name, parameters, result and body. A method's name starts with a dot."""


@cache
def environment() -> cel.Env:
    overloads = defaultdict(list)
    functions = [*_quantities(), *_versions(), *_addresses(), *_lists(), *_patterns()]
    for number, (name, parameters, result, body) in enumerate(functions):
        overload = cel.Overload(f"{name}_{number}", result, parameters, name[0] == ".", body)
        overloads[name.removeprefix(".")].append(overload)
    extensions = ", ".join(f"{{name: {name}}}" for name in _EXTENSIONS)
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(f"extensions: [{extensions}]"),
        variables={"device": cel.Type.Map(_TEXT, cel.Type.DYN)},
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )


def _quantities() -> Iterator[_Function]:
    def is_integer(value: bytes) -> bool:
        whole, rest = divmod(amount(value), UNIT)
        return not rest and -(2**63) <= whole < 2**63

    def as_integer(value: bytes) -> int:
        if not is_integer(value):
            raise ValueError("the quantity is not an integer")
        return amount(value) // UNIT

    def plus(sign: int) -> Callable[[bytes, bytes | int], bytes]:
        return lambda a, b: values.tagged(
            "quantity", amount(a) + sign * (b * UNIT if isinstance(b, int) else amount(b))
        )

    yield "quantity", [_TEXT], _TAGGED, values.quantity
    yield "isQuantity", [_TEXT], _BOOL, values.parses(values.quantity)
    yield "sign", [_TAGGED], _INT, lambda a: compare(a, values.quantity(0))
    yield ".compareTo", [_TAGGED, _TAGGED], _INT, compare
    yield ".isGreaterThan", [_TAGGED, _TAGGED], _BOOL, lambda a, b: compare(a, b) > 0
    yield ".isLessThan", [_TAGGED, _TAGGED], _BOOL, lambda a, b: compare(a, b) < 0
    yield ".isInteger", [_TAGGED], _BOOL, is_integer
    yield ".asInteger", [_TAGGED], _INT, as_integer
    yield ".asApproximateFloat", [_TAGGED], cel.Type.DOUBLE, lambda a: amount(a) / UNIT
    for other in (_TAGGED, _INT):
        yield ".add", [_TAGGED, other], _TAGGED, plus(1)
        yield ".sub", [_TAGGED, other], _TAGGED, plus(-1)


def _versions() -> Iterator[_Function]:
    for parameters in ([_TEXT], [_TEXT, _BOOL]):
        yield "semver", parameters, _TAGGED, values.semver
        yield "isSemver", parameters, _BOOL, values.parses(values.semver)
    yield ".major", [_TAGGED], _INT, lambda a: version(a).major
    yield ".minor", [_TAGGED], _INT, lambda a: version(a).minor
    yield ".patch", [_TAGGED], _INT, lambda a: version(a).patch


def _addresses() -> Iterator[_Function]:
    def contains(outer: bytes, inner: bytes | str) -> bool:
        wide, narrow = network(outer).network, network(inner).network
        return narrow.network_address in wide and narrow.prefixlen >= wide.prefixlen

    yield "ip", [_TEXT], _TAGGED, values.ip
    yield "isIP", [_TEXT], _BOOL, values.parses(values.ip)
    yield "cidr", [_TEXT], _TAGGED, values.cidr
    yield "isCIDR", [_TEXT], _BOOL, values.parses(values.cidr)
    yield ".family", [_TAGGED], _INT, lambda a: address(a).version
    yield ".isLoopback", [_TAGGED], _BOOL, lambda a: address(a).is_loopback
    yield ".isUnspecified", [_TAGGED], _BOOL, lambda a: address(a).is_unspecified
    yield ".isLinkLocalUnicast", [_TAGGED], _BOOL, lambda a: address(a).is_link_local
    yield ".ip", [_TAGGED], _TAGGED, lambda a: values.tagged("ip", network(a).ip)
    yield ".masked", [_TAGGED], _TAGGED, lambda a: values.tagged("cidr", network(a).network)
    yield ".prefixLength", [_TAGGED], _INT, lambda a: network(a).network.prefixlen
    for other in (_TAGGED, _TEXT):
        yield ".containsIP", [_TAGGED, other], _BOOL, lambda a, b: address(b) in network(a).network
        yield ".containsCIDR", [_TAGGED, other], _BOOL, contains


def _lists() -> Iterator[_Function]:
    def same(a: object, b: object) -> bool:
        return a == b and isinstance(a, bool) == isinstance(b, bool)

    yield ".sum", [_LIST], cel.Type.DYN, sum
    yield ".min", [_LIST], cel.Type.DYN, min
    yield ".max", [_LIST], cel.Type.DYN, max
    yield ".isSorted", [_LIST], _BOOL, lambda items: all(a <= b for a, b in pairwise(items))
    attribute_types = (_BOOL, _INT, _TEXT, _TAGGED)
    for sought in attribute_types:
        yield ".includes", [_LIST, sought], _BOOL, lambda a, b: any(same(each, b) for each in a)
        for single in attribute_types:
            yield ".includes", [single, sought], _BOOL, same


def _patterns() -> Iterator[_Function]:
    options = re2.Options()
    options.log_errors = False

    def find_all(text: str, pattern: str, most: int = -1) -> list[str]:
        matches = re2.finditer(pattern, text, options)
        return [each.group() for each in islice(matches, most if most >= 0 else None)]

    yield ".find", [_TEXT, _TEXT], _TEXT, lambda text, pattern: "".join(find_all(text, pattern, 1))
    yield ".findAll", [_TEXT, _TEXT], _LIST, find_all
    yield ".findAll", [_TEXT, _TEXT, _INT], _LIST, find_all
