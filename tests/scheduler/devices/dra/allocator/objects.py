"""Short ways to write DRA's objects, and a node on which to allocate them."""

from pyroclast.api.meta import parse
from pyroclast.api.resource_claims import ResourceClaimSpec
from pyroclast.api.resource_slices import DeviceClass, ResourceSlice
from scheduler.devices.dra.allocator.pools import Pools
from scheduler.devices.dra.allocator.requests import resolve
from scheduler.devices.dra.allocator.search import solve
from scheduler.devices.dra.allocator.used import Used

DRIVER = "gpu.example.com"
_TYPES = {bool: "bool", int: "int", str: "string", dict: None}


def device(name, *, capacity=None, counters=None, more=None, **attributes):
    body = {
        "name": name,
        "attributes": {
            key: {_TYPES[type(value)]: value} if _TYPES[type(value)] else value
            for key, value in attributes.items()
        },
        "capacity": {
            key: value if isinstance(value, dict) else {"value": value}
            for key, value in (capacity or {}).items()
        },
    }
    if counters:
        body["consumesCounters"] = [
            {"counterSet": key, "counters": values(each)} for key, each in counters.items()
        ]
    return body | (more or {})


def values(amounts):
    return {name: {"value": str(value)} for name, value in amounts.items()}


def resource_slice(name, devices=(), *, pool="n", generation=1, of=1, driver=DRIVER, **spec):
    where = {"nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection"} & spec.keys()
    return {
        "metadata": {"name": name},
        "spec": {
            "driver": driver,
            "pool": {"name": pool, "generation": generation, "resourceSliceCount": of},
            **({"devices": list(devices)} if devices else {}),
            **({} if where else {"nodeName": pool}),
            **spec,
        },
    }


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def option(*expressions, of="gpu", **fields):
    return {"deviceClassName": of, "selectors": selectors(*expressions), **fields}


def request(name, *expressions, **fields):
    return {"name": name, "exactly": option(*expressions, **fields)}


def claim(*requests, **more):
    return {"devices": {"requests": list(requests), **more}}


class Node:
    def __init__(self, *slices, labels=None, classes=None):
        self.pools, self.used, self.labels = Pools(), Used(), labels or {}
        specs = {"gpu": {}} | (classes or {})
        self.classes = {name: parse({"spec": spec}, DeviceClass) for name, spec in specs.items()}
        for each in slices:
            self.publish(each)

    def publish(self, body):
        return self.pools.set_slice(body["metadata"]["name"], parse(body, ResourceSlice))

    @property
    def reach(self):
        return self.pools.reach("n", self.labels)

    def wanted(self, body):
        return resolve(parse(body, ResourceClaimSpec), self.classes)

    def solve(self, *claims):
        return solve([self.wanted(each) for each in claims], self.reach, self.used)

    def allocate(self, *claims):
        """The names of the devices that the claims now hold, or None."""
        if (solution := self.solve(*claims)) is None:
            return None
        grants = [grant for each in solution for grant in each]
        self.used.add(grant.hold for grant in grants if grant.hold)
        return [grant.device.spec.name for grant in grants]
