"""Finds the settings of a queue that have no effect, with this configuration on this cluster."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice

from pyroclast.api import policy
from pyroclast.api.core import PRIORITY_CLASSES
from pyroclast.api.gpu_models import PRODUCT_LABEL, is_model
from pyroclast.api.known_keys import stray_queue_keys
from pyroclast.api.queue import HIERARCHY, NODE_GROUP_LIMITS, Queue
from pyroclast.gpus.shares import UNKNOWN_MODEL
from pyroclast.spelling import did_you_mean
from scheduler.engine.loop import Engine
from scheduler.engine.profile import Profile

_MOST = 20


def queue_warnings(
    queue: Queue, engine: Engine, models: Callable[[], Collection[str]]
) -> list[str]:
    """`models` gives the GPU models of the cluster. It is called only for a queue with a quota."""
    return list(islice(_warnings(queue, engine, models), _MOST))


def _warnings(queue: Queue, engine: Engine, models: Callable[[], Collection[str]]) -> Iterator[str]:
    own = queue.policy
    for field, why in stray_queue_keys(queue.metadata):
        yield f"{field} {why}"
    for setting, lack in _ignored(queue, engine.profile):
        yield f"{setting} has no effect: the scheduler's configuration lacks {lack}"
    if own.max_priority and own.max_priority not in engine.cluster.objects(PRIORITY_CLASSES):
        missing = f"there is no PriorityClass {own.max_priority}"
        yield f"{policy.MAX_PRIORITY}: {missing}, so the limit is 0"
    for name in own.gpu_quota:
        if name != policy.GPUS and not any(is_model(each, name) for each in models()):
            near = did_you_mean(name, {word for each in models() for word in each.split("-")})
            yield f"{policy.GPU_QUOTA}: no node has a GPU of model {name}{near}"
    if own.gpu_quota and policy.GPUS not in own.gpu_quota and UNKNOWN_MODEL in models():
        unlabelled = f"some GPU nodes lack the label {PRODUCT_LABEL}"
        yield f"{policy.GPU_QUOTA}: {unlabelled}, so only a limit on {policy.GPUS} covers them"


def _ignored(queue: Queue, profile: Profile) -> Iterator[tuple[str, str]]:
    """Each setting that nothing reads, with what would read it."""
    spec, annotations, own = queue.spec, queue.metadata.annotations, queue.policy
    settings, plugins = profile.settings, set(profile.plugin_names.values())
    sharing = {profile.plugin_names[id(each)] for each in profile.shares}
    if "nodegroup" not in plugins:
        if NODE_GROUP_LIMITS in annotations:
            yield NODE_GROUP_LIMITS, "the plugin nodegroup"
        if spec.affinity:
            yield "spec.affinity", "the plugin nodegroup"
    if HIERARCHY in annotations and queue.parent and "drf" not in sharing:
        yield HIERARCHY, "the plugin drf with enableHierarchy"
    # The webhook wants `deserved` beside a guarantee, so that much is no choice of the writer's.
    guarantee = spec.guarantee.resource if spec.guarantee else {}
    if spec.deserved and spec.deserved != guarantee and "capacity" not in sharing:
        yield "spec.deserved", "the plugin capacity"
    if spec.weight > 1 and not (sharing & {"proportion", "drf"} or "fairshare" in plugins):
        yield "spec.weight", "the plugin proportion or fairshare"
    if not (settings.preempt or settings.reclaim or settings.consolidate):
        if own.min_run_time:
            yield policy.MIN_RUN_TIME, "the action preempt or reclaim"
        if own.preemptible:
            yield policy.PREEMPTIBLE, "the action preempt or reclaim"
    if own.max_priority and not settings.priorities:
        yield policy.MAX_PRIORITY, "the plugin priority"
