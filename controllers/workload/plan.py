"""The PodGroup that one workload's pods should have."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from controllers.groups import group_patch, new_group, passed_annotations, passed_labels
from controllers.workload.owners import Owner
from pyroclast.api import names
from pyroclast.api.known_keys import stray_pod_keys, stray_work_keys
from pyroclast.api.meta import Json, Object, object_key, to_json
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import NetworkTopology, PodGroup, PodGroupSpec
from pyroclast.api.quantity import resource_list
from pyroclast.api.requests import quota_usage

_INHERITED = ("volcano.sh/", names.RUNNING_ESTIMATE)
_DEPLOYMENT_SIZE = "deployment.kubernetes.io/desired-replicas"
_FEW = 3
_COUNT = re.compile(r"\+?[0-9]{1,10}")


@dataclass(frozen=True)
class Observed:
    pods: Sequence[Pod]
    group: PodGroup | None = None
    owner: Owner | None = None
    """The pods' controller, if it is of a kind that is followed."""
    inherit: bool = True


@dataclass(frozen=True)
class Plan:
    create: Json | None = None
    patch: Json = field(default_factory=dict)
    delete: bool = False
    enrol: Sequence[Pod] = ()
    """Pods to annotate with the group's name, once the group exists."""


def group_name(uid: str) -> str:
    return f"podgroup-{uid}"


def group_key_for(owner: Object) -> str:
    return object_key(owner.metadata.namespace, group_name(owner.metadata.uid))


def generated_name(pod: Pod) -> str:
    return group_name((pod.metadata.controller or pod.metadata).uid)


def plan(observed: Observed) -> Plan:
    group, owner = observed.group, observed.owner
    unfinished = [pod for pod in observed.pods if not pod.finished]
    staying = [pod for pod in unfinished if not pod.terminating]
    if owner and owner.metadata.deletion_timestamp:
        return Plan()
    if not staying:
        return Plan(delete=bool(group and owner and owner.spec.replicas == 0 and not unfinished))

    newest = max(staying, key=lambda pod: (pod.metadata.created, pod.metadata.name))
    source = owner if observed.inherit else None
    spec = _spec(newest, _min_member(source), group)
    annotations = _inherited(source.metadata.annotations if source else {})
    annotations |= passed_annotations(newest.metadata)
    labels = passed_labels(newest.metadata)
    enrol = [pod for pod in staying if not pod.group_key]
    if group is None:
        metadata = _identity(newest) | {"annotations": annotations, "labels": labels}
        return Plan(create=new_group(metadata, spec), enrol=enrol)
    if owner is None:
        # Such pods may all differ, so the group is not updated to match the newest.
        return Plan(enrol=enrol)
    meta = group.metadata
    others = {k: v for k, v in meta.annotations.items() if not k.startswith(_INHERITED)}
    patch = group_patch(group, spec, others | annotations, meta.labels | labels)
    return Plan(patch=patch, enrol=enrol)


def ignored_settings(pod: Pod, owner: Owner | None) -> list[str]:
    """No webhook sees every plain pod, so these are told in events when its group is made."""
    found = [f"{field} {why}" for field, why in islice(stray_pod_keys(pod.metadata), _FEW)]
    strays = islice(stray_work_keys(owner.metadata), _FEW) if owner else ()
    return [*found, *(f"Its owner's {field} {why}" for field, why in strays)]


def _identity(pod: Pod) -> Json:
    meta = pod.metadata
    owners = [to_json(each) for each in meta.owner_references]
    if not meta.controller:
        owners = [PODS.owner_reference(pod)]
    return {
        "name": generated_name(pod),
        "namespace": meta.namespace,
        # Setting blockOwnerDeletion would need rights over every kind of owner.
        "ownerReferences": [owner | {"blockOwnerDeletion": False} for owner in owners],
    }


def _inherited(annotations: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in annotations.items() if name.startswith(_INHERITED)}


def _min_member(owner: Owner | None) -> int:
    if owner is None:
        return 1
    annotations, replicas = owner.metadata.annotations, owner.spec.replicas
    wanted = _count(annotations.get(names.GROUP_MIN_MEMBER))
    if wanted is None:
        return 1
    # A rolling update grows a ReplicaSet only as its pods turn ready, so waiting for the full
    # `minMember` could deadlock it.
    if replicas and wanted <= (_count(annotations.get(_DEPLOYMENT_SIZE)) or 0):
        return min(wanted, replicas)
    return wanted


def _spec(pod: Pod, min_member: int, group: PodGroup | None) -> PodGroupSpec:
    usage = {name: n * min_member for name, n in quota_usage(pod.spec, pod.status).items()}
    unnamed = group.queue if group else names.DEFAULT_QUEUE
    return PodGroupSpec(
        min_member=min_member,
        min_resources=resource_list(usage),
        queue=pod.metadata.annotations.get(names.GROUP_QUEUE) or unnamed,
        priority_class_name=pod.spec.priority_class_name,
        network_topology=_topology(pod.metadata.annotations),
    )


def _topology(annotations: dict[str, str]) -> NetworkTopology | None:
    mode = annotations.get(names.TOPOLOGY_MODE)
    tier = annotations.get(names.TOPOLOGY_HIGHEST_TIER)
    if mode is None and tier is None:
        return None
    soft = mode is not None and mode.lower() == "soft"
    return NetworkTopology("soft" if soft else "hard", _count(tier))


def _count(text: str | None) -> int | None:
    return int(text) if text and _COUNT.fullmatch(text) and int(text) < 2**31 else None
