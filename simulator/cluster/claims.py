"""What kube-controller-manager and the drivers do to ResourceClaims, without delay.

The first makes claims from templates, and clears those whose pods have ended. The drivers meet
every binding condition.
"""

from collections import defaultdict

from msgspec.structs import replace

from pyroclast.api.meta import OwnerReference, moment, object_key, parse
from pyroclast.api.pod import PODS, Condition, Pod, PodClaim
from pyroclast.api.resource_claims import (
    CLAIM_TEMPLATES,
    FINALIZER,
    RESOURCE_CLAIMS,
    ClaimMeta,
    DeviceStatus,
    ResourceClaim,
    ResourceClaimStatus,
    ResourceClaimTemplate,
)
from scheduler.devices.dra.requests import keys_in_use, template_key
from scheduler.devices.recording import ObjectWrite
from simulator.cluster.world import World


class Claims:
    def __init__(self, world: World) -> None:
        self._world = world
        self._claims = world.all(RESOURCE_CLAIMS)
        self._awaiting_template: defaultdict[str, list[str]] = defaultdict(list)
        self._claims_of_pod: defaultdict[str, dict[str, None]] = defaultdict(dict)
        """By a pod's UID, the claims that it owns or that are reserved for it."""
        self._made = 0
        world.subscribe(PODS, self._pod_changed)
        world.subscribe(CLAIM_TEMPLATES, self._template_changed)
        world.subscribe(RESOURCE_CLAIMS, self._claim_changed)

    def write(self, write: ObjectWrite) -> None:
        """One for an outdated version is dropped, as the API server would refuse it."""
        world = self._world
        stored = world.all(write.resource).get(write.target.key)
        if write.verb == "create":
            if stored is None:
                world.create(write.resource, parse(write.body, write.resource.model))
        elif stored is write.target and write.verb == "delete":
            self._delete(self._claims[write.target.key])
        elif stored is write.target:
            world.patch(write.resource, stored, write.body)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and _is_live(new):
            if new.spec.resource_claims and not old:
                self._world.soon(self._make_claims, new.key)
        elif pod := new or old:
            for key in self._claims_of_pod.pop(pod.metadata.uid, ()):
                self._world.soon(self._review, key)

    def _template_changed(
        self, old: ResourceClaimTemplate | None, new: ResourceClaimTemplate | None
    ) -> None:
        for key in self._awaiting_template.pop(new.key, ()) if new else ():
            self._world.soon(self._make_claims, key)

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if new:
            owner = new.metadata.controller
            for each in (*new.status.reserved_for, *([owner] if owner else ())):
                self._claims_of_pod[each.uid][new.key] = None
            self._world.soon(self._review, new.key)

    def _make_claims(self, key: str) -> None:
        """A claim that a waiting pod names in its status is made again if it does not exist."""
        world = self._world
        if (pod := world.all(PODS).get(key)) is None or pod.spec.node_name or not _is_live(pod):
            return
        lost = {each.partition("/")[2] for each in keys_in_use(pod) if each not in self._claims}
        given = pod.status.resource_claim_statuses
        statuses = {each.name: each for each in given if each.resource_claim_name not in lost}
        for each in pod.spec.resource_claims:
            if each.resource_claim_template_name and each.name not in statuses:
                if template := world.all(CLAIM_TEMPLATES).get(template_key(pod, each)):
                    statuses[each.name] = PodClaim(each.name, self._make(pod, each, template))
                else:
                    self._awaiting_template[template_key(pod, each)].append(key)
        if (listed := list(statuses.values())) != given:
            world.put(
                PODS, replace(pod, status=replace(pod.status, resource_claim_statuses=listed))
            )

    def _make(self, pod: Pod, named: PodClaim, template: ResourceClaimTemplate) -> str:
        self._made += 1
        metadata = ClaimMeta(
            f"{pod.metadata.name}-{named.name}-simulated-{self._made}",
            namespace=pod.metadata.namespace,
            owner_references=[parse(PODS.owner_reference(pod), OwnerReference)],
        )
        self._world.create(RESOURCE_CLAIMS, ResourceClaim(metadata, template.spec.spec))
        return metadata.name

    def _review(self, key: str) -> None:
        """Makes one change, which brings the claim here again."""
        if (claim := self._claims.get(key)) is None:
            return
        meta, status = claim.metadata, claim.status
        staying = [
            each
            for each in status.reserved_for
            if each.resource != "pods" or self._has_live_pod(meta.namespace, each.name, each.uid)
        ]
        owner = meta.controller if meta.controller and PODS.is_target_of(meta.controller) else None
        orphaned = owner and not self._has_live_pod(meta.namespace, owner.name, owner.uid)
        unused = not staying and (status.reserved_for or meta.deletion_timestamp)
        if unused and FINALIZER in meta.finalizers:
            others = [each for each in meta.finalizers if each != FINALIZER]
            meta, status = replace(meta, finalizers=others), ResourceClaimStatus()
        elif staying != status.reserved_for:
            status = replace(status, reserved_for=staying)
        elif not staying and (orphaned or meta.deletion_timestamp):
            self._delete(claim)
            return
        elif (ready := _ready_devices(claim)) and ready != status.devices:
            status = replace(status, devices=ready)
        else:
            return
        self._world.put(RESOURCE_CLAIMS, replace(claim, metadata=meta, status=status))

    def _delete(self, claim: ResourceClaim) -> None:
        """Whoever has put another finalizer on it is taken to remove that at once."""
        if FINALIZER not in claim.metadata.finalizers:
            self._world.remove(RESOURCE_CLAIMS, claim)
        elif not claim.metadata.deletion_timestamp:
            metadata = replace(claim.metadata, deletion_timestamp=moment(self._world.now))
            self._world.put(RESOURCE_CLAIMS, replace(claim, metadata=metadata))

    def _has_live_pod(self, namespace: str, name: str, uid: str) -> bool:
        pod = self._world.all(PODS).get(object_key(namespace, name))
        return pod is not None and pod.metadata.uid == uid and _is_live(pod)


def _is_live(pod: Pod) -> bool:
    return not (pod.finished or (pod.terminating and not pod.spec.node_name))


def _ready_devices(claim: ResourceClaim) -> list[DeviceStatus]:
    return [
        DeviceStatus(
            each.driver,
            each.pool,
            each.device,
            each.share_id,
            [Condition(name, "True") for name in each.binding_conditions],
        )
        for each in claim.allocated
        if each.binding_conditions
    ]
