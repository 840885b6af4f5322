"""Brings the claims in the API in line with where pods are placed, one write at a time.

The next write to a claim follows from the claim as last seen, and fails if that is outdated. So a
conflict needs no handling: the watch brings the newer claim. A restart needs none either. What an
attempt has left behind is dealt with in `stranded.py`.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from pyroclast.api.meta import ObjectMeta
from pyroclast.api.pod import PODS, Pod, PodClaim, PodSpec, PodStatus
from pyroclast.api.quantity import Amounts
from pyroclast.api.resource_claims import FINALIZER, RESOURCE_CLAIMS, ResourceClaim
from scheduler.devices.abilities import Outdated
from scheduler.devices.dra import extended, writes
from scheduler.devices.dra.allocator.results import node_selector
from scheduler.devices.dra.followed import Followed
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.ledger import ClaimUse, Ledger
from scheduler.devices.dra.progress import progress_of
from scheduler.devices.dra.requests import Request, Requests, claims_of, keys_in_use
from scheduler.devices.dra.stranded import Stranded
from scheduler.devices.kind import PodRecord
from scheduler.devices.recording import READY, WRITING, ObjectWrite, Progress


class ClaimRecorder:
    def __init__(
        self, host: Host, inventory: Inventory, ledger: Ledger, requests: Requests
    ) -> None:
        self._host = host
        self._inventory = inventory
        self._ledger = ledger
        self._requests = requests
        self._claims = host.objects(RESOURCE_CLAIMS)
        self._pods = Followed(host, inventory, ledger, requests)
        self._under_way: dict[str, ObjectWrite] = {}
        """By claim, the write that has neither failed nor been followed by a newer claim."""
        self._stranded = Stranded(host, self._pods, requests)
        self._status_sent: dict[str, Pod] = {}
        """By UID, the version of a pod whose status is being given its claim."""
        self._errors: dict[str, str] = {}
        """By UID, why a write for a placed pod has failed."""
        self._writes: list[ObjectWrite] = []

    def follow(self, member: PodRecord, request: Request | None) -> None:
        uid = member.uid
        if member.row < 0 or member.bound:
            self._errors.pop(uid, None)
            self._status_sent.pop(uid, None)
        for key in self._pods.follow(member, request):
            if not member.bound:  # its placement has been taken back
                self._stranded.due[key] = self._host.now

    def record(self, members: Sequence[tuple[PodRecord, Request]]) -> None:
        ledger = self._ledger
        for member, request in members:
            keys = [key for _, key in claims_of(member.pod)] + [extended.claim_key(member.pod)]
            node, named = self._host.nodes.names[member.row], []
            for holding, key in zip(ledger.assignments.get(member, ()), keys, strict=False):
                nodes = holding.nodes if holding.claim else node_selector(holding.grants, node)
                named.append(replace(holding, claim=key, nodes=nodes))
            if named:
                ledger.name_claims(member, tuple(named))
            for holding in named:
                if not (use := ledger.use(holding.claim)).stored:
                    use.pending = use.pending or holding
            self._pods.follow(member, request)

    def progress(self, member: PodRecord, request: Request) -> Progress:
        if error := self._errors.get(member.uid):
            return Progress(failure=error)
        waiting = READY
        for holding in self._ledger.assignments.get(member, ()):
            claim = self._claims.get(holding.claim)
            found = progress_of(member, holding, claim, self._ledger, self._inventory)
            if found.failure:
                return found
            if waiting.ready or found.waits_for:
                waiting = found
        pod = member.pod
        if not (
            waiting.ready and (request.own.extended or pod.status.extended_resource_claim_status)
        ):
            return waiting
        asked = extended.needing_a_claim(request.own.extended, self._host.nodes.objects[member.row])
        if (status := extended.pod_status(pod, asked)) == pod.status.extended_resource_claim_status:
            return READY
        if self._status_sent.get(member.uid) is not pod:
            self._status_sent[member.uid] = pod
            self._writes.append(writes.name_in_pod(pod, status))
            self._host.devices_due(self._host.now)
        return WRITING

    def awaited(self, member: PodRecord) -> str:
        if any(self._stranded.is_going(key, member) for key in self._pods.keys_of(member)):
            return "its ResourceClaim to be released after an earlier attempt"
        for named, key in claims_of(member.pod):
            if key not in self._claims and not member.shape.problem:
                template = named.resource_claim_template_name
                return f"kube-controller-manager to make its ResourceClaim from template {template}"
        return ""

    def is_releasing(self, member: PodRecord) -> bool:
        for key in keys_in_use(member.pod):
            claim = self._claims.get(key)
            if claim and any(each.uid == member.uid for each in claim.status.reserved_for):
                return True
        return False

    def is_tied(self, member: PodRecord) -> bool:
        holdings = self._ledger.assignments.get(member, ())
        return any(h.only_node and len(self._ledger.uses[h.claim].users) > 1 for h in holdings)

    def departed(self, known: Container[str]) -> Iterator[Pod]:
        claims: defaultdict[tuple[str, str, str, str], list[PodClaim]] = defaultdict(list)
        for key, use in self._ledger.uses.items():
            if not (node := use.stored and use.stored.only_node):
                continue
            meta = self._claims[key].metadata
            for each in self._claims[key].status.reserved_for:
                if each.resource == "pods" and each.uid not in known:
                    pod = each.name, meta.namespace, each.uid, node
                    claims[pod].append(PodClaim(meta.name, meta.name))
        for (name, namespace, uid, node), named in claims.items():
            spec = PodSpec(node, restart_policy="Never", resource_claims=named)
            yield Pod(ObjectMeta(name, namespace=namespace, uid=uid), spec, PodStatus("Succeeded"))

    def node_changed(self) -> None:
        for key in self._stranded.without_pods:
            self._pods.review(key)

    def charge_of(self, member: PodRecord) -> Amounts:
        return self._ledger.charge_of(member)

    def claim_changed(self, key: str) -> list[str]:
        """Returns the pods to read again."""
        self._under_way.pop(key, None)
        self._stranded.releasing.discard(key)
        pods = self._requests.pods_of_claim.get(key, {})
        if pods or key in self._ledger.uses:
            self._pods.review(key)
        use = self._ledger.uses.get(key)
        return [uid for uid, member in pods.items() if not _is_settled(member, use)]

    def write_failed(self, write: ObjectWrite, error: str) -> None:
        key, uids = write.target.key, [write.target.metadata.uid]
        if write.resource is not PODS:
            if self._under_way.get(key) is not write:
                return
            del self._under_way[key]
            self._stranded.write_failed(key)
            self._pods.review(key)
            self._pods.outdate(self._requests.pods_of_claim.get(key, ()))
            users = use.users.items() if (use := self._ledger.uses.get(key)) else ()
            uids = [uid for uid, member in users if not (member.bound or member.sent)]
            error = f"ResourceClaim {write.target.metadata.name} could not be written: {error}"
        self._errors.update((uid, error) for uid in uids if uid in self._requests.placed)
        self._pods.outdate(uids)

    def work(self) -> tuple[list[ObjectWrite], Outdated]:
        now = self._host.now
        due = [key for key, at in self._stranded.due.items() if at <= now]
        for key in dict.fromkeys([*self._pods.take_reviews(), *due]):
            if key not in self._under_way and (write := self._next_write(key)):
                self._under_way[key] = write
                self._writes.append(write)
        if later := [at for at in self._stranded.due.values() if at > now]:
            self._host.devices_due(min(later))
        found, self._writes = self._writes, []
        return found, self._pods.take_outdated()

    def _next_write(self, key: str) -> ObjectWrite | None:
        claim, use = self._claims.get(key), self._ledger.uses.get(key) or ClaimUse()
        if use.pending and not use.users:
            self._pods.drop_pending(key)
        if release := self._stranded.review(key, claim, use):
            return release
        reserved = {each.uid for each in claim.status.reserved_for} if claim else set()
        joining = [
            member
            for uid, member in use.users.items()
            if not (member.bound or uid in reserved or uid in self._errors)
            and use.takers.get(uid) == (use.stored or use.pending)
        ]
        return self._admit(claim, use, joining) if joining else None

    def _admit(
        self, claim: ResourceClaim | None, use: ClaimUse, members: list[PodRecord]
    ) -> ObjectWrite | None:
        first, pods, nodes = members[0], [member.pod for member in members], self._host.nodes
        if claim is None:
            own = self._requests.placed[first.uid].request.own
            asked = extended.needing_a_claim(own.extended, nodes.objects[first.row])
            return writes.create(first.pod, extended.claim_body(first.pod, asked))
        if claim.metadata.deletion_timestamp:
            return None
        if not (use.pending and use.pending.wanted):
            return writes.reserve(claim, pods) if use.stored else None
        if FINALIZER not in claim.metadata.finalizers:
            return writes.protect(claim)
        node = nodes.names[first.row]
        return writes.allocate(claim, use.pending.wanted, use.pending, node, pods, self._host.now)


def _is_settled(member: PodRecord, use: ClaimUse | None) -> bool:
    """Whether a running pod is counted with just what its claim has."""
    if not (member.bound and use and use.stored) or member.leaving:
        return False
    return use.takers.get(member.uid) == use.stored
