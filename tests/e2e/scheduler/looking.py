"""What the scheduler's end-to-end tests look at. All of it is read from the API server."""

from collections import Counter

from pyroclast.api import names
from pyroclast.api.core import EVENTS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS, Verdict


def running(cluster):
    """By Job, or by PodGroup for other pods, how many pods are running and not being deleted."""
    pods = (pod for pod in cluster.list(PODS) if pod.status.phase == "Running")
    return dict(Counter(_owner(pod) for pod in pods if not pod.terminating))


def bound(cluster):
    pods = (pod for pod in cluster.list(PODS) if pod.spec.node_name)
    return dict(Counter(_owner(pod) for pod in pods))


def told(cluster, name):
    """The Unschedulable condition of a PodGroup, or of a Job's."""
    group = cluster.get(POD_GROUPS, name) or cluster.group_of(name)
    return group and group.verdict(Verdict.UNSCHEDULABLE)


def await_cause(cluster, name, *causes):
    """Wait until the group says that it waits for one of these causes, and return the message."""

    def said():
        condition = told(cluster, name)
        return condition if condition and condition.reason in causes else None

    return cluster.eventually(said).message


def assigned(pod, annotation=names.VGPU_ASSIGNED):
    """The (GPU, memory, cores) slices in a pod's annotations."""
    entries = pod.metadata.annotations.get(annotation, "").replace(";", "").split(":")
    fields = (entry.split(",") for entry in entries if entry)
    return [(card, int(memory), int(cores)) for card, _, memory, cores in fields]


def given(cluster, pod):
    """The slices that the device plugin really handed to the pod's containers."""
    devices = (device for each in cluster.devices(pod).values() for device in each)
    return [(device["card"], device["memory"], device["cores"]) for device in devices]


def assert_cards_were_safe(history, card_memory=16384):
    """At no moment was a GPU overcommitted, or a node's plugin left to guess between two pods."""
    for state in history.states():
        pods = [pod for pod in state.values() if pod.spec.node_name and not pod.finished]
        memory, cores = Counter(), Counter()
        for card, some_memory, some_cores in (part for pod in pods for part in assigned(pod)):
            memory[card] += some_memory
            cores[card] += some_cores
        assert max(memory.values(), default=0) <= card_memory, memory
        assert max(cores.values(), default=0) <= 100, cores
        unserved = (p for p in pods if "," in p.metadata.annotations.get(_TO_ALLOCATE, ""))
        assert max(Counter(pod.spec.node_name for pod in unserved).values(), default=0) <= 1


_TO_ALLOCATE = "volcano.sh/devices-to-allocate"


def _owner(pod):
    return pod.metadata.labels.get(names.JOB_NAME) or pod.metadata.annotations.get(names.GROUP_NAME)


def event_about(cluster, uid, reason):
    """An event about any object, in whichever namespace it was put."""
    events = cluster.client.list(EVENTS, fieldSelector=f"involvedObject.uid={uid},reason={reason}")
    return events[0] if events else None
