"""`pod list`: the pods of Jobs, or of a queue."""

import re
from typing import Annotated

import typer

from cli.common import AllNamespaces, CliError, Cluster, Namespace, name_option, with_cluster
from cli.output import Column, Output, age, show
from pyroclast.api import arrays, names
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Json, Object, parse
from pyroclast.api.pod import PODS, ContainerStatus, Pod
from pyroclast.api.queue import QUEUES
from pyroclast.client import objects

app = typer.Typer(no_args_is_help=True, help="List the pods of Jobs and queues.")


def _sidecars(pod: Pod) -> set[str]:
    return {each.name for each in pod.spec.init_containers if each.restart_policy == "Always"}


def _long_running(pod: Pod) -> list[ContainerStatus]:
    """The states of the containers that run for as long as the pod does."""
    sidecars = [each for each in pod.status.init_container_statuses if each.name in _sidecars(pod)]
    return [*sidecars, *pod.status.container_statuses]


def _state_reason(status: ContainerStatus) -> str:
    if ended := status.state.terminated:
        return ended.reason or f"ExitCode:{ended.exit_code}"
    return status.state.waiting.reason if status.state.waiting else ""


def _initializing(pod: Pod) -> str:
    for done, status in enumerate(pod.status.init_container_statuses):
        ended = status.state.terminated
        if status.name in _sidecars(pod):
            if status.state.running or pod.status.phase != "Pending":
                continue
        elif ended and ended.exit_code == 0:
            continue
        trouble = _state_reason(status).replace("PodInitializing", "")
        return f"Init:{trouble or f'{done}/{len(pod.spec.init_containers)}'}"
    return ""


def pod_status(pod: Pod) -> str:
    """The one word that says most about a pod, as in `kubectl get pods`."""
    if pod.terminating and not pod.finished:
        return "Terminating"
    if any(condition.reason == "SchedulingGated" for condition in pod.status.conditions):
        return "SchedulingGated"
    statuses = pod.status.container_statuses
    troubles = [trouble for status in statuses if (trouble := _state_reason(status))]
    faults = [trouble for trouble in troubles if trouble != "Completed"]
    if troubles and not faults and any(status.state.running for status in statuses):
        return "Running"
    words = [_initializing(pod), *faults, *troubles, pod.status.reason]
    return next(filter(None, words), pod.status.phase)


def _ready(pod: Pod) -> str:
    total = len(pod.spec.containers) + len(_sidecars(pod))
    return f"{sum(status.ready for status in _long_running(pod))}/{total}"


def _restarts(pod: Pod) -> int:
    statuses = pod.status.init_container_statuses if _initializing(pod) else _long_running(pod)
    return sum(status.restart_count for status in statuses)


def _queue(pod: Object) -> str:
    metadata = pod.metadata
    return metadata.labels.get(names.QUEUE_NAME) or metadata.annotations.get(names.GROUP_QUEUE, "")


_NAMESPACE = Column[Pod]("Namespace", lambda pod: pod.metadata.namespace)
_COLUMNS: tuple[Column[Pod], ...] = (
    Column("Name", lambda pod: pod.metadata.name),
    Column("Ready", _ready),
    Column("Status", pod_status),
    Column("Restart", _restarts),
    Column("Age", lambda pod: age(pod.metadata.creation_timestamp)),
    Column("IP", lambda pod: pod.status.pod_ip, wide=True),
    Column("Node", lambda pod: pod.spec.node_name, wide=True),
    Column("Job", lambda pod: pod.metadata.labels.get(names.JOB_NAME, ""), wide=True),
    Column("Queue", _queue, wide=True),
)


@app.command("list")
@with_cluster
def list_command(
    cluster: Cluster,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    job: Annotated[str, name_option(JOBS, "--job", "-j", help="Only this Job's pods.")] = "",
    queue: Annotated[
        str,
        name_option(
            QUEUES, "--queue", "-q", help="Only this queue's pods, including those of no Job."
        ),
    ] = "",
    output: Output = None,
) -> None:
    """List the pods of every Job, of one Job, or of a queue."""
    if not re.fullmatch(r"[\w.-]*", job, re.ASCII):  # It becomes part of a label selector.
        raise CliError(f"--job: {job!r} is not a valid name")
    where = "" if all_namespaces else cluster.namespace(namespace)
    selector = f"{names.JOB_NAME}={job}" if job else "" if queue else names.JOB_NAME
    found = objects.fetch_all(cluster, PODS, where, labelSelector=selector)
    if job and not found:
        labelled = objects.fetch_all(cluster, PODS, where, labelSelector=f"{arrays.NAME}={job}")
        found = [pod for pod in labelled if arrays.array_of_part(parse(pod, Object).metadata)]
    pods: list[Json] = [pod for pod in found if queue in ("", _queue(parse(pod, Object)))]
    if job and found and not pods:
        raise CliError(f"job {job} is not in the queue {queue}")
    show(pods, Pod, _COLUMNS if where else (_NAMESPACE, *_COLUMNS), output)
