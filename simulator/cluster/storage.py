"""A provisioner that never fails, and whose volumes every node can reach."""

from msgspec.structs import replace

from controllers.job.volumes import claims
from pyroclast.api.job import JOBS, Job
from pyroclast.api.meta import ObjectMeta, parse
from pyroclast.api.storage import (
    BIND_COMPLETED,
    STORAGE_CLASSES,
    VOLUME_CLAIMS,
    VOLUMES,
    PersistentVolume,
    Phased,
    VolumeClaim,
)
from simulator.cluster.world import World


class Storage:
    """Binds only PVCs created in the simulation. One that is unbound in a snapshot stays so."""

    def __init__(self, world: World) -> None:
        self._world = world
        world.subscribe(JOBS, self._job_changed)
        world.subscribe(VOLUME_CLAIMS, self._claim_changed)

    def _job_changed(self, old: Job | None, job: Job | None) -> None:
        if old or job is None:
            return
        for wanted in claims(job):
            if wanted.spec is not None:
                metadata = {"namespace": job.metadata.namespace, "name": wanted.name}
                claim = parse({"metadata": metadata, "spec": wanted.spec}, VolumeClaim)
                if claim.key not in self._world.all(VOLUME_CLAIMS):
                    self._world.create(VOLUME_CLAIMS, claim)

    def _claim_changed(self, old: VolumeClaim | None, claim: VolumeClaim | None) -> None:
        if claim and not old and self._world.made(claim):
            self._world.soon(self._provision, claim.key)

    def _provision(self, key: str) -> None:
        world = self._world
        claim = world.all(VOLUME_CLAIMS)[key]
        kind = world.all(STORAGE_CLASSES).get(claim.class_name)
        if kind and kind.waits_for_consumer and not claim.spec.volume_name:
            return  # WaitForFirstConsumer: the scheduler chooses where it goes
        name = claim.spec.volume_name or f"pvc-{claim.metadata.uid}"
        if name not in world.all(VOLUMES):
            world.create(VOLUMES, PersistentVolume(ObjectMeta(name=name), status=Phased("Bound")))
        bound = replace(claim, spec=replace(claim.spec, volume_name=name), status=Phased("Bound"))
        world.annotate(VOLUME_CLAIMS, bound, {BIND_COMPLETED: "yes"})
