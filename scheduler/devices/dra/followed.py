"""Follows which pods name each claim, and which of them are placed for good."""

from collections.abc import Iterable

from scheduler.devices.abilities import Outdated
from scheduler.devices.dra import extended
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.ledger import Ledger
from scheduler.devices.dra.requests import (
    Request,
    Requests,
    implicit_names,
    keys_in_use,
    template_key,
)
from scheduler.devices.kind import Parsed, PodRecord

_Index = dict[str, dict[str, PodRecord]]


class Followed:
    def __init__(
        self, host: Host, inventory: Inventory, ledger: Ledger, requests: Requests
    ) -> None:
        self._host = host
        self._inventory = inventory
        self._ledger = ledger
        self._requests = requests
        self._claims: dict[str, list[str]] = {}
        self._templates: dict[str, list[str]] = {}
        self._used: dict[str, list[str]] = {}
        """These three are by UID: the claims and templates that a pod names, and those it uses."""
        self._reviews: dict[str, None] = {}
        self._outdated: dict[str, None] = {}
        self._freed: set[int] = set()

    def keys_of(self, member: PodRecord) -> list[str]:
        return self._claims.get(member.uid, [])

    def follow(self, member: PodRecord, request: Request | None) -> list[str]:
        """There is no request if the pod is gone. Returns the claims that it no longer uses."""
        pod, placed, requests = member.pod, member.row >= 0, self._requests
        claims: list[str] = []
        templates: list[str] = []
        if request and (placed or not (pod.finished or pod.terminating)):
            claims, templates = self._named_by(member, request)
        _file(self._templates, requests.pods_of_template, member, templates)
        for key in _file(self._claims, requests.pods_of_claim, member, claims):
            self.review(key)
            if len(others := requests.pods_of_claim.get(key, {})) <= 2:
                self.outdate(uid for uid in others if uid != member.uid)  # shared, or no longer
        if not (placed and request):
            if requests.placed.pop(member.uid, None) and request:
                self.outdate([member.uid])
        elif member.uid not in requests.placed and not member.shape.problem:
            requests.placed[member.uid] = Parsed(request, "", implicit_names(request.own.extended))
        return self._follow_use(member)

    def review(self, key: str) -> None:
        """The claim may need a write."""
        self._reviews[key] = None
        self._host.devices_due(self._host.now)

    def outdate(self, uids: Iterable[str]) -> None:
        for uid in uids:
            self._outdated[uid] = None
            self._host.devices_due(self._host.now)

    def drop_pending(self, key: str) -> None:
        """The allocation will not be written after all."""
        use = self._ledger.use(key)
        self._freed |= self._inventory.rows_of(use.pending.holds if use.pending else ())
        use.pending = None
        self._ledger.settle(key)
        self.outdate(self._requests.pods_of_claim.get(key, ()))

    def take_reviews(self) -> list[str]:
        reviews, self._reviews = self._reviews, {}
        return list(reviews)

    def take_outdated(self) -> Outdated:
        outdated = Outdated(freed=sorted(self._freed), pods=list(self._outdated))
        self._freed, self._outdated = set(), {}
        return outdated

    def _named_by(self, member: PodRecord, request: Request) -> tuple[list[str], list[str]]:
        pod, claims = member.pod, keys_in_use(member.pod)
        if request.own.extended and not member.bound:
            claims.append(extended.claim_key(pod))
        named = pod.spec.resource_claims if member.row < 0 else ()
        return claims, [template_key(pod, e) for e in named if e.resource_claim_template_name]

    def _follow_use(self, member: PodRecord) -> list[str]:
        ledger, uid = self._ledger, member.uid
        now = [holding.claim for holding in ledger.assignments.get(member, ())]
        if (before := self._used.get(uid, [])) == now:
            if member.bound and any(ledger.lacks_payer(ledger.uses[key], member) for key in now):
                self.outdate([uid])
            return []
        self._used[uid] = now
        if not now:
            del self._used[uid]
        left = [key for key in before if key not in now]
        for key in left:
            use = ledger.uses[key]
            del use.users[uid]
            if member in use.payers:
                use.payers.remove(member)
                self.outdate(use.users)  # one of them is charged from now on
        for key in now:
            ledger.use(key).users[uid] = member
            if member in ledger.uses[key].payers:  # those that wait may now need no quota for it
                others = self._requests.pods_of_claim.get(key, {})
                self.outdate(other for other, each in others.items() if each.row < 0)
        for key in (*left, *now):
            ledger.settle(key)
            self.review(key)
        return left


def _file(
    keys: dict[str, list[str]], index: _Index, member: PodRecord, new: list[str]
) -> list[str]:
    """List the pod under just these keys. Returns those that it has joined or left."""
    uid, new = member.uid, list(dict.fromkeys(new))
    if (old := keys.get(uid, [])) == new:
        return []
    keys[uid] = new
    if not new:
        del keys[uid]
    left, joined = [key for key in old if key not in new], [key for key in new if key not in old]
    for key in left:
        del index[key][uid]
        if not index[key]:
            del index[key]
    for key in joined:
        index.setdefault(key, {})[uid] = member
    return left + joined
