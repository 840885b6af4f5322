"""Keeps a moved pod's anti-affinity and host ports in force at its new place until it is there."""

from msgspec.structs import replace

from scheduler.engine.profile import Profile
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import PodsMoved
from scheduler.engine.state.work import PodInfo


class StandIns:
    """Only the filters that track pods are told of a stand-in. It takes no resources."""

    def __init__(self, cluster: Cluster, profile: Profile) -> None:
        filters = set(map(id, (*profile.shape_filters, *profile.pod_filters)))
        self._cluster = cluster
        self._trackers = [each for each in profile.trackers if id(each) in filters]

    def add(self, member: PodInfo, row: int) -> PodInfo:
        """It has no volumes, since the old pod still has them."""
        pod = replace(member.pod, spec=replace(member.pod.spec, volumes=[]))
        stand_in = PodInfo(f"{member.uid}/moved", pod, member.shape, row=row, stand_in=True)
        self._track(stand_in, 1)
        return stand_in

    def remove(self, stand_in: PodInfo) -> None:
        self._track(stand_in, -1)
        self._cluster.emit(PodsMoved())

    def lift(self, stand_in: PodInfo) -> None:
        """Remove it for the open trial. If the trial is kept, call `restore`."""
        self._track(stand_in, -1)
        self._cluster.on_undo(lambda: self.restore(stand_in))

    def restore(self, stand_in: PodInfo) -> None:
        self._track(stand_in, 1)

    def _track(self, stand_in: PodInfo, sign: int) -> None:
        for tracker in self._trackers:
            self._cluster.tell(tracker.track, stand_in, sign)
        self._cluster.nodes.touch(stand_in.row)
