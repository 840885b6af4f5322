"""GPUs by ResourceClaim. It plays the drivers, the API server and kube-controller-manager."""

from collections.abc import Callable
from itertools import count
from typing import Any

from msgspec.structs import replace

from benchmarks.busy import bodies, claim_bodies, objects
from benchmarks.busy.claim_bodies import CHANNELS, GPUS
from benchmarks.busy.layout import Placement
from benchmarks.busy.workload import Gang, Workload
from benchmarks.report import BenchmarkError
from pyroclast.api.meta import Json, Object, Resource, parse, to_json
from pyroclast.api.pod import PODS, Pod, PodClaim
from pyroclast.api.resource_claims import CLAIM_TEMPLATES, FINALIZER, RESOURCE_CLAIMS, ResourceClaim
from pyroclast.api.resource_slices import DEVICE_CLASSES, RESOURCE_SLICES
from scheduler.devices.recording import ObjectWrite
from simulator.merge_patch import merged

_PARTITIONED_EVERY = 4
_FEWEST_CHANNELS = 2048

Observe = Callable[[Resource[Any], Object | None, Object | None], None]


class Claims:
    def __init__(self, workload: Workload, observe: Observe) -> None:
        self._scenario = scenario = workload.scenario
        self._observe = observe
        self._claims: dict[str, ResourceClaim] = {}
        self._templates: dict[str, Json] = {}
        self._taken: set[tuple[str, str]] = set()
        self._channels = count()
        self._add(DEVICE_CLASSES, claim_bodies.device_class(GPUS))
        for at in range(workload.nodes):
            partitioned = scenario.varied_claims and at % _PARTITIONED_EVERY == 0
            for body in claim_bodies.node_slices(bodies.node_name(at), partitioned=partitioned):
                self._add(RESOURCE_SLICES, body)
        if scenario.varied_claims:
            self._add(DEVICE_CLASSES, claim_bodies.device_class(CHANNELS))
            for body in claim_bodies.channel_slices(max(_FEWEST_CHANNELS, 2 * workload.nodes)):
                self._add(RESOURCE_SLICES, body)

    def prepare(self, gang: Gang) -> list[PodClaim]:
        """Make the gang's template, and any claim that its pods share. Returns what they name."""
        name, spec = claim_bodies.gpu_claim(gang, self._scenario)
        if name not in self._templates:
            self._templates[name] = spec
            metadata = {"name": name, "namespace": "default"}
            self._add(CLAIM_TEMPLATES, {"metadata": metadata, "spec": {"spec": spec}})
        named = [PodClaim("gpus", resource_claim_template_name=name)]
        if self._scenario.varied_claims and gang.pods > 1:
            self._make(gang.name, claim_bodies.claim(CHANNELS, 1, []))
            named.append(PodClaim("channel", gang.name))
        return named

    def with_claim(self, pod: Pod) -> Pod:
        """The pod once its claim has been made from its template."""
        spec = self._templates[pod.spec.resource_claims[0].resource_claim_template_name]
        self._make(pod.metadata.uid, spec, pod)
        made = [PodClaim("gpus", pod.metadata.uid)]
        return replace(pod, status=replace(pod.status, resource_claim_statuses=made))

    def allocate(self, pod: Pod, placement: Placement) -> None:
        """As an earlier scheduler would have."""
        for claim in self._of(pod):
            if claim.metadata.controller:
                node, gpus = bodies.node_name(placement.node), placement.gpus
                given = claim_bodies.allocation(GPUS, node, [f"gpu-{at}" for at in gpus])
            elif claim.status.allocation:
                given = to_json(claim.status.allocation)
            else:
                channel = f"channel-{next(self._channels)}"
                given = claim_bodies.allocation(CHANNELS, "channels", [channel])
            user = {"resource": "pods", "name": pod.metadata.name, "uid": pod.metadata.uid}
            users = [*map(to_json, claim.status.reserved_for), user]
            status = {"allocation": given, "reservedFor": users}
            self._patch(claim, {"metadata": {"finalizers": [FINALIZER]}, "status": status})

    def write(self, write: ObjectWrite) -> None:
        if (claim := self._claims.get(write.target.metadata.name)) is write.target and claim:
            self._patch(claim, write.body)

    def release(self, pod: Pod) -> None:
        """The pod has ended. A claim is cleared and deleted with its last pod."""
        for claim in self._of(pod):
            users = [to_json(c) for c in claim.status.reserved_for if c.uid != pod.metadata.uid]
            self._patch(claim, {"status": {"reservedFor": users} if users else None})
            if not users:
                self._observe(RESOURCE_CLAIMS, self._claims.pop(claim.metadata.name), None)

    def _of(self, pod: Pod) -> list[ResourceClaim]:
        named = (*pod.status.resource_claim_statuses, *pod.spec.resource_claims[1:])
        return [self._claims[each.resource_claim_name] for each in named]

    def _add(self, resource: Resource[Any], body: Json) -> None:
        self._observe(resource, None, parse(body, resource.model))

    def _make(self, name: str, spec: Json, owner: Pod | None = None) -> None:
        metadata = to_json(objects.metadata(name, 0))
        if owner:
            metadata["ownerReferences"] = [PODS.owner_reference(owner)]
        self._claims[name] = parse({"metadata": metadata, "spec": spec}, ResourceClaim)
        self._observe(RESOURCE_CLAIMS, None, self._claims[name])

    def _patch(self, old: ResourceClaim, body: Json) -> None:
        new = self._claims[old.metadata.name] = parse(merged(to_json(old), body), ResourceClaim)
        self._taken -= _devices(old)
        if twice := self._taken & _devices(new):
            raise BenchmarkError(f"device {'/'.join(min(twice))} was allocated twice")
        self._taken |= _devices(new)
        self._observe(RESOURCE_CLAIMS, old, new)


def _devices(claim: ResourceClaim) -> set[tuple[str, str]]:
    given = claim.status.allocation
    return {(each.pool, each.device) for each in given.devices.results} if given else set()
