"""What `node list` and `gpu list` show, as data."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from cli.common import Cluster, warn
from pyroclast.api.cordons import cordon_without_gpu, gpu_cordons, quarantine_of
from pyroclast.api.core import Node
from pyroclast.api.gpu_models import short_name
from pyroclast.api.known_keys import stray_node_keys
from pyroclast.api.maintenance import Window, schedule_of
from pyroclast.api.meta import Model, rfc3339
from pyroclast.api.node_failures import Failure, on_gpu, read_failures
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.quantity import QuantityError, amount
from pyroclast.gpus.annotations import HAMI, AnnotationError, Gpu
from pyroclast.gpus.registered import registered_gpus
from pyroclast.gpus.shares import gpus_by_model, node_gpus, slice_share, slices_of
from pyroclast.kube.errors import ApiError

_ON_A_NODE = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"


class WindowView(Model, omit_defaults=False):
    node: str
    start: str
    end: str
    reason: str


class GpuView(Model, omit_defaults=False):
    id: str
    node: str
    model: str
    memory: int
    """In the device plugin's units, which are MiB unless it has a `gpuMemoryFactor`."""
    state: str
    reason: str
    in_use: float | None
    """From 0 to 1. None if pods may not be listed."""
    pods: list[str]
    failures: int
    last_failure: str | None


class NodeView(Model, omit_defaults=False):
    name: str
    state: str
    reason: str
    """Why it is quarantined."""
    models: list[str]
    gpus: float
    gpus_in_use: float | None
    cordoned_gpus: list[str]
    quarantined_gpus: list[str]
    failures: int
    failed_jobs: int
    last_failure: str | None
    maintenance: list[WindowView]
    problems: list[str]


def pods_by_node(cluster: Cluster) -> dict[str, list[Pod]] | None:
    """None if they may not be listed."""
    try:
        pods = cluster.client.list(PODS, fieldSelector=_ON_A_NODE)
    except ApiError as error:
        if error.code != 403:
            raise
        warn("you may not list all pods, so what is in use is not shown")
        return None
    found = defaultdict(list)
    for pod in pods:
        found[pod.spec.node_name].append(pod)
    return found


def node_view(
    node: Node, pods: Sequence[Pod] | None, now: float, claimed: Sequence[GpuView] = ()
) -> NodeView:
    """`claimed` are its GPUs that come through DRA."""
    failures, schedule = read_failures(node, now), schedule_of(node, now)
    gpus, problem = gpus_of(node)
    ids, cordons, described = [gpu.uuid for gpu in gpus], gpu_cordons(node), node_gpus(node)
    unknown = [cordon_without_gpu(gpu, ids) for gpu in cordons if gpu not in ids]
    strays = [f"{field} {why}" for field, why in stray_node_keys(node.metadata)]
    plain = 0 if gpus or problem else plain_gpus(node) / described.replicas
    in_use = sum(each.in_use or 0.0 for each in claimed)
    unseen = pods is None or any(each.in_use is None for each in claimed)
    models = {described.model} if plain else set(map(_model, gpus))
    # Without a device plugin, a request for `nvidia.com/gpu` is served by a claim.
    for pod in (pods or ()) if gpus or plain or not claimed else ():
        with suppress(QuantityError):
            in_use += sum(gpus_by_model(pod, described).values())
    return NodeView(
        name=node.key,
        state=_state(node, schedule.windows, now),
        reason=quarantine_of(node) or "",
        models=sorted(models.union(each.model for each in claimed if each.model)),
        gpus=figure((len(gpus) or plain) + len(claimed)),
        gpus_in_use=None if unseen else figure(in_use),
        cordoned_gpus=[gpu for gpu in ids if gpu in cordons and not cordons[gpu].quarantined],
        quarantined_gpus=[gpu for gpu in ids if gpu in cordons and cordons[gpu].quarantined],
        failures=len(failures),
        failed_jobs=len({each.job for each in failures}),
        last_failure=_last(failures),
        maintenance=window_views(node, schedule.windows),
        problems=list(filter(None, (schedule.problem, problem, *unknown[:3], *strays[:3]))),
    )


def window_views(node: Node, windows: Iterable[Window]) -> list[WindowView]:
    return [WindowView(node.key, rfc3339(start), rfc3339(end), why) for start, end, why in windows]


def gpu_views(node: Node, pods: Sequence[Pod] | None, now: float) -> list[GpuView]:
    gpus = {gpu.uuid: gpu for gpu in gpus_of(node)[0]}
    used: defaultdict[str, float] = defaultdict(float)
    tenants: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pod in pods or ():
        for part in (each for each in slices_of(pod) if each.uuid in gpus):
            used[part.uuid] += slice_share(part, gpus[part.uuid].memory)
            tenants[part.uuid][pod.key] += 1
    cordons, on_node, views = gpu_cordons(node), read_failures(node, now), []
    for uuid, gpu in gpus.items():
        cordon, failures = cordons.get(uuid), on_gpu(on_node, uuid)
        states = [] if gpu.healthy else ["Unhealthy"]
        states += [cordon.state.title()] if cordon else []
        view = GpuView(
            id=uuid,
            node=node.key,
            model=_model(gpu),
            memory=gpu.memory,
            state=",".join(states) or "Ready",
            reason=cordon.reason if cordon else "",
            in_use=None if pods is None else figure(min(1, used[uuid])),
            pods=list(tenants[uuid]),
            failures=len(failures),
            last_failure=_last(failures),
        )
        views.append(view)
    return views


def gpus_of(node: Node) -> tuple[tuple[Gpu, ...], str]:
    """Those with an ID, or else what is wrong with their annotation."""
    try:
        return registered_gpus(node), ""
    except AnnotationError as error:
        return (), f"{error}."


def plain_gpus(node: Node) -> int:
    """How many `nvidia.com/gpu` it has, if NVIDIA's own device plugin gives them out."""
    with suppress(QuantityError):
        offered = amount(HAMI.number, node.status.allocatable.get(HAMI.number, 0))
        return offered if offered and gpus_of(node) == ((), "") else 0
    return 0


def _state(node: Node, windows: Sequence[Window], now: float) -> str:
    ready = any(each.type == "Ready" and each.status == "True" for each in node.status.conditions)
    states = {
        "NotReady": not ready,
        "Cordoned": node.spec.unschedulable,
        "Quarantined": quarantine_of(node) is not None,
        "Maintenance": bool(windows) and windows[0].start <= now,
    }
    return ",".join(state for state, holds in states.items() if holds) or "Ready"


def _model(gpu: Gpu) -> str:
    return short_name(gpu.model).replace(" ", "-")


def _last(failures: Sequence[Failure]) -> str | None:
    return rfc3339(min(failures[-1].at, 2**37)) if failures else None


def figure(value: float) -> float:
    """With two decimals at most, and none for a whole number."""
    rounded = round(value, 2)
    return int(rounded) if rounded == int(rounded) else rounded
