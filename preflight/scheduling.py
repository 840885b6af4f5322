"""Settings that Pyroclast treats differently from Volcano, where that affects this cluster."""

from collections.abc import Iterable

from preflight import other_devices
from preflight.findings import Findings, blocker, change
from preflight.survey import Survey
from pyroclast.api import names
from pyroclast.api.core import NODES, RESOURCE_QUOTAS
from pyroclast.api.meta import Json
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES
from pyroclast.gpus.annotations import HAMI, VOLCANO, AnnotationError
from pyroclast.gpus.node_plugin import plugin_of
from scheduler.config.parsing import Configuration, Entry

Plugins = dict[str, Entry]


def check(survey: Survey, about: Json, configuration: Configuration) -> Findings:
    plugins = {entry.name: entry for entry in configuration.plugins}
    settings = {k: v for each in configuration.action_arguments for k, v in each.arguments.items()}
    yield from _queues(survey, about, plugins, settings)
    yield from _eviction(about, configuration.actions, plugins, settings)
    yield from _gpus(survey, about, plugins.get("deviceshare"))
    if entry := plugins.get("deviceshare"):
        given = entry.arguments
        yield from other_devices.check(survey, lambda n: _is(given.get(f"deviceshare.{n}"), True))
    if "resourcequota" not in plugins:
        for quota, _ in survey.each(RESOURCE_QUOTAS):
            yield change(quota, "a gang that would exceed it would wait, with no pod created")
    if "network-topology-aware" not in plugins:
        for body, group in survey.each(POD_GROUPS):
            if group.spec.network_topology and group.spec.network_topology.mode != "soft":
                yield change(body, "its hard networkTopology would hold without the plugin")


def _is(value: object, wanted: bool) -> bool:
    return str(value).lower() == str(wanted).lower()


def _queues(survey: Survey, about: Json, plugins: Plugins, settings: Json) -> Findings:
    queues = [each for each in survey.each(QUEUES) if each[1].parent is not None]
    if len(queues) > 1 and "proportion" in plugins and not _is(settings.get("strictShares"), True):
        message = "proportion: a queue could borrow the shares that others leave idle. "
        yield change(about, message + "The argument strictShares: true keeps Volcano's cap")
    tree = "capacity" in plugins and plugins["capacity"].switches.get("Hierarchy", False)
    for body, queue in queues:
        if queue.parent != names.ROOT_QUEUE and not tree:
            yield change(body, "its parent's limits would apply to it; now they do not")
        if queue.spec.dequeue_strategy == "fifo":
            yield change(body, "fifo would hold: nothing starts before the first in line")
        if {VOLCANO.memory, VOLCANO.cores} & {*queue.spec.capability, *queue.spec.deserved}:
            yield change(body, "its vGPU use would count what the cards give, not what pods ask")


def _eviction(about: Json, actions: Iterable[str], plugins: Plugins, settings: Json) -> Findings:
    evicting = [name for name in actions if name.endswith(("preempt", "reclaim"))]
    if any(name.endswith("preempt") for name in evicting):
        message = "preempt would evict only from other groups: those of a lower priority, "
        yield change(about, message + "and the pods that equals have above their minimum")
    if evicting and not _is(settings.get("allowWholeBundle"), False):
        message = "a gang at its minimum could be evicted whole. "
        yield change(about, message + "The argument allowWholeBundle: false spares it")
    if evicting and (
        more := [each for each in ("conformance", "pdb", "cdp") if each not in plugins]
    ):
        yield change(about, f"{', '.join(more)} would spare pods from eviction, though not listed")


def _gpus(survey: Survey, about: Json, plugin: Entry | None) -> Findings:
    arguments: Json = plugin.arguments if plugin else {}
    switch = arguments.get("deviceshare.VGPUEnable")
    for body, node in survey.each(NODES):
        text = node.metadata.annotations.get(VOLCANO.register)
        if text is None or _is(switch, False) or plugin_of(node, (VOLCANO, HAMI)) is HAMI:
            continue
        if switch is None:
            yield change(about, "vGPU would be on; deviceshare.VGPUEnable: false keeps it off")
        elif not arguments.get("deviceshare.SchedulePolicy"):
            yield change(about, "cards would be chosen by the policy dense, as none is named")
        try:
            if not all(gpu.healthy for gpu in VOLCANO.cards(text)):
                yield change(body, "its unhealthy cards would get no more pods")
        except AnnotationError as error:
            yield blocker(body, f"its cards would be out of use: {VOLCANO.register}: {error}")
