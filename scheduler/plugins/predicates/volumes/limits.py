"""How many volumes each CSI driver can attach to a node. Pods that share one attach it once."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from pyroclast.api.core import Node
from pyroclast.api.pod import DiskSources, Pod
from pyroclast.api.storage import (
    CSI_NODES,
    STORAGE_CLASSES,
    VOLUMES,
    PersistentVolume,
    VolumeAttachment,
    VolumeClaim,
)
from scheduler.arrays import Ints
from scheduler.engine.protocols import Check
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.nodes import NodeMemo
from scheduler.engine.state.work import PodInfo
from scheduler.plugins.predicates.volumes.claims import Claims

_Attached = tuple[str, str]
"""A driver, and its name for a volume."""
_UNLIMITED = 2**31
_MIGRATED = (
    ("aws_elastic_block_store", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("azure_disk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("gce_persistent_disk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
)
"""In-tree sources, their provisioners, and the CSI drivers that now serve both."""
_DRIVER_OF = {provisioner: driver for _, provisioner, driver in _MIGRATED}


def _in_tree(sources: DiskSources) -> _Attached | None:
    for source, _, driver in _MIGRATED:
        if disk := getattr(sources, source):
            return driver, disk.volume_id or disk.pd_name or disk.disk_uri
    return None


def _attached(volume: PersistentVolume) -> _Attached | None:
    csi = volume.spec.csi
    return (csi.driver, csi.volume_handle) if csi else _in_tree(volume.spec)


class AttachLimits:
    def __init__(self, cluster: Cluster, claims: Claims) -> None:
        self._cluster = cluster
        self._claims = claims
        self._volumes = cluster.objects(VOLUMES)
        self._free_slots = NodeMemo(cluster.nodes, np.int64)
        self._limited: set[str] = set()
        self._holders: dict[str, tuple[str, set[_Attached]]] = {}
        """For each pod and VolumeAttachment, its node and its volumes as they were counted."""
        self._nodes_with: dict[_Attached, Counter[str]] = {}
        self._used: Counter[tuple[str, str]] = Counter()
        self._attachments: dict[str, dict[str, VolumeAttachment]] = {}
        self._claim_of: dict[str, str] = {}

    def checks(self, member: PodInfo) -> Iterator[Check]:
        rows, needs = self._cluster.nodes.rows, self._needs(member.pod)
        for driver, count in sorted(Counter(driver for driver, _ in needs).items()):
            if driver not in self._limited:
                continue
            new = np.full(self._cluster.nodes.size, count)
            for each in needs:
                if each[0] == driver:
                    new[[rows[n] for n in self._nodes_with.get(each, ()) if n in rows]] -= 1
            fits = (new == 0) | (new <= self._column(driver))
            yield Check(f"at the limit of attached {driver} volumes", fits)

    def track(self, member: PodInfo, sign: int) -> None:
        self._release(member.uid)
        if sign > 0:
            self._hold(member.uid, self._cluster.nodes.names[member.row], self._needs(member.pod))

    def claim_changed(self, claim: VolumeClaim, *, gone: bool) -> None:
        if gone:
            self._claim_of.pop(claim.spec.volume_name, None)
        elif claim.spec.volume_name:
            self._claim_of[claim.spec.volume_name] = claim.key
        self._recount(claim.key)

    def class_changed(self) -> None:
        for key in self._claims.users:
            self._recount(key)

    def node_changed(self, name: str) -> None:
        registered = self._cluster.objects(CSI_NODES).get(name)
        drivers = registered.spec.drivers if registered else None
        self._limited.update(each.name for each in drivers or () if each.allocatable)
        for driver in self._limited:
            self._refresh(driver, name)

    def attachment_changed(self, attachment: VolumeAttachment, *, gone: bool) -> None:
        """A volume stays attached for a while after its pod has ended."""
        name = attachment.spec.source.persistent_volume_name
        self._release(attachment.metadata.uid)
        self._attachments.setdefault(name, {})[attachment.key] = attachment
        if gone:
            del self._attachments[name][attachment.key]
            if not self._attachments[name]:
                del self._attachments[name]
        self.volume_changed(name)

    def volume_changed(self, name: str) -> None:
        self._recount(self._claim_of.get(name, ""))
        volume = self._volumes.get(name)
        attached = _attached(volume) if volume else None
        for each in self._attachments.get(name, {}).values():
            self._release(each.metadata.uid)
            self._hold(each.metadata.uid, each.spec.node_name, {attached} if attached else set())

    def _recount(self, claim_key: str) -> None:
        """Count the claim's pods again, since its volume or its driver may have changed."""
        for member in self._claims.users.get(claim_key, {}).values():
            self.track(member, 1)

    def _needs(self, pod: Pod) -> set[_Attached]:
        found = (*map(self._of_claim, self._claims.of(pod)), *map(_in_tree, pod.spec.volumes))
        return {each for each in found if each}

    def _of_claim(self, claim: VolumeClaim) -> _Attached | None:
        if volume := self._volumes.get(claim.spec.volume_name):
            return _attached(volume)
        kind = self._cluster.objects(STORAGE_CLASSES).get(claim.class_name)
        if kind is None:
            return None
        return _DRIVER_OF.get(kind.provisioner, kind.provisioner), f"claim {claim.key}"

    def _hold(self, uid: str, node: str, volumes: set[_Attached]) -> None:
        self._holders[uid] = node, volumes
        for each in volumes:
            holders = self._nodes_with.setdefault(each, Counter())
            holders[node] += 1
            if holders[node] == 1:
                self._use(each[0], node, 1)

    def _release(self, uid: str) -> None:
        node, volumes = self._holders.pop(uid, ("", set()))
        for each in volumes:
            holders = self._nodes_with[each]
            holders[node] -= 1
            if not holders[node]:
                del holders[node]
                self._use(each[0], node, -1)
            if not holders:
                del self._nodes_with[each]

    def _use(self, driver: str, node: str, change: int) -> None:
        self._used[driver, node] += change
        if not self._used[driver, node]:
            del self._used[driver, node]
        if driver in self._limited:
            self._refresh(driver, node)

    def _refresh(self, driver: str, name: str) -> None:
        nodes = self._cluster.nodes
        if (row := nodes.rows.get(name)) is not None and (node := nodes.objects[row]):
            self._column(driver)[row] = self._free_slots_on(driver, node)

    def _column(self, driver: str) -> Ints:
        return self._free_slots.column(driver, partial(self._free_slots_on, driver))

    def _free_slots_on(self, name: str, node: Node) -> int:
        registered = self._cluster.objects(CSI_NODES).get(node.key)
        driver = registered.driver(name) if registered else None
        limit = driver.allocatable.count if driver and driver.allocatable else None
        return _UNLIMITED if limit is None else limit - self._used[name, node.key]
