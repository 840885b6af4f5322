"""Resource lists in Queues and PodGroups."""

from decimal import Decimal
from fractions import Fraction
from typing import Any

from admission.problems import Problem, Problems
from pyroclast.api.quantity import QuantityError, ResourceList, parse_quantity


def quote_fractions(resources: Any) -> None:
    """Turn `cpu: 0.5` into `cpu: "0.5"`, in place: a CRD's schema takes no fractional number."""
    if isinstance(resources, dict):
        for name, value in resources.items():
            if isinstance(value, float):
                resources[name] = format(Decimal(repr(value)), "f")


def quantity_problems(field: str, resources: ResourceList) -> Problems:
    for name, quantity in resources.items():
        try:
            value = parse_quantity(quantity)
        except QuantityError as error:
            yield Problem(f"{field}.{name}", str(error))
            continue
        if name.startswith(".deviceclass/") or name.endswith("deviceclass/"):
            forms = "deviceclass/CLASS or CAPACITY.deviceclass/CLASS"
            yield Problem(f"{field}.{name}", f"must have the form {forms}")
        elif value < 0:
            yield Problem(f"{field}.{name}", f"{quantity} must not be negative")
        elif _is_counted(name) and value.denominator != 1:
            yield Problem(f"{field}.{name}", f"{quantity} must be a whole number")


def _is_counted(name: str) -> bool:
    extended = "/" in name and "kubernetes.io/" not in name and not name.startswith("requests.")
    return extended or name == "pods"


def values(resources: ResourceList) -> dict[str, Fraction]:
    """The exact value of each entry that has one."""
    result = {}
    for name, quantity in resources.items():
        try:
            result[name] = parse_quantity(quantity)
        except QuantityError:
            continue
    return result
