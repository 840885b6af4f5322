"""The PodGroup and workload controllers' own plans, carried out on the simulated cluster.

They set PodGroup phases, and create groups for plain pods. Of Kubernetes' own workload controllers
only this is simulated: they create their pods, and replace one that is evicted.
"""

from collections import defaultdict
from contextlib import suppress

from msgspec.structs import replace

from controllers.podgroup import plan as phases
from controllers.workload import plan as workloads
from controllers.workload.owners import Owner
from pyroclast.api import names
from pyroclast.api.meta import OwnerReference, object_key, parse
from pyroclast.api.pod import PODS, Pod, PodStatus, PodTemplate
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.gpus.annotations import HAMI, VOLCANO
from scheduler.engine.binding.binder import ATTEMPT
from simulator.cluster.intake import Intake
from simulator.cluster.jobs import owning_job
from simulator.cluster.world import World
from simulator.errors import RefusedError
from simulator.input.scenario import Document

_BIND_ANNOTATIONS = {names.RELEASED, ATTEMPT} | {
    name for protocol in (VOLCANO, HAMI) for name in protocol.bind_annotations("", (), (), 0)
}


class Groups:
    def __init__(self, world: World, intake: Intake, scheduler_names: tuple[str, ...]) -> None:
        self._world = world
        self._intake = intake
        self._names = scheduler_names
        self._members: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        self._ungrouped: defaultdict[str, list[Pod]] = defaultdict(list)
        self._owners: dict[str, Owner] = {}
        self._evicted: set[str] = set()
        world.subscribe(PODS, self._pod_changed)
        world.subscribe(POD_GROUPS, self._group_changed)

    def start_service(self, document: Document) -> None:
        """Make the pods of a Deployment or its like. Raises `RefusedError`."""
        owner: Owner = self._world.create(document.resource, parse(document.body, Owner))
        self._owners[owner.metadata.uid] = owner
        template = parse(document.body.get("spec", {}).get("template", {}), PodTemplate)
        metadata = replace(
            template.metadata,
            namespace=owner.metadata.namespace,
            owner_references=[parse(document.resource.owner_reference(owner), OwnerReference)],
        )
        for index in range(1 if owner.spec.replicas is None else owner.spec.replicas):
            named = replace(metadata, name=f"{owner.metadata.name}-{index}")
            self._intake.create_pod(Pod(named, template.spec))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        world = self._world
        if old and (key := old.group_key):
            del self._members[key][old.metadata.uid]
            world.soon(self._set_phase, key)
        if new and (key := new.group_key):
            self._members[key][new.metadata.uid] = new
            world.soon(self._set_phase, key)
        elif new and not old and new.spec.scheduler_name in self._names:
            key = object_key(new.metadata.namespace, workloads.generated_name(new))
            self._ungrouped[key].append(new)
            world.soon(self._enrol, key)
        if old and new and new.terminating and not old.terminating:
            # A pod that was terminating in the snapshot has its replacement already.
            self._evicted.add(new.metadata.uid)
        elif old and not new and old.metadata.uid in self._evicted:
            self._evicted.remove(old.metadata.uid)
            if old.metadata.controller and not owning_job(old):
                world.at(world.now, self._replace, old)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if new:
            self._world.soon(self._set_phase, new.key)

    def _set_phase(self, key: str) -> None:
        group = self._world.all(POD_GROUPS).get(key)
        if group and (fields := phases.plan(group, list(self._members[key].values()))):
            self._world.put(POD_GROUPS, replace(group, status=replace(group.status, **fields)))

    def _enrol(self, key: str) -> None:
        world, pods = self._world, self._ungrouped.pop(key)
        owner = self._owners.get((pods[0].metadata.controller or OwnerReference()).uid)
        steps = workloads.plan(workloads.Observed(pods, world.all(POD_GROUPS).get(key), owner))
        if steps.create:
            world.create(POD_GROUPS, parse(steps.create, PodGroup))
        for seen in steps.enrol:
            if pod := world.current(PODS, seen):
                world.annotate(PODS, pod, {names.GROUP_NAME: workloads.generated_name(pod)})

    def _replace(self, lost: Pod) -> None:
        kept = {k: v for k, v in lost.metadata.annotations.items() if k not in _BIND_ANNOTATIONS}
        metadata = replace(lost.metadata, annotations=kept, deletion_timestamp=None)
        with suppress(RefusedError):  # its group then shows that it lacks pods
            self._intake.create_pod(Pod(metadata, replace(lost.spec, node_name=""), PodStatus()))
