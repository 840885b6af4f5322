"""Takes in slices, classes, taint rules, templates and claims, and says what they outdate."""

from collections.abc import Collection
from dataclasses import dataclass

from pyroclast.api.meta import Object
from pyroclast.api.resource_claims import ResourceClaim, ResourceClaimTemplate
from pyroclast.api.resource_slices import (
    DEVICE_CLASSES,
    DEVICE_TAINT_RULES,
    DeviceClass,
    DeviceTaintRule,
    ResourceSlice,
)
from scheduler.devices.abilities import Outdated
from scheduler.devices.dra import extended
from scheduler.devices.dra.conflicts import conflicts
from scheduler.devices.dra.fit import Fits
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.ledger import Ledger
from scheduler.devices.dra.recorder import ClaimRecorder
from scheduler.devices.dra.requests import Requests
from scheduler.devices.dra.sizes import Sizes
from scheduler.devices.dra.totals import Totals


@dataclass
class Watches:
    host: Host
    inventory: Inventory
    ledger: Ledger
    requests: Requests
    totals: Totals
    sizes: Sizes
    fits: Fits
    recorder: ClaimRecorder

    def changed(self, old: Object | None, new: Object | None) -> Outdated | None:
        pools = self.inventory.pools
        match subject := new or old:
            case ResourceClaim():
                return self._claim_changed(subject.key, old, subject if new else None)
            case ResourceSlice():
                return Outdated(self._named(pools.set_slice(subject.key, subject if new else None)))
            case DeviceTaintRule():
                classes = self.host.objects(DEVICE_CLASSES)
                nodes = pools.set_taint_rule(subject.key, subject if new else None, classes)
                return Outdated(self._named(nodes))
            case ResourceClaimTemplate():
                pods = list(self.requests.pods_of_template.get(subject.key, ()))
                return Outdated(pods=pods, templates=self._was_read_for_templates(subject.key))
            case DeviceClass():
                same = new and isinstance(old, DeviceClass) and old.spec == subject.spec
                return None if same else self._classes_changed()
        return None

    def _claim_changed(self, key: str, old: Object | None, new: ResourceClaim | None) -> Outdated:
        use = self.ledger.uses.get(key)
        before = set(use.counts) if use else set()
        known = (use.stored, use.pending) if use else ()
        self.ledger.read_claim(key, new)
        use = self.ledger.uses.get(key)
        freed = before.difference(use.counts if use else ())
        rows = self.inventory.rows_of(hold for holding in freed for hold in holding.holds)
        templates = not (old and new) and self._was_read_for_templates(key)
        foreign = use and use.stored and use.stored not in known
        warnings = list(conflicts(key, self.ledger, self.inventory)) if foreign else []
        pods = self.recorder.claim_changed(key)
        return Outdated(freed=rows, pods=pods, templates=templates, warnings=warnings)

    def _classes_changed(self) -> Outdated:
        classes = self.host.objects(DEVICE_CLASSES)
        self.requests.served = extended.served_names(classes)
        self.totals.classes_changed()
        self.sizes.classes_changed()
        self.fits.clear()
        for name, rule in self.host.objects(DEVICE_TAINT_RULES).items():
            self.inventory.pools.set_taint_rule(name, rule, classes)
        names = self.host.nodes.names
        return Outdated([names[row] for row in self.inventory.reaches], every_pod=True)

    def _named(self, nodes: set[str] | None) -> Collection[str]:
        """None stands for all nodes."""
        if nodes is None:
            return [node.key for node in self.host.nodes.objects if node]
        return sorted(nodes)

    def _was_read_for_templates(self, key: str) -> bool:
        was = key in self.requests.read_for_templates
        self.requests.read_for_templates.discard(key)
        return was
