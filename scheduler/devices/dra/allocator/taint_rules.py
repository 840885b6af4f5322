"""Which devices a DeviceTaintRule taints."""

from collections.abc import Mapping
from contextlib import suppress

from pyroclast.api.resource_slices import DeviceClass, TaintRuleSpec
from scheduler.devices.dra.allocator.devices import Device
from scheduler.devices.dra.allocator.errors import AllocationError
from scheduler.devices.dra.allocator.requests import Judge, compile_selectors


class TaintRule:
    """As in kube-scheduler, a missing class or a selector that fails selects no device."""

    def __init__(self, spec: TaintRuleSpec, classes: Mapping[str, DeviceClass]) -> None:
        self.taint = spec.taint
        self._where = where = spec.device_selector
        named = classes.get(where.device_class_name) if where else None
        self.key = spec, named and named.spec.selectors
        """Equal for rules that do the same."""
        self._selectors: list[tuple[str, Judge]] | None = None
        if where and (named or not where.device_class_name):
            selectors = [*(named.spec.selectors if named else ()), *where.selectors]
            with suppress(AllocationError):
                self._selectors = compile_selectors(selectors, "a DeviceTaintRule")

    def covers(self, driver: str, pool: str) -> bool:
        where = self._where
        return where is not None and where.driver in ("", driver) and where.pool in ("", pool)

    def selects(self, device: Device) -> bool:
        """For a device of a pool that it covers."""
        if self._where is None or self._selectors is None:
            return False
        return self._where.device in ("", device.spec.name) and all(
            selector.judge(device) is True for _, selector in self._selectors
        )
