"""Keeps the nodes that a ProvisioningRequest brings for the gang that asked for them.

They come one by one, and nothing marks them, so a backlog of small jobs would take each at once.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from pyroclast.api import provisioning
from pyroclast.api.pod import PODS
from pyroclast.api.provisioning import PROVISIONING_REQUESTS, ProvisioningRequest
from scheduler.engine.autoscaling.backlog import minimum_of
from scheduler.engine.autoscaling.growth import NEW_FOR
from scheduler.engine.decisions import Patch
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.protocols import Check
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo, PodInfo


def provisions(group: PodGroupInfo) -> bool:
    """Whether the gang gets nodes by a request. Once it runs, its further pods call as usual."""
    return bool(group.rules.provisioning_class) and not gangs.is_ready(group)


class ProvisionedNodes:
    """It is among the profile's filters and preparers only while a gang has a request."""

    def __init__(self, cluster: Cluster, profile: Profile, placer: Placer) -> None:
        self.requests: dict[PodGroupInfo, ProvisioningRequest] = {}
        """The newest of each gang that has yet to start."""
        self.kept: dict[int, PodGroupInfo] = {}
        """By row, the gang that a node is kept for."""
        self._cluster = cluster
        self._profile = profile
        self._placer = placer

    def refresh(self) -> None:
        """Call this before any attempt, when nodes, free resources or requests have changed."""
        cluster, was_on = self._cluster, bool(self.requests)
        self.requests = dict(self._open_requests())
        if self.requests and not was_on:
            self._profile.pod_filters.append(self)
            self._profile.preparers.append(self)
        elif was_on and not self.requests:
            self._profile.pod_filters.remove(self)
            self._profile.preparers.remove(self)
        before, self.kept = self.kept, {}
        for group, request in self.requests.items():
            granted = request.answer and request.answer.last_transition_time
            if request.is_provisioned and granted and cluster.now < granted.timestamp() + NEW_FOR:
                with cluster.guarded(group):
                    self._keep_nodes(group)
        for row, group in before.items():
            if self.kept.get(row) is not group and cluster.nodes.objects[row]:
                cluster.verdict_changed(cluster.nodes.names[row], more_usable=True)

    def remark(self, group: PodGroupInfo) -> str:
        """A sentence for the reason of a gang whose queue asks for nodes in this way."""
        if request := self.requests.get(group):
            return f"ProvisioningRequest {request.metadata.name} {request.state()}."
        if PROVISIONING_REQUESTS in self._cluster.unserved:
            return "Its queue gets nodes by ProvisioningRequest, a kind that this cluster lacks."
        return "Its queue gets nodes by ProvisioningRequest."

    def concerns(self, member: PodInfo) -> bool:
        return bool(self.kept)

    def check_pod(self, member: PodInfo) -> Iterable[Check]:
        passes = np.ones(self._cluster.nodes.size, np.bool_)
        passes[[row for row, group in self.kept.items() if group is not member.group]] = False
        return [Check("kept for another job's ProvisioningRequest", passes)]

    def prepare(self, member: PodInfo) -> Iterable[Patch]:
        if not (member.group and (request := self.requests.get(member.group))) or request.ending:
            return ()
        annotations = {
            provisioning.CONSUMES: request.metadata.name,
            provisioning.CLASS_NAME: request.spec.provisioning_class_name,
        }
        return [Patch(PODS, member.pod, {"metadata": {"annotations": annotations}})]

    def _open_requests(self) -> Iterable[tuple[PodGroupInfo, ProvisioningRequest]]:
        requests = self._cluster.objects(PROVISIONING_REQUESTS).values()
        for request in sorted(requests, key=lambda each: (each.metadata.created, each.key)):
            group = self._cluster.groups.get(request.group_key or "")
            if group and group.served and group.waiting and provisions(group):
                yield group, request

    def _keep_nodes(self, group: PodGroupInfo) -> None:
        """The emptiest nodes that suit it, until they would hold the gang."""
        batch = minimum_of(group)
        counts = Counter(member.shape for member in batch)
        for shape, member in {member.shape: member for member in batch}.items():
            slots = self._cluster.copies(shape, empty=False) * self._placer.eligible(member)
            slots[list(self.kept)] = 0
            rows = np.argsort(-slots, kind="stable")[: np.count_nonzero(slots)]
            enough = int(np.searchsorted(slots[rows].cumsum(), counts[shape])) + 1
            self.kept |= dict.fromkeys(rows[:enough].tolist(), group)
