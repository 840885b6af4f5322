"""The rules that a pod's volumes impose."""

from collections.abc import Iterable, Iterator
from typing import Any

from pyroclast.api import storage
from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import Volume
from pyroclast.api.waits import Wait
from scheduler.engine.decisions import Patch
from scheduler.engine.protocols import Check
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo
from scheduler.plugins.predicates.domains import Domains
from scheduler.plugins.predicates.volumes.binding import Binding
from scheduler.plugins.predicates.volumes.claims import Claims
from scheduler.plugins.predicates.volumes.exclusive import Exclusive
from scheduler.plugins.predicates.volumes.limits import AttachLimits
from scheduler.plugins.predicates.volumes.reach import Reach

KINDS: tuple[Resource[Any], ...] = (
    storage.STORAGE_CLASSES,
    storage.CSI_DRIVERS,
    storage.CSI_NODES,
    storage.STORAGE_CAPACITIES,
    storage.VOLUMES,
    storage.VOLUME_CLAIMS,
    storage.VOLUME_ATTACHMENTS,
)


class VolumeRules:
    def __init__(
        self, cluster: Cluster, domains: Domains, *, binding: bool, zones: bool, limits: bool
    ) -> None:
        self._volumes = cluster.objects(storage.VOLUMES)
        self._binds, self._checks_zones, self._checks_limits = binding, zones, limits
        self._claims = claims = Claims(cluster)
        self._reach = Reach(cluster, domains)
        self._binding = Binding(cluster, claims, self._reach)
        self._exclusive = Exclusive(cluster, claims)
        self._limits = AttachLimits(cluster, claims)
        self._consulted = False
        """Whether any pod has been judged since waiting work was last woken."""

    def concerns(self, member: PodInfo) -> bool:
        """Most volumes, such as every pod's service account token, decode to a bare name."""
        for volume in member.pod.spec.volumes:  # noqa: SIM110 (a generator costs more than this)
            if volume != Volume(name=volume.name):
                return True
        return False

    def blocks(self, member: PodInfo) -> Wait | None:
        if not (self._binds and self.concerns(member)):
            return None
        self._consulted = True
        return self._claims.unusable(member.pod)

    def check_pod(self, member: PodInfo) -> Iterator[Check]:
        self._consulted = True
        if self.blocks(member):
            yield Check("while one of its PVCs is unusable", self._reach.everywhere(False), True)
            return
        yield from self._exclusive.checks(member)
        if self._binds:
            yield from self._binding.checks(member)
        if self._checks_zones:
            yield from self._zone_checks(member)
        if self._checks_limits:
            yield from self._limits.checks(member)

    def track(self, member: PodInfo, sign: int) -> None:
        if self.concerns(member):
            self._claims.track(member, sign)
            self._exclusive.track(member, sign)
            self._limits.track(member, sign)
            if self._binds:
                self._binding.track(member, sign)

    def prepare(self, member: PodInfo) -> Iterable[Patch]:
        return self._binding.prepare(member) if self.concerns(member) else ()

    def changed(self, resource: Resource[Any], old: Object | None, new: Object | None) -> bool:
        if resource not in KINDS:
            return False
        match subject := new or old:
            case storage.VolumeClaim():
                before = old if isinstance(old, storage.VolumeClaim) else None
                self._binding.claim_changed(before, subject if new else None)
                self._limits.claim_changed(subject, gone=new is None)
            case storage.PersistentVolume():
                self._binding.volume_changed(subject.key, subject if new else None)
                self._limits.volume_changed(subject.key)
            case storage.StorageClass():
                self._limits.class_changed()
            case storage.CsiNode():
                self._limits.node_changed(subject.key)
            case storage.VolumeAttachment():
                self._limits.attachment_changed(subject, gone=new is None)
        consulted, self._consulted = self._consulted, False
        return consulted

    def _zone_checks(self, member: PodInfo) -> Iterator[Check]:
        for claim in self._claims.of(member.pod):
            if volume := self._volumes.get(claim.spec.volume_name):
                why = f"outside the zone of the volume of claim {claim.metadata.name}"
                yield Check(why, self._reach.by_zone(volume), fixed=True)
