"""A world with dynamic resource allocation.

It applies the scheduler's writes to claims as the API server would, and plays the part of
kube-controller-manager: making claims from templates, and clearing those whose pods have ended.
"""

from collections import Counter

from msgspec.structs import replace

from pyroclast.api.meta import moment, parse, to_json
from pyroclast.api.pod import PODS, PodClaim
from pyroclast.api.resource_claims import CLAIM_TEMPLATES, FINALIZER, RESOURCE_CLAIMS
from pyroclast.api.resource_slices import DEVICE_CLASSES, RESOURCE_SLICES
from scheduler.devices.dra.requests import keys_in_use
from scheduler.devices.recording import ObjectWrite
from scheduler.engine.decisions import Bind
from simulator.merge_patch import merged
from tests.scheduler.devices.dra.allocator.objects import (
    DRIVER,
    claim,
    device,
    request,
    resource_slice,
)
from tests.scheduler.world import World


def from_template(*names):
    """As the `resourceClaims` of a pod."""
    return [{"name": name, "resourceClaimTemplateName": name} for name in names]


def named(*names):
    return [{"name": name, "resourceClaimName": name} for name in names]


class ClaimWorld(World):
    controller_takes = 0.0
    """How long kube-controller-manager takes to react."""
    write_takes = 0.0

    def __init__(self, *arguments, **options):
        self.log = []
        """Each write that was applied, as what it did and the name of its object."""
        self.refused_claims = Counter()
        """By claim name, how many more writes to it are refused."""
        self.after_write = lambda: None
        self._made = 0
        super().__init__(*arguments, **options)
        self.claims = self.objects.setdefault(RESOURCE_CLAIMS, {})
        self.device_class("gpu")

    # Declaring things.

    def device_class(self, name, **spec):
        return self.put(DEVICE_CLASSES, {"metadata": {"name": name}, "spec": spec})

    def device_node(self, name, devices=4, **options):
        """`devices` is a number of plain ones, or their bodies."""
        if isinstance(devices, int):
            devices = [device(f"gpu-{index}") for index in range(devices)]
        self.put(RESOURCE_SLICES, resource_slice(name, devices, pool=name))
        return self.node(name, **options)

    def template(self, name, *requests, **more):
        spec = claim(*requests or [request("gpu")], **more)
        return self.put(CLAIM_TEMPLATES, {"metadata": {"name": name}, "spec": {"spec": spec}})

    def claim(self, name, *requests, **more):
        spec = claim(*requests or [request("gpu")], **more)
        return self.put(RESOURCE_CLAIMS, {"metadata": {"name": name}, "spec": spec})

    def allocate_elsewhere(self, name, node, *devices, pods=("somebody",), driver=DRIVER):
        """A claim as another scheduler has allocated it."""
        where = {"driver": driver, "pool": node}
        on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        status = {
            "allocation": {
                "devices": {"results": [{"request": "gpu", "device": d, **where} for d in devices]},
                "nodeSelector": {"nodeSelectorTerms": [on_node]},
            },
            "reservedFor": [{"resource": "things", "name": each, "uid": each} for each in pods],
        }
        metadata = {"name": name, "finalizers": [FINALIZER]}
        spec = claim(request("gpu", count=len(devices)))
        return self.put(RESOURCE_CLAIMS, {"metadata": metadata, "spec": spec, "status": status})

    def patch(self, resource, stored, body):
        return self.put(resource, parse(merged(to_json(stored), body), resource.model))

    def put(self, resource, body):
        stored = super().put(resource, body)
        stored.metadata.resource_version = str(next(self._serial))
        if resource is PODS and (stored.spec.resource_claims or keys_in_use(stored)):
            self.later(self.controller_takes, lambda: self._control(stored))
        elif resource is CLAIM_TEMPLATES:
            for pod in self.pods():
                self.later(self.controller_takes, lambda pod=pod: self._control(pod))
        elif resource is RESOURCE_CLAIMS:
            self.later(self.controller_takes, lambda: self._control_claim(stored.key))
        return stored

    def remove(self, resource, name):
        super().remove(resource, name)
        if resource is PODS:
            self.later(self.controller_takes, self._control_claims)

    def kill(self):
        """A restart, in which the writes that were on their way are lost."""
        self._made += 1
        self.restart()

    # Looking.

    def claims_of(self, pod):
        return [self.claims[key] for key in keys_in_use(self.get(pod)) if key in self.claims]

    def devices_of(self, pod):
        """As `pool/device`."""
        allocations = filter(None, (each.status.allocation for each in self.claims_of(pod)))
        return [f"{r.pool}/{r.device}" for each in allocations for r in each.devices.results]

    def allocated(self):
        return sorted(c.metadata.name for c in self.claims.values() if c.status.allocation)

    def charged(self, queue="default"):
        charged = self.engine.cluster.queues.by_name[queue].charged
        return {name: value for name, value in charged.items() if "deviceclass/" in name and value}

    # The API server.

    def _carry_out(self, decision):
        if isinstance(decision, ObjectWrite | Bind):
            made = self._made
            self.later(self.write_takes, lambda: made == self._made and self._apply(decision))
        else:
            super()._carry_out(decision)

    def _apply(self, write):
        if isinstance(write, Bind):
            self.log.append(("bind", write.pod.metadata.name))
            self._bind(write)
        elif self.refused_claims[write.target.metadata.name]:
            self.refused_claims[write.target.metadata.name] -= 1
            self.engine.write_failed(write, "denied", self.now)
        else:
            self._write(write)
        self.after_write()

    def _write(self, write):
        stored = self.objects[write.resource].get(write.target.key)
        if stored is not (None if write.verb == "create" else write.target):
            return
        self.log.append((write.sub or write.verb, write.target.metadata.name))
        if write.verb == "create":
            self.put(write.resource, write.body)
        elif write.verb == "delete":
            self._delete_claim(stored)
        else:
            self.patch(write.resource, stored, write.body)

    def _delete_claim(self, stored):
        if not stored.metadata.finalizers:
            self.remove(RESOURCE_CLAIMS, stored.key)
        elif not stored.metadata.deletion_timestamp:
            metadata = replace(stored.metadata, deletion_timestamp=moment(self.now))
            self.put(RESOURCE_CLAIMS, replace(stored, metadata=metadata))

    # kube-controller-manager.

    def _control(self, seen):
        if (pod := self._current(seen)) is None or not self._is_live(pod.metadata.uid, pod.key):
            self._control_claims()
            return
        made = {each.name for each in pod.status.resource_claim_statuses}
        statuses = list(pod.status.resource_claim_statuses)
        for each in pod.spec.resource_claims:
            key = f"{pod.metadata.namespace}/{each.resource_claim_template_name}"
            if each.name not in made and (found := self.objects.get(CLAIM_TEMPLATES, {}).get(key)):
                name = f"{pod.metadata.name}-{each.name}-{pod.metadata.uid}"
                metadata = {"name": name, "ownerReferences": [PODS.owner_reference(pod)]}
                self.put(RESOURCE_CLAIMS, {"metadata": metadata, "spec": to_json(found.spec.spec)})
                statuses.append(PodClaim(each.name, name))
        if len(statuses) > len(made):
            status = replace(pod.status, resource_claim_statuses=statuses)
            self.put(PODS, replace(pod, status=status))

    def _control_claims(self):
        for key in list(self.claims):
            self._control_claim(key)

    def _control_claim(self, key):
        if (stored := self.claims.get(key)) is None:
            return
        namespace, reserved = stored.metadata.namespace, stored.status.reserved_for
        valid = [
            each
            for each in reserved
            if each.resource != "pods" or self._is_live(each.uid, f"{namespace}/{each.name}")
        ]
        protected = FINALIZER in stored.metadata.finalizers
        if protected and not valid and (reserved or stored.metadata.deletion_timestamp):
            stored = self.patch(RESOURCE_CLAIMS, stored, {"status": None})
            stored = self.patch(RESOURCE_CLAIMS, stored, {"metadata": {"finalizers": None}})
        elif len(valid) < len(reserved):
            status = {"reservedFor": list(map(to_json, valid))}
            stored = self.patch(RESOURCE_CLAIMS, stored, {"status": status})
        owner = stored.metadata.controller
        orphaned = owner and not self._is_live(owner.uid, f"{namespace}/{owner.name}")
        if not valid and (orphaned or stored.metadata.deletion_timestamp):
            self._delete_claim(stored)

    def _is_live(self, uid, key):
        pod = self.objects[PODS].get(key)
        if pod is None or pod.metadata.uid != uid:
            return False
        return not (pod.finished or (pod.terminating and not pod.spec.node_name))
