"""Pod statuses as kubelet writes them. All of a pod's containers start and end together."""

import ipaddress
import zlib

from pyroclast.api.meta import Json, rfc3339
from pyroclast.api.pod import Container, Pod

_POD_NETWORK = ipaddress.ip_network("10.128.0.0/9")


def refused(reason: str, message: str, now: float) -> Json:
    message = f"Pod was rejected: {message}"
    return {"phase": "Failed", "reason": reason, "message": message, "startTime": rfc3339(now)}


def creating(pod: Pod, now: float) -> Json:
    state = {"waiting": {"reason": "ContainerCreating"}}
    return _status(pod, "Pending", state, now)


def running(pod: Pod, now: float) -> Json:
    address = str(_POD_NETWORK[zlib.crc32(pod.metadata.uid.encode()) % _POD_NETWORK.num_addresses])
    status = _status(pod, "Running", {"running": {"startedAt": rfc3339(now)}}, now)
    return status | {"podIP": address, "podIPs": [{"ip": address}]}


def restarted(pod: Pod, code: int, now: float) -> Json:
    status = running(pod, now)
    for container in status["containerStatuses"]:
        container["restartCount"] += 1
        container["lastState"] = _terminated(pod, code, now)
    return status


def ended(pod: Pod, code: int, now: float) -> Json:
    return _status(pod, "Failed" if code else "Succeeded", _terminated(pod, code, now), now)


def restarts(pod: Pod) -> int:
    return max((each.restart_count for each in pod.status.container_statuses), default=0)


def running_since(pod: Pod) -> float | None:
    for container in pod.status.container_statuses:
        if container.state.running and container.state.running.started_at:
            return container.state.running.started_at.timestamp()
    return None


def _terminated(pod: Pod, code: int, now: float) -> Json:
    return {
        "terminated": {
            "exitCode": code,
            "reason": "Error" if code else "Completed",
            "startedAt": rfc3339(running_since(pod) or now),
            "finishedAt": rfc3339(now),
        }
    }


def _status(pod: Pod, phase: str, state: Json, now: float) -> Json:
    started = pod.status.start_time
    initialized = phase != "Pending" or not pod.spec.init_containers
    ready = phase == "Running"
    why_not = {"Pending": "ContainersNotReady", "Succeeded": "PodCompleted", "Failed": "PodFailed"}
    status = {
        "phase": phase,
        "startTime": rfc3339(started.timestamp() if started else now),
        "conditions": [
            _condition(pod, "PodScheduled", True, None, now),
            _condition(pod, "PodReadyToStartContainers", ready, None, now),
            _condition(pod, "Initialized", initialized, "ContainersNotInitialized", now),
            _condition(pod, "ContainersReady", ready, why_not.get(phase), now),
            _condition(pod, "Ready", ready, why_not.get(phase), now),
        ],
        "containerStatuses": [_container(c, state, restarts(pod)) for c in pod.spec.containers],
    }
    if pod.spec.init_containers:
        status["initContainerStatuses"] = [
            _init_container(pod, each, state, now) for each in pod.spec.init_containers
        ]
    return status


def _init_container(pod: Pod, container: Container, main_state: Json, now: float) -> Json:
    if "waiting" in main_state or ("running" in main_state and container.restart_policy):
        return _container(container, main_state, 0)
    return _container(container, _terminated(pod, 0, running_since(pod) or now), 0) | {
        "ready": True
    }


def _container(container: Container, state: Json, restart_count: int) -> Json:
    return {
        "name": container.name,
        "image": container.image,
        "imageID": "",
        "state": state,
        "ready": "running" in state,
        "started": "running" in state,
        "restartCount": restart_count,
    }


def _condition(pod: Pod, kind: str, holds: bool, why_not: str | None, now: float) -> Json:
    """An entry of a strategic merge patch: the time of a condition that stands is left alone."""
    wanted = {"type": kind, "status": str(holds), "reason": None if holds else why_not}
    before = pod.condition(kind)
    if before and before.status == wanted["status"]:
        return wanted
    return wanted | {"lastTransitionTime": rfc3339(now), "message": None}
