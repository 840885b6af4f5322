"""Who holds each claim's devices.

A claim's devices are counted once, for as long as some placed pod has the claim. So a trial that
removes its last pod frees them. They are counted without any pod too, unless the end of the placed
pods would really free them: when the claim is reserved for something else or for nothing, or
when its pods are gone and kube-controller-manager has yet to clear it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.resource_claims import FINALIZER, RESOURCE_CLAIMS, ResourceClaim
from scheduler.devices.dra.allocator.used import Used
from scheduler.devices.dra.holdings import Assignment, Holding, allocated
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.sizes import Sizes
from scheduler.devices.kind import PodRecord

MOST_USERS = 256
"""Kubernetes' limit on a claim's `reservedFor`."""


@dataclass(eq=False, slots=True)
class ClaimUse:
    stored: Holding | None = None
    """Its allocation in the API."""
    pending: Holding | None = None
    """The allocation that this scheduler is writing."""
    users: dict[str, PodRecord] = field(default_factory=dict)
    """By UID, its pods that are placed for good."""
    takers: dict[str, Holding] = field(default_factory=dict)
    """By UID, what each placed pod has of it, in trials too."""
    payers: list[PodRecord] = field(default_factory=list)
    """The one pod of each queue that is charged for it."""
    kept: Holding | None = None
    """What is counted whichever pods are placed."""
    counts: Counter[Holding] = field(default_factory=Counter)


class Ledger:
    def __init__(self, host: Host, inventory: Inventory, sizes: Sizes) -> None:
        self.uses: dict[str, ClaimUse] = {}
        self.assignments: dict[PodRecord, Assignment] = {}
        self.stored = Used()
        """Only what the claims in the API hold."""
        self._inventory = inventory
        self._sizes = sizes
        self._claims = host.objects(RESOURCE_CLAIMS)

    def use(self, key: str) -> ClaimUse:
        """Call `settle` after changing it."""
        if key not in self.uses:
            self.uses[key] = ClaimUse()
        return self.uses[key]

    def holding(self, key: str) -> Holding | None:
        """What the next pod with this claim gets; None if devices must be found for it."""
        if (use := self.uses.get(key)) is None:
            return None
        return use.stored or use.pending or next(iter(use.takers.values()), None)

    def is_counted(self, holding: Holding) -> bool:
        return holding in self.uses[holding.claim].counts

    def is_full(self, key: str) -> bool:
        """Whether one more pod would be too many."""
        if (use := self.uses.get(key)) is None:
            return False
        reserved = claim.status.reserved_for if (claim := self._claims.get(key)) else []
        others = sum(each.uid not in use.takers and each.uid not in use.users for each in reserved)
        return len(use.takers) + others >= MOST_USERS

    def read_claim(self, key: str, claim: ResourceClaim | None) -> None:
        allocation = claim and claim.status.allocation
        if not allocation and key not in self.uses:
            return
        use = self.use(key)
        new = allocated(claim, allocation) if claim and allocation else None
        if new != use.stored:
            self.stored.add(use.stored.holds if use.stored else (), -1)
            self.stored.add(new.holds if new else ())
        use.stored = new
        if new or claim is None:
            use.pending = None
        self.settle(key)

    def settle(self, key: str) -> None:
        """Decide again whether the claim's devices are counted without any pod."""
        use = self.use(key)
        kept = None if self._ends_with_its_pods(key, use) else use.stored or use.pending
        if kept != use.kept:
            if kept:
                self._count(use, kept, 1, None)
            if use.kept:
                self._count(use, use.kept, -1, None)
            use.kept = kept
        self._drop_if_unused(key, use)

    def take(self, member: PodRecord, row: int, assignment: Assignment) -> None:
        self.assignments[member] = assignment
        for holding in assignment:
            if not holding.claim:
                self._inventory.hold(holding.holds, 1, row)
                continue
            use = self.use(holding.claim)
            use.takers[member.uid] = holding
            self._count(use, holding, 1, row)
            self._find_payer(use, member)

    def give_back(self, member: PodRecord, row: int) -> None:
        for holding in self.assignments.pop(member, ()):
            if not holding.claim:
                self._inventory.hold(holding.holds, -1, row)
                continue
            use = self.uses[holding.claim]
            del use.takers[member.uid]
            self._count(use, holding, -1, row)
            if member in use.payers and member.uid not in use.users:
                use.payers.remove(member)
            self._drop_if_unused(holding.claim, use)

    def name_claims(self, member: PodRecord, named: Assignment) -> None:
        """The same devices, once each of the pod's own claims has been given its key."""
        for before, holding in zip(self.assignments[member], named, strict=True):
            if not before.claim:
                use = self.use(holding.claim)
                if holding in use.counts:
                    self._inventory.hold(holding.holds, -1)
                use.counts[holding] += 1
                use.takers[member.uid] = holding
                self._find_payer(use, member)
        self.assignments[member] = named

    def lacks_payer(self, use: ClaimUse, member: PodRecord) -> bool:
        """Whether no pod of this one's queue is charged for the claim."""
        queue = member.group and member.group.queue
        return not any((each.group and each.group.queue) is queue for each in use.payers)

    def _find_payer(self, use: ClaimUse, member: PodRecord) -> None:
        if self.lacks_payer(use, member):
            use.payers.append(member)

    def paid_by(self, member: PodRecord, assignment: Assignment) -> Iterator[Holding]:
        """The claims that the pod is charged for, or will be once it has taken them."""
        for holding in assignment:
            use = self.uses.get(holding.claim)
            if use is None or member in use.payers or self.lacks_payer(use, member):
                yield holding

    def charge_of(self, member: PodRecord, assignment: Assignment = ()) -> Amounts:
        charge: Amounts = {}
        for holding in self.paid_by(member, assignment or self.assignments.get(member, ())):
            add_amounts(charge, holding.charge)
            add_amounts(charge, self._sizes.of_holds(holding.holds, member.row))
        return charge

    def _ends_with_its_pods(self, key: str, use: ClaimUse) -> bool:
        if not (use.users and use.stored):
            return bool(use.users)
        claim = self._claims[key]
        reserved = claim.status.reserved_for
        return FINALIZER in claim.metadata.finalizers and all(c.uid in use.users for c in reserved)

    def _count(self, use: ClaimUse, holding: Holding, sign: int, row: int | None) -> None:
        before = use.counts[holding]
        use.counts[holding] = after = before + sign
        if not after:
            del use.counts[holding]
        if not (before and after):
            self._inventory.hold(holding.holds, sign, row)

    def _drop_if_unused(self, key: str, use: ClaimUse) -> None:
        if not (use.stored or use.pending or use.users or use.takers):
            del self.uses[key]
