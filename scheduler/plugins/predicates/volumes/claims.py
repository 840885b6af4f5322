"""A pod's PVCs: which they are, whether they can be used yet, and which placed pods use each."""

from pyroclast.api.meta import object_key
from pyroclast.api.pod import Pod
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.storage import STORAGE_CLASSES, VOLUME_CLAIMS, VOLUMES, VolumeClaim
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo


def claim_keys(pod: Pod) -> dict[str, bool]:
    """The key of each claim, and whether it is made for the pod from an ephemeral volume."""
    meta, keys = pod.metadata, {}
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim:
            keys[object_key(meta.namespace, volume.persistent_volume_claim.claim_name)] = False
        elif volume.ephemeral is not None:
            keys[object_key(meta.namespace, f"{meta.name}-{volume.name}")] = True
    return keys


class Claims:
    def __init__(self, cluster: Cluster) -> None:
        self.by_key = cluster.objects(VOLUME_CLAIMS)
        self.users: dict[str, dict[str, PodInfo]] = {}
        """By claim key and UID, the pods that are on a node."""
        self._volumes = cluster.objects(VOLUMES)
        self._classes = cluster.objects(STORAGE_CLASSES)

    def of(self, pod: Pod) -> list[VolumeClaim]:
        return [self.by_key[key] for key in claim_keys(pod) if key in self.by_key]

    def awaits_consumer(self, claim: VolumeClaim) -> bool:
        """Whether its volume is chosen, or made, for the node of its first pod."""
        kind = self._classes.get(claim.class_name)
        return not claim.spec.volume_name and kind is not None and kind.waits_for_consumer

    def track(self, member: PodInfo, sign: int) -> None:
        for key in claim_keys(member.pod):
            if sign > 0:
                self.users.setdefault(key, {})[member.uid] = member
            else:
                del self.users[key][member.uid]
                if not self.users[key]:
                    del self.users[key]

    def unusable(self, pod: Pod) -> Wait | None:
        """Why the pod can go on no node until one of its claims changes."""
        for key, ephemeral in claim_keys(pod).items():
            if fault := self._fault(self.by_key.get(key), pod if ephemeral else None):
                name, (state, action) = key.partition("/")[2], fault
                summary = f"It needs PersistentVolumeClaim {name}, which {state}."
                about = Ref("PersistentVolumeClaim", name)
                if key not in self.by_key and ephemeral:
                    about = Ref("Pod", pod.metadata.name)
                return Wait(Cause.VOLUME, summary, remedies=(Remedy(action, (about,)),))
        return None

    def _fault(self, claim: VolumeClaim | None, owner: Pod | None) -> tuple[str, Action] | None:
        if claim is None and owner:
            return "has not been made from its ephemeral volume yet", Action.SEE_EVENTS
        if claim is None:
            return "does not exist", Action.CREATE
        if claim.metadata.deletion_timestamp:
            return "is being deleted", Action.CORRECT
        controller = claim.metadata.controller
        if owner and (controller is None or controller.uid != owner.metadata.uid):
            return "belongs to something else", Action.CORRECT
        volume = claim.spec.volume_name
        if claim.status.phase == "Lost" or (claim.bound and volume not in self._volumes):
            return f"has lost its volume {volume}", Action.CORRECT
        if claim.bound or self.awaits_consumer(claim):
            return None
        if claim.class_name and claim.class_name not in self._classes and not volume:
            unknown = f"is not bound, and whose StorageClass {claim.class_name} does not exist"
            return unknown, Action.CORRECT
        return "is not bound yet", Action.SEE_EVENTS
