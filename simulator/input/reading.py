"""From a user's files to a scenario. A mistake is reported here, with its file and field."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from admission.problems import misfit
from pyroclast.api.core import CONFIG_MAPS, NODES, RESOURCE_QUOTAS
from pyroclast.api.documents import DocumentError, decode_text, read_documents
from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.job import JOBS
from pyroclast.api.limits import MAX_REPLICAS
from pyroclast.api.meta import Json, Resource, parse
from pyroclast.api.names import SUBMIT_AFTER
from pyroclast.api.pod import PODS, Pod, PodTemplate
from pyroclast.api.quantity import QuantityError, amounts
from pyroclast.api.requests import quota_usage
from pyroclast.api.storage import ClaimSpec
from sandbox.nodes.script import ScriptError, read_script
from simulator.errors import InputError
from simulator.input import devices, snapshot, traces
from simulator.input.scenario import (
    SERVICE_KINDS,
    WORK_KINDS,
    Document,
    Scenario,
    known_kinds,
)
from simulator.input.snapshot import SCHEDULER_CONFIG_KEY, SCHEDULER_CONFIG_MAP
from simulator.input.tables import TableError
from simulator.merge_patch import merged

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")
_IN_FOLDERS = (".yaml", ".yml", ".json", ".csv", ".tsv")
_PODS_PER_NODE = 110


def read_files(scenario: Scenario, paths: Iterable[Path]) -> None:
    """Add what the files, and the files in folders, hold. Raises `InputError`."""
    first = len(scenario.documents)
    for path in paths:
        for file in _files_in(path) if path.is_dir() else [path]:
            _read_file(scenario, file)
    _replace_work(scenario, first)


def add_objects(scenario: Scenario, bodies: Iterable[Json], source: str) -> None:
    left_out: Counter[str] = Counter()
    for number, body in enumerate(bodies, 1):
        kind, version = body.get("kind"), body.get("apiVersion")
        if kind == snapshot.KIND:
            _add_snapshot(scenario, body, source)
        elif not (isinstance(kind, str) and isinstance(version, str)):
            raise InputError(f"{source}: document {number} needs apiVersion and kind")
        elif resource := known_kinds().get((version.rpartition("/")[0], kind)):
            _add(scenario, _document(resource, body, source, len(scenario.documents)))
        else:
            left_out[f"{kind} ({version})"] += 1
    for kind, count in left_out.items():
        scenario.notes.append(f"{source}: {count} of kind {kind} left out; it is not simulated.")


def read_configuration(scenario: Scenario, path: Path) -> None:
    """The scheduler's file, or a ConfigMap that holds it."""
    try:
        text = decode_text(_bytes(path))
    except DocumentError as error:
        raise InputError(f"{path}: {error}") from None
    bodies: list[Json] = []
    with suppress(DocumentError):  # the scheduler's own, more lenient reader then reports it
        bodies = read_documents(text)
    if not any(body.get("kind") == CONFIG_MAPS.kind for body in bodies):
        scenario.configuration, scenario.configuration_source = text, str(path)
        return
    before = scenario.configuration_source
    add_objects(scenario, bodies, str(path))
    if scenario.configuration_source is before:
        wanted = f"{SCHEDULER_CONFIG_MAP} with the key {SCHEDULER_CONFIG_KEY}"
        raise InputError(f"{path} holds no ConfigMap {wanted}")


def _files_in(folder: Path) -> list[Path]:
    """Without the `._jobs.csv` that macOS puts beside `jobs.csv`."""
    try:
        shown = sorted(each for each in folder.iterdir() if not each.name.startswith("._"))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None
    return [each for each in shown if each.suffix.lower() in _IN_FOLDERS]


def _bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _read_file(scenario: Scenario, path: Path) -> None:
    data = _bytes(path)
    try:
        if path.suffix.lower() in _TABLES:
            traces.add_trace(scenario, data, str(path))
        elif bodies := read_documents(data):
            add_objects(scenario, bodies, str(path))
        else:
            raise InputError(f"{path} holds no objects")
    except (TableError, DocumentError) as error:
        raise InputError(f"{path}: {error}") from None


def _add_snapshot(scenario: Scenario, body: Json, source: str) -> None:
    if (version := body.get("formatVersion")) != snapshot.FORMAT_VERSION:
        raise InputError(
            f"{source}: this snapshot has formatVersion {version!r:.40}, and this Pyroclast reads"
            f" {snapshot.FORMAT_VERSION}; use the release that took it, or take it again"
        )
    if scenario.start is not None:
        raise InputError(f"{source}: a simulation starts from one snapshot, and this is a second")
    try:
        taken = parse(body, snapshot.Snapshot)
        start = msgspec.convert(taken.taken_at, datetime)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: the snapshot is damaged: {error}") from None
    if start.tzinfo is None or not 1970 <= start.year < 3000:
        wanted = "a time from 1970 to 2999 with its zone, such as 2027-01-05T08:00:00Z"
        raise InputError(f"{source}: takenAt: must be {wanted}")
    scenario.start = start.timestamp()
    scenario.records = taken.records
    scenario.scheduler_names = tuple(taken.scheduler_names) or scenario.scheduler_names
    scenario.notes += taken.notes
    add_objects(scenario, taken.objects, source)


def _add(scenario: Scenario, document: Document) -> None:
    if document.resource is CONFIG_MAPS and document.metadata["name"] == SCHEDULER_CONFIG_MAP:
        if text := document.body.get("data", {}).get(SCHEDULER_CONFIG_KEY):
            scenario.configuration, scenario.configuration_source = text, str(document)
        return
    if document.resource in (PODS, *SERVICE_KINDS) and not document.stored:
        spec = parse(next(iter(_templates(document).values())), PodTemplate).spec
        if not spec.node_name and spec.scheduler_name not in scenario.scheduler_names:
            wanted = scenario.scheduler_names[0]
            scenario.notes.append(f"{document} is left out: its schedulerName is not {wanted}.")
            return
    scenario.documents.append(document)


def _document(resource: Resource[Any], given: Json, source: str, serial: int) -> Document:
    body = parse(given, dict[str, Any])
    try:
        meta = parse(body, resource.model).metadata
    except msgspec.ValidationError as error:
        name = body["metadata"].get("name", "") if isinstance(body.get("metadata"), dict) else ""
        raise InputError(f"{source}: {resource.kind} {name}: {misfit(error)}") from None
    if not (meta.name or meta.generate_name):
        raise InputError(f"{source}: a {resource.kind} has no metadata.name")
    namespace = (meta.namespace or "default") if resource.namespaced else None
    place = {"name": meta.name or f"{meta.generate_name}{serial}", "namespace": namespace}
    document = Document(resource, merged(body, {"metadata": place}), source)
    devices.check(document)
    if document.stored:
        return document
    field = f"metadata.annotations[{SUBMIT_AFTER}]"
    try:
        at = parse_duration(meta.annotations.get(SUBMIT_AFTER, "0"))
    except DurationError as error:
        raise InputError(f"{document}: {field}: {error}") from None
    if at < 0:
        raise InputError(f"{document}: {field}: must not be negative")
    _check_templates(document)
    _check_claims(document)
    return replace(document, body=_completed(document), at=at)


def _templates(document: Document) -> dict[str, Json]:
    """The object's pod templates, each under the field path that leads to it."""
    spec = document.body.get("spec", {})
    if document.resource is JOBS:
        tasks = enumerate(spec.get("tasks", ()))
        return {f"spec.tasks[{at}].template.": task.get("template", {}) for at, task in tasks}
    if document.resource in SERVICE_KINDS:
        return {"spec.template.": spec.get("template", {})}
    return {"": document.body} if document.resource is PODS else {}


def _check_templates(document: Document) -> None:
    if document.resource in SERVICE_KINDS:
        replicas = document.body.get("spec", {}).get("replicas", 1)
        if not 0 <= replicas <= MAX_REPLICAS:
            raise InputError(f"{document}: spec.replicas: must be from 0 to {MAX_REPLICAS}")
    for path, template in _templates(document).items():
        try:
            pod = parse(template, Pod)
            read_script(pod)
            if negative := [name for name, used in quota_usage(pod.spec).items() if used < 0]:
                raise QuantityError(f"{negative[0]}: must not be negative")
        except msgspec.ValidationError as error:
            raise InputError(f"{document}: {path}{misfit(error)}") from None
        except ScriptError as error:
            raise InputError(f"{document}: {path}metadata.annotations: {error}") from None
        except QuantityError as error:
            raise InputError(f"{document}: {path}spec: resource {error}") from None
        if not pod.spec.containers:
            raise InputError(f"{document}: {path}spec.containers: a pod needs a container")


def _check_claims(document: Document) -> None:
    volumes = document.body.get("spec", {}).get("volumes", ()) if document.resource is JOBS else ()
    for at, volume in enumerate(volumes):
        try:
            parse(volume.get("volumeClaim", {}), ClaimSpec)
        except msgspec.ValidationError as error:
            path = f"spec.volumes[{at}].volumeClaim"
            raise InputError(f"{document}: {path}.{misfit(error)}") from None


def _completed(document: Document) -> Json:
    """The body of a hand-written object, with what kubelet or a controller would add to it."""
    body, status = document.body, document.body.get("status", {})
    if document.resource is NODES:
        offered = status.get("allocatable") or status.get("capacity")
        _check_amounts(document, "status.allocatable", offered)
        labels = {"kubernetes.io/hostname": document.metadata["name"], "kubernetes.io/os": "linux"}
        ready = [{"type": "Ready", "status": "True"}]
        status = {"allocatable": {"pods": _PODS_PER_NODE} | offered, "conditions": ready}
        body = merged({"metadata": {"labels": labels}, "status": status}, body)
    elif document.resource is RESOURCE_QUOTAS:
        hard = body.get("spec", {}).get("hard") or status.get("hard")
        _check_amounts(document, "spec.hard", hard)
        body = body | {"status": {"hard": hard}}
    elif document.resource in WORK_KINDS:
        body = merged(body, {"status": None})
    return body


def _check_amounts(document: Document, field: str, resources: Any) -> None:
    if not (resources and isinstance(resources, dict)):
        raise InputError(f"{document}: {field}: must list resources, such as cpu: 32")
    try:
        amounts({name: str(quantity) for name, quantity in resources.items()})
    except QuantityError as error:
        raise InputError(f"{document}: {field}.{error}") from None


def _replace_work(scenario: Scenario, first: int) -> None:
    """Let the workloads from index `first` on replace earlier ones of the same name.

    It is an error to replace one that came from a cluster, or to repeat a name among the new ones.
    """
    kept: dict[object, tuple[int, Document]] = {}
    for at, document in enumerate(scenario.documents):
        unique = document.resource in WORK_KINDS or document.stored
        key = (document.resource.kind, document.key) if unique else at
        if key in kept and (kept[key][0] >= first or kept[key][1].stored):
            raise InputError(f"{document} is also in {kept[key][1].source}; give it another name")
        kept[key] = at, document
    scenario.documents = [document for _, document in kept.values()]
