"""The devices that a Job's pods hold by ResourceClaim, for `job view`."""

from collections import defaultdict

from cli.common import Cluster
from pyroclast.api import names, wording
from pyroclast.api.job import FINISHED_PHASES, Job
from pyroclast.api.pod import PODS
from pyroclast.api.resource_claims import RESOURCE_CLAIMS
from pyroclast.client.claimed_devices import devices_by_pod, list_if_allowed
from pyroclast.kube.errors import ApiError
from pyroclast.terminal import printable

_PODS_SHOWN = 50


def device_lines(cluster: Cluster, job: Job) -> list[str]:
    """Empty if there are none, or if the user may not see them."""
    namespace = job.metadata.namespace
    if job.phase in FINISHED_PHASES:
        return []
    try:
        devices = devices_by_pod(list_if_allowed(cluster.client, RESOURCE_CLAIMS, namespace) or ())
        selector = f"{names.JOB_NAME}={job.metadata.name}"
        pods = cluster.client.list(PODS, namespace, labelSelector=selector) if devices else []
    except ApiError:
        return []
    holding = [pod for pod in pods if devices.get(pod.metadata.uid)]
    holding.sort(key=lambda pod: (len(pod.key), pod.key))
    lines = [
        printable(pod.metadata.name) + ":\t" + printable(_listed(devices[pod.metadata.uid]))
        for pod in holding[:_PODS_SHOWN]
    ]
    more = len(holding) - _PODS_SHOWN
    return lines + [f"and {wording.count(more, 'more pod')}"] * (more > 0)


def _listed(ids: list[str]) -> str:
    """As `gpu-0, gpu-1 of gpu.nvidia.com/node-1`."""
    by_pool: defaultdict[str, list[str]] = defaultdict(list)
    for pool, _, name in (each.rpartition("/") for each in ids):
        by_pool[pool].append(name)
    return "; ".join(f"{', '.join(each)} of {pool}" for pool, each in by_pool.items())
