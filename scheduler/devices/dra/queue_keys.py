"""The entries for DeviceClasses in a queue's `capability`, `deserved` and `guarantee`."""

from pyroclast.api.names import DEVICE_CLASS
from pyroclast.api.quantity import Amounts
from scheduler.devices.dra.extended import IMPLICIT


def is_count(resource: str) -> bool:
    return resource.startswith((DEVICE_CLASS, IMPLICIT))


def is_capacity(resource: str) -> bool:
    return f".{DEVICE_CLASS}" in resource


def as_charged(amounts: Amounts) -> Amounts:
    """The name by which a pod asks for any class's devices means the same as that class's key."""
    return {
        DEVICE_CLASS + name.removeprefix(IMPLICIT) if name.startswith(IMPLICIT) else name: value
        for name, value in amounts.items()
    }


def without_capacities(amounts: Amounts) -> Amounts:
    return {name: value for name, value in amounts.items() if not is_capacity(name)}


def without_classes(amounts: Amounts) -> Amounts:
    return {name: v for name, v in without_capacities(amounts).items() if not is_count(name)}
