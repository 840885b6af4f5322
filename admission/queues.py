"""The hooks for Queues. An update is checked only in what it changes."""

import copy
import itertools
import math
import re
from fractions import Fraction

from admission import queue_policy, queue_tree
from admission.problems import MOST_SHOWN, Problem, Problems, dns_label, quoted
from admission.quantities import quantity_problems, quote_fractions, values
from admission.review import Context, Queues, Request, Verdict
from admission.settings import Settings
from pyroclast.api import names
from pyroclast.api.known_keys import stray_queue_keys
from pyroclast.api.meta import Json
from pyroclast.api.quantity import ResourceList
from pyroclast.api.queue import (
    ALLOWED_NAMESPACES,
    HIERARCHY,
    HIERARCHY_WEIGHTS,
    MAX_RUNNING_JOBS,
    Queue,
)


def mutate(request: Request, context: Context) -> Verdict:
    if request.keeps("spec") and request.keeps("metadata", "annotations"):
        return Verdict()
    queue = request.new(Queue)
    changed = copy.deepcopy(request.object or {})
    spec = changed["spec"] = changed.get("spec") or {}
    spec |= {"weight": queue.spec.weight or 1, "reclaimable": queue.spec.reclaimable}
    quote_fractions(spec.get("capability"))
    quote_fractions(spec.get("deserved"))
    quote_fractions((spec.get("guarantee") or {}).get("resource"))
    for cluster in spec.get("extendClusters") or []:
        quote_fractions(cluster.get("capacity"))
    if rooted := _rooted(queue.metadata.annotations):
        changed["metadata"]["annotations"] |= rooted
    return Verdict(changed=changed)


def _rooted(annotations: dict[str, str]) -> Json:
    path, weights = annotations.get(HIERARCHY), annotations.get(HIERARCHY_WEIGHTS)
    if not path or not weights or path.partition("/")[0] == names.ROOT_QUEUE:
        return {}
    return {HIERARCHY: f"root/{path}", HIERARCHY_WEIGHTS: f"1/{weights}"}


def validate(request: Request, context: Context) -> Verdict:
    metadata = (request.keeps("metadata", part) for part in ("annotations", "labels"))
    if request.keeps("spec") and all(metadata):
        return Verdict()
    queues = context.lookups.queues(exact=True)
    old = request.old(Queue)
    if request.operation == "DELETE":
        # A deletecollection request carries no name.
        name = old.metadata.name if old else request.name
        return Verdict(list(deletion_problems(name, queues, context.settings)))
    queue = request.new(Queue)
    verdict = Verdict(list(queue_problems(queue, old, queues, context.settings)))
    if old is None or (old.policy, old.parent) != (queue.policy, queue.parent):
        verdict.warnings += queue_policy.setting_warnings(queue, queues, context.lookups)
    return verdict


def deletion_problems(name: str, queues: Queues, settings: Settings) -> Problems:
    if name in (names.ROOT_QUEUE, names.DEFAULT_QUEUE):
        yield Problem("", f"the {name} queue cannot be deleted")
        return
    # If stored queues form a cycle, each has a child. Ignore those, so the cycle can be deleted.
    above = list(queue_tree.ancestors(queues, queues[name])) if name in queues else []
    children = (c for c in queue_tree.children(queues, name) if c not in (*above, queues.get(name)))
    if below := sorted(child.metadata.name for child in children):
        yield Problem("", f"queue {quoted(name)} has child queues: {', '.join(below[:10])}")
    pods = queue_tree.allocated_pods(queues[name]) if name in queues else 0
    if settings.check_allocated_pods and pods:
        yield Problem("", f"queue {quoted(name)} still runs {pods} pods")


def queue_problems(queue: Queue, old: Queue | None, queues: Queues, settings: Settings) -> Problems:
    yield from _annotations(queue, old.metadata.annotations if old else {}, queues)
    stored = set(stray_queue_keys(old.metadata)) if old else ()
    strays = (each for each in stray_queue_keys(queue.metadata) if each not in stored)
    yield from (Problem(*each) for each in itertools.islice(strays, MOST_SHOWN))
    moved = old is None or old.parent != queue.parent
    resized = old is None or _sizes(old) != _sizes(queue)
    for field, resources in _lists(queue).items():
        if old is None or resources != _lists(old)[field]:
            yield from quantity_problems(field, resources)
    if resized:
        yield from _order(queue)
    if queue.parent is None:
        yield from _root(queue, old, settings)
    if moved:
        yield from queue_tree.parent_problems(queue, queues, settings.max_queue_depth)
    if moved or resized:
        yield from queue_tree.resource_problems(queue, queues)


def _lists(queue: Queue) -> dict[str, ResourceList]:
    return {"spec.capability": queue.spec.capability, **queue_tree.shares(queue)}


def _sizes(queue: Queue) -> dict[str, dict[str, Fraction]]:
    return {field: values(resources) for field, resources in _lists(queue).items()}


def _root(queue: Queue, old: Queue | None, settings: Settings) -> Problems:
    if queue.spec.parent and (old is None or old.spec.parent != queue.spec.parent):
        yield Problem("spec.parent", "the root queue has no parent")
    if old and settings.protect_root_queue:
        for field, size in _sizes(queue).items():
            if size != _sizes(old)[field]:
                yield Problem(field, "cannot change on the root queue, which is the whole cluster")


def _order(queue: Queue) -> Problems:
    """Per resource, guarantee <= deserved <= capability."""
    capability, guarantee, deserved = _sizes(queue).values()
    written = _lists(queue)
    for name, floor in guarantee.items():
        if name not in deserved or deserved[name] < floor:
            shown = written["spec.guarantee.resource"][name]
            yield Problem(
                f"spec.deserved.{name}", f"must be set to at least the guarantee, {shown}"
            )
    for name, share in deserved.items():
        if share > capability.get(name, share):
            shown = queue.spec.capability[name]
            yield Problem(f"spec.deserved.{name}", f"must be at most the capability, {shown}")


def _field(annotation: str) -> str:
    return f"metadata.annotations[{annotation}]"


def _annotations(queue: Queue, before: dict[str, str], queues: Queues) -> Problems:
    now = queue.metadata.annotations
    changed = {key for key in now.keys() | before.keys() if now.get(key) != before.get(key)}
    text = now.get(MAX_RUNNING_JOBS, "0")
    if MAX_RUNNING_JOBS in changed and not re.fullmatch("[0-9]{1,9}", text):
        yield Problem(_field(MAX_RUNNING_JOBS), f"{quoted(text)} must be a count, such as 10")
    if ALLOWED_NAMESPACES in changed:
        for name in filter(None, map(str.strip, now.get(ALLOWED_NAMESPACES, "").split(","))):
            yield from dns_label(_field(ALLOWED_NAMESPACES), name)
    yield from queue_policy.setting_problems(queue, changed)
    if changed & {HIERARCHY, HIERARCHY_WEIGHTS}:
        yield from _hierarchy(queue, queues)


def _hierarchy(queue: Queue, queues: Queues) -> Problems:
    path = queue.metadata.annotations.get(HIERARCHY, "")
    weights = queue.metadata.annotations.get(HIERARCHY_WEIGHTS, "")
    if not path and not weights:
        return
    if path.count("/") != weights.count("/") or not path:
        yield Problem(_field(HIERARCHY_WEIGHTS), f"needs one weight for each part of {HIERARCHY}")
    if not all(map(_is_weight, weights.split("/"))):
        yield Problem(_field(HIERARCHY_WEIGHTS), f"{quoted(weights)} must be numbers above 0")
    for name, other in queues.items():
        theirs = other.metadata.annotations.get(HIERARCHY, "")
        if name != queue.metadata.name and theirs.startswith(f"{path}/"):
            message = f"{quoted(path)} lies above {quoted(theirs)} of queue {quoted(name)}"
            yield Problem(_field(HIERARCHY), message)


def _is_weight(text: str) -> bool:
    try:
        return 0 < float(text) < math.inf
    except ValueError:
        return False
