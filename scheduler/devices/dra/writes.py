"""The writes to a claim. Each applies only to the version of the claim that it was made for."""

from collections.abc import Iterable, Sequence

from pyroclast.api.meta import Json, Object, ObjectMeta, rfc3339, to_json
from pyroclast.api.pod import PODS, ExtendedClaimStatus, Pod
from pyroclast.api.resource_claims import FINALIZER, RESOURCE_CLAIMS, Consumer, ResourceClaim
from scheduler.devices.dra.allocator.requests import Wanted
from scheduler.devices.dra.allocator.results import allocation
from scheduler.devices.dra.holdings import Holding
from scheduler.devices.recording import ObjectWrite

_GATE_IS_OFF = (
    "the API server does not store status.extendedResourceClaimStatus, "
    "as its feature gate DRAExtendedResource is off"
)


def create(pod: Pod, body: Json) -> ObjectWrite:
    target = Object(ObjectMeta(body["metadata"]["name"], namespace=pod.metadata.namespace))
    return ObjectWrite(RESOURCE_CLAIMS, target, body, "create", first=True)


def protect(claim: ResourceClaim) -> ObjectWrite:
    """kube-controller-manager clears an allocation only if the claim has this finalizer."""
    metadata: Json = {"finalizers": [*claim.metadata.finalizers, FINALIZER]}
    if (owner := claim.metadata.controller) and PODS.is_target_of(owner):
        metadata["managedFields"] = [{}]  # nobody applies it, and later writes are cheaper without
    return ObjectWrite(RESOURCE_CLAIMS, claim, {"metadata": metadata}, first=True)


def allocate(
    claim: ResourceClaim, wanted: Wanted, holding: Holding, node: str, pods: list[Pod], now: float
) -> ObjectWrite:
    seed = f"{claim.metadata.uid}/{claim.metadata.resource_version}"
    written = allocation(wanted, holding.grants, node, seed)
    if any(grant.device.spec.binding_conditions for grant in holding.grants):
        written["allocationTimestamp"] = rfc3339(now)
    return _status(claim, {"allocation": written, "reservedFor": _consumers([], pods)})


def reserve(claim: ResourceClaim, pods: list[Pod]) -> ObjectWrite:
    return _status(claim, {"reservedFor": _consumers(claim.status.reserved_for, pods)})


def release(claim: ResourceClaim, pods: Sequence[Pod], *, keep_devices: bool) -> ObjectWrite:
    """Take these pods off the claim, and with the last of them its devices."""
    uids = {pod.metadata.uid for pod in pods}
    staying = _consumers((each for each in claim.status.reserved_for if each.uid not in uids), [])
    status: Json = {"reservedFor": staying or None}
    if FINALIZER in claim.metadata.finalizers and not (staying or keep_devices):
        status |= {"allocation": None, "devices": None}
    named = {each.uid for each in claim.status.reserved_for}
    losers = [pod for pod in pods if pod.metadata.uid in named]
    return _status(claim, status)._replace(unless_bound=losers)


def delete(claim: ResourceClaim) -> ObjectWrite:
    """kube-controller-manager then takes off the finalizer."""
    return ObjectWrite(RESOURCE_CLAIMS, claim, {}, "delete")


def name_in_pod(pod: Pod, status: ExtendedClaimStatus | None) -> ObjectWrite:
    def problem(written: Pod) -> str:
        return "" if written.status.extended_resource_claim_status == status else _GATE_IS_OFF

    body = {"status": {"extendedResourceClaimStatus": status and to_json(status)}}
    return ObjectWrite(PODS, pod, body, sub="status", problem=problem)


def _status(claim: ResourceClaim, status: Json) -> ObjectWrite:
    return ObjectWrite(RESOURCE_CLAIMS, claim, {"status": status}, sub="status")


def _consumers(before: Iterable[Consumer], pods: list[Pod]) -> list[Json]:
    added = (Consumer("", "pods", pod.metadata.name, pod.metadata.uid) for pod in pods)
    return [to_json(each) for each in (*before, *added)]
