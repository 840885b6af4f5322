"""A compiled selector, which remembers its verdicts."""

import re
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any

from pyroclast.api.resource_slices import Attribute
from scheduler.devices.dra.allocator.cel import values
from scheduler.devices.dra.allocator.cel.environment import environment
from scheduler.devices.dra.allocator.cel.text import OR_EMPTY, Text
from scheduler.devices.dra.allocator.devices import Device
from scheduler.devices.dra.allocator.errors import AllocationError

_LONGEST = 10 * 1024
"""The API server's limit."""
_MOST_ROUNDS = 2000
_REMEMBERED = 4096
_STATUS_CODE = re.compile(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$")


class Selector:
    def __init__(self, expression: str) -> None:
        """Raises `AllocationError`."""
        if len(expression) > _LONGEST:
            raise AllocationError(f"is longer than {_LONGEST:,} characters")
        text = Text(expression)
        if text.rounds() > _MOST_ROUNDS:
            raise AllocationError(
                f"is too costly: its loops may run more than {_MOST_ROUNDS:,} times for one device"
            )
        try:
            environment().compile(expression)  # so that an error points into the user's own text
            self._program = environment().compile(text.with_empty_domains())
        except RuntimeError as error:
            raise AllocationError(f"does not compile: {_brief(error)}") from None
        self._fields = text.fields()
        self._empty_domains: dict[str, Any] = {domain: {} for domain in text.strings()}
        self._verdicts: dict[Hashable, bool | str] = {}

    def judge(self, device: Device) -> bool | str:
        """Whether the device matches, or else the error."""
        if self._fields is None:
            return self._evaluate(device)
        read = [
            device.capacity(domain, name) if which == "capacity" else device.attribute(domain, name)
            for which, domain, name in self._fields
        ]
        key = device.driver, device.shared, repr(read)
        if (verdict := self._verdicts.get(key)) is None:
            if len(self._verdicts) >= _REMEMBERED:
                self._verdicts.clear()
            verdict = self._verdicts[key] = self._evaluate(device)
        return verdict

    def _evaluate(self, device: Device) -> bool | str:
        try:
            result = self._program.eval(data={"device": self._variable(device)})
        except (RuntimeError, ValueError) as error:
            return _brief(error)
        match result.type().name():
            case "BOOL":
                return bool(result.value())
            case "ERROR":
                return _brief(result.value())
        return "its result is neither true nor false"

    def _variable(self, device: Device) -> dict[str, Any]:
        spec = device.spec
        maps: dict[str, Mapping[str, object]] = {
            "attributes": {name: _value(each) for name, each in spec.attributes.items()},
            "capacity": {name: values.quantity(each.value) for name, each in spec.capacity.items()},
        }
        variable: dict[str, Any] = {
            "driver": device.driver,
            "allowMultipleAllocations": device.shared,
        }
        for which, entries in maps.items():
            variable[which] = _by_domain(entries, device.driver)
            variable[which + OR_EMPTY] = self._empty_domains | variable[which]
        return variable


compiled = lru_cache(maxsize=512)(Selector)


def _value(attribute: Attribute) -> object:
    for kind, value in attribute.items():
        if isinstance(value, list):
            return [values.semver(str(each)) for each in value] if kind == "versions" else value
        return values.semver(str(value)) if kind == "version" else value
    return None


def _by_domain(entries: Mapping[str, object], driver: str) -> dict[str, dict[str, object]]:
    """Should a device spell one name both with and without its domain, the first of those wins."""
    domains: dict[str, dict[str, object]] = {}
    for qualified_name in sorted(entries, key=lambda each: "/" in each):
        domain, _, name = qualified_name.rpartition("/")
        domains.setdefault(domain or driver, {})[name] = entries[qualified_name]
    return domains


def _brief(error: object) -> str:
    return _STATUS_CODE.sub("", str(error).partition("\n")[0])[:200]
