"""Joins ResourceSlices into pools, and says which devices each node reaches."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pyroclast.api.quantity import QuantityError
from pyroclast.api.resource_slices import DeviceClass, DeviceTaintRule, ResourceSlice, SliceSpec
from scheduler.devices.dra.allocator.devices import Device, exact
from scheduler.devices.dra.allocator.reach import Pool, Reach
from scheduler.devices.dra.allocator.taint_rules import TaintRule

_PoolKey = tuple[str, str]
_ANY_NODE = ""


class Pools:
    """Each `set_` method returns the names of the nodes that it may affect, or None for all."""

    def __init__(self) -> None:
        self._slices: defaultdict[_PoolKey, dict[str, SliceSpec]] = defaultdict(dict)
        self._pool_of_slice: dict[str, _PoolKey] = {}
        self._nodes_of_pool: dict[_PoolKey, set[str]] = {}
        self._pools_of_node: defaultdict[str, set[_PoolKey]] = defaultdict(set)
        self._rules: dict[str, TaintRule] = {}
        self._built: dict[_PoolKey, Pool] = {}

    def set_slice(self, name: str, stored: ResourceSlice | None) -> set[str] | None:
        changed = set()
        if old := self._pool_of_slice.get(name):
            if stored and self._slices[old][name] == stored.spec:
                return set()
            del self._slices[old][name], self._pool_of_slice[name]
            changed.add(old)
        if stored:
            key = self._pool_of_slice[name] = stored.spec.driver, stored.spec.pool.name
            self._slices[key][name] = stored.spec
            changed.add(key)
        return self._outdate(changed)

    def set_taint_rule(
        self, name: str, stored: DeviceTaintRule | None, classes: Mapping[str, DeviceClass]
    ) -> set[str] | None:
        """Call it again when a class changes, since a rule may name one."""
        rules = [self._rules.pop(name, None)]
        if stored:
            self._rules[name] = TaintRule(stored.spec, classes)
            rules.append(self._rules[name])
        if rules[0] and stored and rules[0].key == self._rules[name].key:
            return set()
        covered = [key for key in self._slices if any(r and r.covers(*key) for r in rules)]
        return self._outdate(covered)

    def reach(self, node: str, labels: dict[str, str]) -> Reach:
        """Pools go by driver and name, but those with binding conditions come last."""
        keys = {*self._pools_of_node.get(node, ()), *self._pools_of_node.get(_ANY_NODE, ())}
        ready: list[tuple[Device, Pool]] = []
        slow: list[tuple[Device, Pool]] = []
        problems = []
        for key in sorted(keys):
            pool = self._pool(key)
            devices = [device for device in pool.devices if device.reaches(node, labels)]
            if pool.problem:
                if devices or node in self._nodes_of_pool[key]:
                    problems.append(f"the pool {'/'.join(key)} {pool.problem}")
            else:
                waits = any(device.spec.binding_conditions for device in devices)
                (slow if waits else ready).extend((device, pool) for device in devices)
        return Reach(ready + slow, problems)

    def _outdate(self, keys: Iterable[_PoolKey]) -> set[str] | None:
        affected: set[str] = set()
        for key in keys:
            self._built.pop(key, None)
            before = self._nodes_of_pool.pop(key, set())
            for node in before:
                self._pools_of_node[node].remove(key)
                if not self._pools_of_node[node]:
                    del self._pools_of_node[node]
            now = {node for spec in self._slices[key].values() for node in _nodes_of(spec)}
            for node in now:
                self._pools_of_node[node].add(key)
            if self._slices[key]:
                self._nodes_of_pool[key] = now
            else:
                del self._slices[key]
            affected |= before | now
        return None if _ANY_NODE in affected else affected

    def _pool(self, key: _PoolKey) -> Pool:
        if (pool := self._built.get(key)) is None:
            rules = [rule for rule in self._rules.values() if rule.covers(*key)]
            try:
                pool = _build(self._slices[key], rules)
            except QuantityError as error:
                pool = Pool((), {}, f"is invalid: {error}")
            self._built[key] = pool
        return pool


def _nodes_of(spec: SliceSpec) -> set[str]:
    if spec.per_device_node_selection:
        return {device.node_name for device in spec.devices}
    return {spec.node_name} if spec.devices or spec.node_name else set()


def _build(slices: Mapping[str, SliceSpec], rules: Sequence[TaintRule]) -> Pool:
    newest = max(spec.pool.generation for spec in slices.values())
    specs = [slices[name] for name in sorted(slices) if slices[name].pool.generation == newest]
    devices = []
    for within in specs:
        for spec in within.devices:
            device = Device(within, spec)
            device.check_quantities()
            taints = [rule.taint for rule in rules if rule.selects(device)]
            devices.append(Device(within, spec, taints) if taints else device)
    sets = [each for spec in specs for each in spec.shared_counters]
    counters = {
        (each.name, name): exact(counter.value)
        for each in sets
        for name, counter in each.counters.items()
    }
    unknown = (key for device in devices for key, _ in device.counters if key not in counters)
    problem = ""
    if len(specs) != (expected := specs[0].pool.resource_slice_count):
        problem = f"has {len(specs)} of its {expected} ResourceSlices"
    elif name := _repeated(device.spec.name for device in devices):
        problem = f"is invalid: it has two devices named {name}"
    elif name := _repeated(each.name for each in sets):
        problem = f"is invalid: it has two counter sets named {name}"
    elif key := next(unknown, None):
        problem = f"is invalid: a device consumes the unknown counter {'/'.join(key)}"
    return Pool(tuple(devices), counters, problem)


def _repeated(names: Iterable[str]) -> str:
    return next((name for name, times in Counter(names).items() if times > 1), "")
