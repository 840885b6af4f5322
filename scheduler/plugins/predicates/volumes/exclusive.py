"""Volumes that pods cannot share: ReadWriteOncePod claims, and disks that one of them writes."""

from collections.abc import Hashable, Iterator

import numpy as np

from pyroclast.api.pod import Pod
from scheduler.engine.protocols import Check
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo
from scheduler.plugins.predicates.volumes.claims import Claims


def disks(pod: Pod) -> Iterator[tuple[Hashable, bool]]:
    """Each disk that the pod names directly, and whether other readers may share it."""
    for volume in pod.spec.volumes:
        if disk := volume.aws_elastic_block_store:
            yield ("ebs", disk.volume_id), False
        elif disk := volume.gce_persistent_disk:
            yield ("gce", disk.pd_name), disk.read_only
        elif disk := volume.iscsi:
            yield ("iscsi", disk.iqn), disk.read_only
        elif disk := volume.rbd:
            for monitor in disk.monitors:
                yield ("rbd", monitor, disk.pool, disk.image), disk.read_only


class Exclusive:
    def __init__(self, cluster: Cluster, claims: Claims) -> None:
        self._nodes = cluster.nodes
        self._claims = claims
        self._users: dict[tuple[Hashable, bool], dict[str, int]] = {}

    def checks(self, member: PodInfo) -> Iterator[Check]:
        for claim in self._claims.of(member.pod):
            if "ReadWriteOncePod" in claim.spec.access_modes and claim.key in self._claims.users:
                why = f"while another pod has the ReadWriteOncePod claim {claim.metadata.name}"
                yield Check(why, np.zeros(self._nodes.size, np.bool_))
        for disk, reads in disks(member.pod):
            passes = np.ones(self._nodes.size, np.bool_)
            for other_reads in (False,) if reads else (False, True):
                passes[list(self._users.get((disk, other_reads), {}).values())] = False
            yield Check("where another pod uses one of its disks", passes)

    def track(self, member: PodInfo, sign: int) -> None:
        for use in set(disks(member.pod)):
            if sign > 0:
                self._users.setdefault(use, {})[member.uid] = member.row
            else:
                del self._users[use][member.uid]
                if not self._users[use]:
                    del self._users[use]
