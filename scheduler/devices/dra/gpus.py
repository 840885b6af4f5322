"""Counts claimed devices in whole GPUs. `GpuSource` says what each public method does."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from weakref import WeakKeyDictionary

from pyroclast.api.quantity import Amounts
from pyroclast.api.resource_slices import DEVICE_CLASSES
from pyroclast.api.wording import ONE_GPU
from pyroclast.gpus import nvidia
from pyroclast.gpus.claimed import ClaimedGpus
from scheduler.devices.dra import extended
from scheduler.devices.dra.allocator.devices import UNIT
from scheduler.devices.dra.allocator.errors import AllocationError
from scheduler.devices.dra.allocator.reach import Candidate, Reach
from scheduler.devices.dra.allocator.requests import MOST_DEVICES, Option, resolve
from scheduler.devices.dra.allocator.used import Hold
from scheduler.devices.dra.holdings import Assignment
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.ledger import Ledger
from scheduler.devices.dra.requests import Request, Requests, keys_in_use
from scheduler.devices.dra.slots import as_holds
from scheduler.devices.gpu_types import FROM_A_SOURCE, GpuType, Parts
from scheduler.devices.kind import PodRecord, Usage

Worths = dict[str | None, int]
"""By model, the least that one of some devices counts. The key is None for what is no GPU."""
_Asked = list[tuple[list[Option], bool]]
"""The options of each request of a pod, and whether the pod is sure to be charged for one."""


class GpuCounter:
    def __init__(
        self, host: Host, inventory: Inventory, ledger: Ledger, requests: Requests
    ) -> None:
        self.known = ClaimedGpus()
        self._host = host
        self._inventory = inventory
        self._ledger = ledger
        self._requests = requests
        self._as_of = 0
        self._anywhere: WeakKeyDictionary[Option, Worths] = WeakKeyDictionary()
        self._advertised: dict[str, bool] = {}
        self._on_node: WeakKeyDictionary[Reach, WeakKeyDictionary[Option, Worths]]
        self._on_node = WeakKeyDictionary()

    def cards(self) -> int:
        return self.known.cards()

    def types_on(self, row: int) -> set[GpuType]:
        devices = self._inventory.reach(row).devices
        gpus = (self.known.get(each.driver, each.pool, each.spec.name) for each in devices)
        return {GpuType(model, FROM_A_SOURCE, 0) for model in {gpu.model for gpu in gpus if gpu}}

    def parts(self, request: Request, on: GpuType) -> Parts | None:
        asked = [
            (options, sure, [self._worths(each) for each in options])
            for options, sure in self._asked(request)
        ]
        if not any(on.name in each for _, _, worths in asked for each in worths):
            return None
        most = ONE_GPU * sum(
            max(each.count or MOST_DEVICES for each in options)
            for options, _, worths in asked
            if any(each.keys() - {None} for each in worths)
        )
        needed = [
            [(option.count or 1, each.get(on.name)) for option, each in zip(o, worths, strict=True)]
            for o, sure, worths in asked
            if sure and not any(None in each for each in worths)
        ]
        if not needed:
            return Parts(0, 0, 1, most)
        sizes = [size for options in needed for _, size in options if size]
        smallest = min(sizes, default=ONE_GPU)
        counts = [min(count for count, _ in options) for options in needed]
        whole_pod = sum(
            min((count * size for count, size in options if size), default=fewest * smallest)
            for options, fewest in zip(needed, counts, strict=True)
        )
        return Parts(whole_pod, smallest, sum(counts), most)

    def for_next_pod(self, request: Request) -> Request:
        held = self._ledger.holding
        entries = (e if held(e.shared) else e._replace(shared="") for e in request.entries)
        return request._replace(entries=tuple(entries)) if request.shares else request

    def may_serve(self, resources: Amounts) -> bool:
        return not self._requests.served.keys().isdisjoint(resources)

    def served(self, member: PodRecord, request: Request, row: int) -> list[str]:
        if member.bound:
            status = member.pod.status.extended_resource_claim_status
            return [each.resource_name for each in status.request_mappings] if status else []
        node = self._host.nodes.objects[row]
        return [each.resource for each in extended.needing_a_claim(request.own.extended, node)]

    def held(self, member: PodRecord, assignment: Assignment) -> Iterator[tuple[str, int]]:
        for holding in self._ledger.paid_by(member, assignment):
            yield from filter(None, map(self.count, holding.holds))

    def passes_charge_on(self, member: PodRecord) -> bool:
        for key in keys_in_use(member.pod):
            if (use := self._ledger.uses.get(key)) and member in use.payers:
                pods = self._requests.pods_of_claim.get(key, {}).values()
                staying = (each for each in pods if each.uid in use.takers and each.group)
                if any(each.group.queue is member.group.queue for each in staying):
                    return True
        return False

    def idle(self, device: str, usage: Usage) -> int:
        """A share is reserved under one ID for each capacity. Its memory stands for all of it."""
        name, _, capacity = device.partition("#")
        if capacity.rpartition("/")[2] not in ("", "memory") or name in self._ledger.stored.whole:
            return 0
        return sum(value for _, value in filter(None, map(self.count, as_holds(device, usage))))

    def count(self, hold: Hold) -> tuple[str, int] | None:
        """The model and the amount, if the device is a GPU."""
        driver, _, rest = hold.device.partition("/")
        pool, _, name = rest.rpartition("/")
        if (gpu := self.known.get(driver, pool, name)) is None:
            return None
        if not hold.share:
            return gpu.model, gpu.worth
        return gpu.model, gpu.share({name: Fraction(value, UNIT) for name, value in hold.share})

    def count_candidate(self, candidate: Candidate) -> tuple[str, int] | None:
        return self.count(Hold(candidate.device.id, candidate.consumption))

    def is_advertised(self, resource: str) -> bool:
        """Whether some node serves this extended resource with a device plugin."""
        self._forget_if_outdated()
        if resource not in self._advertised:
            nodes = self._host.nodes.objects
            self._advertised[resource] = any(extended.advertises(n, resource) for n in nodes)
        return self._advertised[resource]

    def _asked(self, request: Request) -> _Asked:
        """Another pod may pay for a shared claim. Only NVIDIA's device plugins count as GPUs."""
        claims = [(entry.wanted, not entry.shared) for entry in request.entries if entry.wanted]
        classes = self._host.objects(DEVICE_CLASSES)
        for each in request.own.extended:
            sure = each.resource in nvidia.COUNTS or not self.is_advertised(each.resource)
            with suppress(AllocationError):
                claims.append((resolve(extended.claim_spec([each]), classes), sure))
        return [(options, sure) for wanted, sure in claims for options in wanted.requests]

    def _worths(self, option: Option) -> Worths:
        self._forget_if_outdated()
        if option.admin_access:
            return {None: 0}
        if (found := self._anywhere.get(option)) is None:
            reaches = list(self._inventory.reaches.values())
            self._host.pacer.spend(len(reaches) / 100)
            every = (each for reach in reaches for each in self._worths_on(reach, option).items())
            found = self._anywhere[option] = _least(every)
        return found

    def _worths_on(self, reach: Reach, option: Option) -> Worths:
        if (known := self._on_node.get(reach)) is None:
            known = self._on_node[reach] = WeakKeyDictionary()
        if option not in known:
            counts = map(self.count_candidate, reach.candidates(option))
            known[option] = _least(each or (None, 0) for each in counts)
        return known[option]

    def _forget_if_outdated(self) -> None:
        if self._as_of != self._inventory.described:
            self._as_of = self._inventory.described
            self._anywhere.clear()
            self._advertised.clear()


def _least(worths: Iterable[tuple[str | None, int]]) -> Worths:
    least: Worths = {}
    for model, value in worths:
        least[model] = min(value, least.get(model, value))
    return least
