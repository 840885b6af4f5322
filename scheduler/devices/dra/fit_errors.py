"""Says why claims do not fit on some nodes."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from pyroclast.api import wording
from pyroclast.api.measures import Measure
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.resource_slices import DEVICE_CLASSES
from scheduler.arrays import EVERY_ROW, Ints, Mask
from scheduler.devices.dra import extended
from scheduler.devices.dra.allocator.errors import AllocationError
from scheduler.devices.dra.allocator.reach import Candidate
from scheduler.devices.dra.allocator.requests import Option, Wanted, requests_of, resolve
from scheduler.devices.dra.allocator.supply import Supply
from scheduler.devices.dra.fit import COPIES, Fits
from scheduler.devices.dra.holdings import class_resource
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.inventory import ByRow, Inventory
from scheduler.devices.dra.node_devices import Section
from scheduler.devices.dra.requests import Needs
from scheduler.devices.kind import Misfit

_MATCHING, _TAINTED, _FREE, _SHARED, _REMOTE = range(5)
_CHANGE_CLAIM = (Remedy(Action.CHANGE_CLAIM),)


class Misfits:
    def __init__(self, host: Host, inventory: Inventory, fits: Fits) -> None:
        self._host = host
        self._inventory = inventory
        self._fits = fits
        self._table = lru_cache(maxsize=256)(self._new_table)

    def too_large(self, needs: Needs, nodes: Mask) -> Misfit | None:
        fit = self._fits[needs]
        if fit.empty[EVERY_ROW][nodes, COPIES].any() or not nodes.any():
            return None
        try:
            claims = fit.claims_on(int(nodes.argmax()))
        except AllocationError as error:
            correct = (Remedy(Action.CORRECT_TEMPLATE),)
            return Misfit("a claim for its extended resources", str(error), remedies=correct)
        for options in requests_of(claims):
            misfits = [self._too_few(option, nodes) for option in options]
            if all(misfits) and (first := misfits[0]):
                if len(options) == 1:
                    return first
                return Misfit(_any_of(options), "no node has enough for any of them")
        but = f"no node has devices that meet {_rules(claims)}"
        return Misfit(_all_of(claims), but, remedies=_CHANGE_CLAIM)

    def shortage(self, needs: Needs, nodes: Mask, pods: int) -> Misfit | None:
        for options in requests_of(needs.claims):
            counts = [self._counts(option, nodes) for option in options]
            option = options[0]
            if len(options) > 1 or option.count is None or counts[0][:, _SHARED].any():
                if not any(each[:, _FREE].any() for each in counts):
                    shared = any(each[:, _SHARED].any() for each in counts)
                    but = "none has that much free" if shared else "none is free"
                    return Misfit(_any_of(options, pods), but)
                continue
            free = int(counts[0][:, _FREE].sum())
            if counts[0][:, _REMOTE].any():
                reached = map(self._inventory.reach, np.flatnonzero(nodes).tolist())
                sections = {section for each in reached for section in (each.own, each.common)}
                free = len({c.device.id for each in sections for c in self._free(option, each)})
            if free < (need := option.count * pods) and not option.admin_access:
                resource = class_resource(option.class_name)
                but = Measure(resource).state(free, "free")
                return Misfit(_devices(option, pods), but, resource, need - free)
        return self._extended_shortage(needs, nodes, pods)

    def _extended_shortage(self, needs: Needs, nodes: Mask, pods: int) -> Misfit | None:
        """The engine's own count of such a resource misses the devices that claims hold."""
        table = self._host.nodes
        for resource in dict.fromkeys(each.resource for each in needs.extended):
            asked = [each for each in needs.extended if each.resource == resource]
            try:
                wanted = resolve(extended.claim_spec(asked[:1]), self._host.objects(DEVICE_CLASSES))
            except AllocationError:
                continue
            by_plugin = np.zeros_like(nodes)
            for row in np.flatnonzero(nodes).tolist():
                by_plugin[row] = extended.advertises(table.objects[row], resource)
            counts = self._counts(wanted.requests[0][0], nodes & ~by_plugin)
            free = int(counts[:, _FREE].sum())
            free += int(table.free[resource][by_plugin].clip(0).sum()) if by_plugin.any() else 0
            need = sum(each.number for each in asked) * pods
            if free < need and not counts[:, _SHARED].any():
                but = Measure(resource).state(free, "free")
                return Misfit(wording.amount(resource, need), but, resource, need - free)
        return None

    def fragmentation(self, needs: Needs, nodes: Mask) -> Misfit | None:
        if not needs.claims or self._fits[needs].now[EVERY_ROW][nodes, COPIES].any():
            return None
        for option, *others in requests_of(needs.claims):
            most = int(self._counts(option, nodes)[:, _FREE].max(initial=0))
            if not others and most < (option.count or 1):
                but = f"the most free on one is {most}" if most else "none has any free"
                return Misfit(f"{_devices(option)} on one node", but)
        but = f"none has free devices that meet {_rules(needs.claims)}"
        return Misfit(f"{_all_of(needs.claims)} on one node", but)

    def _too_few(self, option: Option, nodes: Mask) -> Misfit | None:
        counts, need = self._counts(option, nodes), option.count or 1
        most = int((counts[:, _MATCHING] - counts[:, _TAINTED]).max())
        if most >= need:
            return None
        resource = class_resource(option.class_name)
        if counts[:, _MATCHING].max() >= need:
            but = "no node has enough without a taint that the request does not tolerate"
            return Misfit(_devices(option), but, remedies=_CHANGE_CLAIM)
        but = f"the most on one node is {most}" if most else "no node has any"
        reaches = self._inventory.reaches.items()
        if problem := next((r.problems[0] for row, r in reaches if r.problems and nodes[row]), ""):
            but += f" ({problem})"
        fewer = Measure(resource).at_most(Action.ASK_LESS_PER_POD, most) or _CHANGE_CLAIM
        return Misfit(_devices(option), but, resource, need - most if most else 0, fewer)

    def _counts(self, option: Option, nodes: Mask) -> Ints:
        counts: Ints = self._table(option)[EVERY_ROW][nodes]
        rows, known = np.flatnonzero(nodes), dict[Section, Ints]()
        for at in np.flatnonzero(counts[:, _REMOTE]).tolist():  # other nodes' pods may have these
            devices = self._inventory.reach(rows.item(at))
            if devices.common not in known:
                known[devices.common] = np.array(self._count(option, devices.common))
            counts[at] = known[devices.common] + self._count(option, devices.own)
        return counts

    def _new_table(self, option: Option) -> ByRow:
        return ByRow(self._inventory, 5, partial(self._count_on, option))

    def _count_on(self, option: Option, row: int) -> tuple[int, ...]:
        """Of common devices, it tells only whether there are any."""
        devices = self._inventory.reach(row)
        *own, remote = self._count(option, devices.own)
        return *own, remote + devices.common.matches(option)[0]

    def _count(self, option: Option, section: Section) -> tuple[int, ...]:
        found = [each for each in section.candidates(option) if not each.error]
        return (
            len(found),
            sum(each.tainted for each in found),
            len(self._free(option, section)),
            sum(each.device.shared for each in found),
            sum(not self._inventory.is_local(each.device) for each in found),
        )

    def _free(self, option: Option, section: Section) -> list[Candidate]:
        supply, found = Supply(self._inventory.used), section.candidates(option)
        return [each for each in found if not each.error and supply.allows(option, each)]


def _devices(option: Option, pods: int = 1) -> str:
    """As `2 matching devices of class gpu`."""
    own_selectors = any(where.endswith(f"request {option.name}") for where, _ in option.selectors)
    noun = "matching device" if own_selectors or option.capacity else "device"
    number = wording.count(option.count * pods, noun) if option.count else f"every {noun}"
    return f"{number} of class {option.class_name}"


def _any_of(options: Sequence[Option], pods: int = 1) -> str:
    return wording.listed(list(dict.fromkeys(_devices(each, pods) for each in options)), " or ")


def _all_of(claims: Sequence[Wanted]) -> str:
    each = [_any_of(options) for options in requests_of(claims)]
    return wording.listed(each) if len(each) < 4 else f"devices for {len(each)} requests"


def _rules(claims: Sequence[Wanted]) -> str:
    names = sorted({each.attribute for claim in claims for each in claim.constraints})
    return f"its constraints on {wording.listed(names[:3])}" if names else "all of that at once"
