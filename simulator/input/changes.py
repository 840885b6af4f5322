"""The `--try` flags: changes that turn a scenario into a second one to compare it with."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path

from admission.problems import hint
from controllers.queue.plan import BUILT_IN
from pyroclast.api.core import NODES
from pyroclast.api.meta import Json, parse
from pyroclast.api.numatopology import NUMATOPOLOGIES
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.quantity import QuantityError, parse_quantity
from pyroclast.api.queue import QUEUES
from pyroclast.api.resource_slices import RESOURCE_SLICES, ResourceSlice
from pyroclast.gpus import ascend
from pyroclast.gpus.annotations import HAMI, VOLCANO, AnnotationError
from simulator.errors import InputError
from simulator.input import devices
from simulator.input.reading import read_configuration, read_files
from simulator.input.scenario import Document, Scenario
from simulator.input.traces import MOST_NODES, add_implied
from simulator.merge_patch import merged

_IDENTITY = dict.fromkeys(("uid", "creationTimestamp", "resourceVersion"))
_NO_CLAIMS = dict.fromkeys(("resourceClaimStatuses", "extendedResourceClaimStatus"))


@dataclass(frozen=True)
class Changes:
    files: Sequence[Path] = ()
    configuration: Path | None = None
    nodes: Sequence[str] = ()
    """Each `COUNT` or `COUNT:NODE`."""
    limits: Sequence[str] = ()
    """Each `QUEUE:RESOURCE=AMOUNT`, with more pairs after commas."""

    def __bool__(self) -> bool:
        return bool(self.files or self.configuration or self.nodes or self.limits)


def changed(base: Scenario, changes: Changes) -> Scenario:
    """Raises `InputError`."""
    scenario = replace(base, documents=list(base.documents), notes=list(base.notes))
    read_files(scenario, changes.files)
    add_implied(scenario)
    said = [path.name for path in changes.files]
    if changes.configuration:
        read_configuration(scenario, changes.configuration)
        said.append(changes.configuration.name)
    said += [_add_nodes(scenario, text) for text in changes.nodes]
    said += [_set_limits(scenario, text) for text in changes.limits]
    scenario.name = f"With {', '.join(said)}"
    return scenario


def _set_limits(scenario: Scenario, text: str) -> str:
    source = f"--try-limit {text}"
    name, _, listed = text.partition(":")
    pairs = [part.strip().partition("=") for part in listed.split(",")]
    if not all(resource and amount for resource, _, amount in pairs):
        raise InputError(f"{source}: write it as QUEUE:RESOURCE=AMOUNT, such as research:cpu=64")
    limits = {resource: None if amount == "none" else amount for resource, _, amount in pairs}
    try:
        for amount in filter(None, limits.values()):
            parse_quantity(amount)
    except QuantityError as error:
        raise InputError(f"{source}: {error}") from None
    queues = {key: {"metadata": {"name": key}, "spec": spec} for key, spec in BUILT_IN.items()}
    queues |= {key: document.body for key, document in scenario.latest(QUEUES).items()}
    if name not in queues:
        raise InputError(f"{source}: there is no queue {name}{hint(name, queues)}")
    body = merged(queues[name], {"metadata": _IDENTITY, "spec": {"capability": limits}})
    at = max(
        (d.at for d in scenario.documents if d.resource is QUEUES and d.key == name), default=0
    )
    scenario.documents.append(Document(QUEUES, body, source, at))
    return f"{name} at {listed}"


def _add_nodes(scenario: Scenario, text: str) -> str:
    source, nodes = f"--try-nodes {text}", scenario.latest(NODES)
    number, _, like = text.removeprefix("+").partition(":")
    if not re.fullmatch("[0-9]{1,5}", number) or not 0 < int(number) <= MOST_NODES:
        raise InputError(f"{source}: write it as COUNT or COUNT:NODE, with 1 to {MOST_NODES} nodes")
    if like and like not in nodes:
        raise InputError(f"{source}: there is no node {like}{hint(like, nodes)}")
    if not nodes:
        raise InputError(f"{source}: there is no node to copy")
    slices = devices.slices_by_node(scenario)
    model = nodes[like] if like else _commonest(list(nodes.values()), slices)
    daemons = _daemons(scenario, model.key)
    topology = scenario.latest(NUMATOPOLOGIES).get(model.key)
    fresh = (name for index in count(1) if (name := f"added-{index}") not in nodes)
    for name in islice(fresh, int(number)):
        scenario.documents.append(Document(NODES, _copy_of_node(model, name), source))
        for body in devices.copies(slices.get(model.key, []), name):
            scenario.documents.append(Document(RESOURCE_SLICES, body, source))
        if topology:
            scenario.documents.append(Document(NUMATOPOLOGIES, _unused(topology, name), source))
        for daemon in daemons:
            metadata = {"name": f"{daemon.metadata['name']}-{name}", "uid": f"{daemon.key}@{name}"}
            spec = {"nodeName": name, "resourceClaims": None}
            body = merged(daemon.body, {"metadata": metadata, "spec": spec, "status": _NO_CLAIMS})
            scenario.documents.append(Document(PODS, body, source))
    return f"{int(number)} more like {model.key}"


def _unused(topology: Document, name: str) -> Json:
    """A copy of a Numatopology in which every CPU is free."""
    spec = topology.body.get("spec", {})
    free = {"cpu": {"allocatable": ",".join(spec.get("cpuDetail") or ())}}
    spec = merged(spec, {"numares": free, "podAllocations": None})
    return {"metadata": {"name": name}, "spec": spec}


def _commonest(nodes: list[Document], slices: dict[str, list[ResourceSlice]]) -> Document:
    """A node of the commonest type, judged by allocatable CPU, extended resources and devices.

    Memory is left out, as it differs a little between equal machines.
    """
    offers = (each.body.get("status", {}).get("allocatable", {}) for each in nodes)
    kinds = [
        frozenset(
            (name, str(size)) for name, size in offer.items() if name == "cpu" or "/" in name
        ).union(devices.device_counts(slices.get(node.key, [])).items())
        for node, offer in zip(nodes, offers, strict=True)
    ]
    return nodes[kinds.index(Counter(kinds).most_common(1)[0][0])]


def _daemons(scenario: Scenario, node: str) -> list[Document]:
    """The DaemonSet pods on a node, which a copy of that node would get as well."""
    pods = scenario.latest(PODS).values()
    here = (each for each in pods if each.body.get("spec", {}).get("nodeName") == node)
    owners = ((each, parse(each.body, Pod).metadata.controller) for each in here)
    return [each for each, owner in owners if owner and owner.kind == "DaemonSet"]


def _copy_of_node(model: Document, name: str) -> Json:
    """A copy that is uncordoned, has no node-condition taints, and has new GPU UUIDs."""
    given = model.metadata.get("annotations", {})
    annotations = ascend.node_annotations(given)
    for protocol in (VOLCANO, HAMI):
        with suppress(KeyError, AnnotationError):
            text = given[protocol.register]
            ids = {c.uuid: f"GPU-{name}-{at}" for at, c in enumerate(protocol.cards(text))}
            parts = re.split(r'([,:"])', text)
            annotations[protocol.register] = "".join(ids.get(part, part) for part in parts)
    taints = model.body.get("spec", {}).get("taints", ())
    own = [each for each in taints if not each.get("key", "").startswith("node.kubernetes.io/")]
    labels = model.metadata.get("labels", {}) | {"kubernetes.io/hostname": name}
    return {
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"taints": own},
        "status": {
            "allocatable": model.body.get("status", {}).get("allocatable", {}),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }
