"""CSV traces as the Nodes and Jobs that a user would have written."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pyroclast.api import names, submitter
from pyroclast.api.core import NODES, PRIORITY_CLASSES
from pyroclast.api.job import JOBS
from pyroclast.api.limits import MAX_REPLICAS
from pyroclast.api.meta import Json
from pyroclast.api.quantity import resource_list
from pyroclast.api.queue import QUEUES
from pyroclast.gpus.annotations import MOST_GPUS, USE_MODELS
from pyroclast.spelling import did_you_mean
from sandbox.nodes import builder, keys
from simulator.input import cells
from simulator.input.arrivals import arrivals
from simulator.input.scenario import Document, Scenario
from simulator.input.tables import Row, Table, TableError, read_table

_OPENB_NODES = ("sn", "cpu_milli", "memory_mib", "gpu")
_OPENB_PODS = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
_JOBS = ("job", "duration")
_NODES = ("node", "cpu", "memory")
_GPU_COLUMNS = ("gpus", "gpu_memory", "gpu_model")
_OPTIONAL = {
    _JOBS: (
        *("submit", "estimate", "queue", "namespace", "user", "priority", "pods", "min_pods"),
        *("cpu", "memory", "gpu_cores", *_GPU_COLUMNS),
    ),
    _NODES: ("count", *_GPU_COLUMNS),
    _OPENB_NODES: ("model",),
    _OPENB_PODS: (
        *("gpu_spec", "qos", "pod_phase"),
        *("creation_time", "deletion_time", "scheduled_time"),
    ),
}
_MAY_BE_NONE = ("estimate", "user", "priority", "gpu_model", "gpu_spec", "model")
"""Columns where an empty cell means "none". In the others it stands for a default value."""
_NAME = re.compile("[a-z0-9]([-.a-z0-9]*[a-z0-9])?")
_MIB = 2**20
_OPENB_GPU_MEMORY, _OPENB_GPU_SLOTS = 16_000, 100
"""The openb trace asks for thousandths of a GPU, and does not limit the pods that share one."""
MOST_NODES = 20_000


@dataclass
class _Job:
    row: Row
    label: str
    at: float
    duration: float | None
    limits: dict[str, int]
    models: str
    pods: int = 1
    namespace: str = "default"
    user: str = ""
    spec: Json = field(default_factory=dict)


def add_trace(scenario: Scenario, data: bytes, source: str) -> None:
    """Raises `TableError`."""
    table = read_table(data, *_OPTIONAL, encodings=scenario.encodings)
    layout = list(_OPTIONAL)[table.layout]
    if not table.rows:
        raise TableError("there is a header, but no row under it")
    known = (*layout, *_OPTIONAL[layout])
    for column in (each for each in table.columns if each not in known):
        hint = did_you_mean(column, [each for each in known if each not in table.columns]) or "."
        scenario.notes.append(f"{source}: column {column} is not read{hint}")
    if len(scenario.encodings) > 1 and not table.encoding.startswith(("ascii", "utf")):
        guess = f"it is not UTF-8, and is read as {table.encoding}"
        scenario.notes.append(f"{source}: {guess}. If its names look wrong, give --encoding.")
    rows, emptied = _without_placeholders(table)
    for column, text in emptied.items():
        scenario.notes.append(f"{source}: column {column}: {text!r} is read as an empty cell.")
    if layout in (_NODES, _OPENB_NODES):
        scenario.documents += _node_documents(rows, source, openb=layout is _OPENB_NODES)
        return
    if layout is _JOBS:
        jobs = list(map(_own_job, rows, arrivals(rows, "submit")))
    else:
        jobs = list(map(_openb_job, rows))
    taken = set(scenario.latest(JOBS))
    scenario.documents += [_job_document(job, source, taken) for job in jobs]


def add_implied(scenario: Scenario) -> None:
    """Make the queues and priorities that traces name and that no file defines."""
    specs = [each.body["spec"] for each in scenario.documents if each.label]
    queues = {spec.get("queue") for spec in specs} - {None, names.DEFAULT_QUEUE, names.ROOT_QUEUE}
    if missing := sorted(queues - scenario.latest(QUEUES).keys()):
        listed = ", ".join(missing)
        scenario.notes.append(f"Queues that no file defines get weight 1 and no limit: {listed}.")
        scenario.documents += [
            Document(QUEUES, {"metadata": {"name": n}}, "trace") for n in missing
        ]
    classes = {spec.get("priorityClassName", "") for spec in specs}
    for name in sorted(classes - scenario.latest(PRIORITY_CLASSES).keys()):
        if found := re.fullmatch("priority-(-?[0-9]{1,10})", name):
            body = {"metadata": {"name": name}, "value": int(found[1])}
            scenario.documents.append(Document(PRIORITY_CLASSES, body, "trace"))


def _without_placeholders(table: Table) -> tuple[list[Row], dict[str, str]]:
    """Empty the cells such as `n/a` where they can only mean "none".

    Returns the rows, and one example of such a cell for each column. In other columns a placeholder
    means that the value is unknown, so it stays and reading it fails.
    """
    rows: list[Row] = []
    emptied: dict[str, str] = {}
    for row in table.rows:
        about_no_gpu = ("gpu_memory", "gpu_cores") if row.text("gpus", "0") == "0" else ()
        columns = [name for name in (*_MAY_BE_NONE, *about_no_gpu) if row.has_placeholder(name)]
        emptied |= {name: row.text(name) for name in columns}
        rows.append(replace(row, cells=row.cells | dict.fromkeys(columns, "")) if columns else row)
    return rows, emptied


def _node_documents(rows: list[Row], source: str, *, openb: bool) -> list[Document]:
    documents: dict[str, Document] = {}
    for row in rows:
        for body in [_openb_node(row)] if openb else _own_nodes(row):
            document = Document(NODES, body, f"{source}, row {row.position}")
            if documents.setdefault(document.key, document) is not document:
                raise row.error("sn" if openb else "node", "is the name of an earlier row's node")
    return list(documents.values())


def _own_nodes(row: Row) -> Iterator[Json]:
    name, cards = (
        cells.object_name(_named(row, "node")),
        cells.bounded(row, "gpus", 0, 0, MOST_GPUS),
    )
    count = cells.bounded(row, "count", 1, 0, MOST_NODES)
    for index in range(count):
        yield builder.node(
            f"{name}-{index}" if count > 1 else name,
            cpu=f"{cells.millicores(row, 'cpu')}m",
            memory=cells.size(row, "memory"),
            cards=cards,
            card_memory=cells.size(row, "gpu_memory", "mi") // _MIB if cards else 0,
            card_type=_model(row.text("gpu_model", "GPU")),
        )


def _openb_node(row: Row) -> Json:
    return builder.node(
        cells.object_name(_named(row, "sn")),
        cpu=f"{row.integer('cpu_milli')}m",
        memory=f"{row.integer('memory_mib')}Mi",
        cards=cells.bounded(row, "gpu", 0, 0, MOST_GPUS),
        card_type=_model(row.text("model", "GPU")),
        card_memory=_OPENB_GPU_MEMORY,
        card_slots=_OPENB_GPU_SLOTS,
    )


def _own_job(row: Row, at: float) -> _Job:
    limits = {"cpu": cells.millicores(row, "cpu")} if row.has("cpu") else {}
    limits |= {"memory": cells.size(row, "memory")} if row.has("memory") else {}
    duration = cells.seconds(row, "duration") if row.has("duration") else None
    job = _Job(
        row, _named(row, "job"), at, duration, limits | _gpu_limits(row), _models(row, "gpu_model")
    )
    job.pods = cells.bounded(row, "pods", 1, 1, MAX_REPLICAS)
    job.spec["minAvailable"] = cells.bounded(row, "min_pods", job.pods, 1, job.pods)
    for column in ("namespace", "queue"):
        if row.has_placeholder(column) and not _NAME.fullmatch(row.text(column)):
            raise row.error(column, "is not a name; leave the cell empty for the default")
    job.namespace = cells.object_name(row.text("namespace", job.namespace))
    job.user = row.text("user")
    if queue := row.text("queue"):
        job.spec["queue"] = queue if _NAME.fullmatch(queue) else cells.object_name(queue)
    if row.has("estimate"):
        job.spec["runningEstimate"] = f"{math.ceil(cells.seconds(row, 'estimate'))}s"
    if row.has("priority"):
        job.spec["priorityClassName"] = _priority_class(row)
    return job


def _priority_class(row: Row) -> str:
    """For a number, the name of a class that `add_implied` makes."""
    text = row.text("priority").lower()
    if text[0].isalpha():
        return text
    value = row.exact("priority", signed=True)
    if value.denominator != 1 or not -(2**31) <= value <= 10**9:
        raise row.error("priority", f"must be a whole number from {-(2**31)} to {10**9}")
    return f"priority-{value}"


def _gpu_limits(row: Row) -> dict[str, int]:
    sliced = [name for name in ("gpu_memory", "gpu_cores") if row.has(name)]
    sliced = [name for name in sliced if cells.with_unit(row, name)[0]]
    count = cells.bounded(row, "gpus", int(bool(sliced)), 0, MOST_GPUS)
    if not count:
        if sliced:
            raise row.error(sliced[0], "is a part of each card, but gpus is 0")
        return {}
    limits = {names.VGPU_NUMBER: count}
    if "gpu_memory" not in sliced:
        limits[names.VGPU_MEMORY_PERCENTAGE] = 100
    elif row.text("gpu_memory").endswith("%"):
        limits[names.VGPU_MEMORY_PERCENTAGE] = _percent(row, "gpu_memory")
    else:
        limits[names.VGPU_MEMORY] = math.ceil(cells.size(row, "gpu_memory", "mi") / _MIB)
    return limits | (
        {names.VGPU_CORES: _percent(row, "gpu_cores")} if "gpu_cores" in sliced else {}
    )


def _percent(row: Row, column: str) -> int:
    number, unit = cells.with_unit(row, column)
    if unit not in ("", "%") or not 1 <= number <= 100:
        raise row.error(column, "must be a percentage from 1 to 100")
    return math.ceil(number)


def _openb_job(row: Row) -> _Job:
    limits = {"cpu": row.integer("cpu_milli"), "memory": row.integer("memory_mib") * _MIB}
    if count := cells.bounded(row, "num_gpu", None, 0, MOST_GPUS):
        percent = math.ceil(cells.bounded(row, "gpu_milli", None, 1, 1000) / 10)
        limits |= {names.VGPU_NUMBER: count, names.VGPU_MEMORY_PERCENTAGE: percent}
    at = cells.seconds(row, "creation_time") if row.has("creation_time") else 0
    began = cells.seconds(row, "scheduled_time") if row.has("scheduled_time") else at
    duration = cells.seconds(row, "deletion_time") - began if row.has("deletion_time") else None
    if duration is not None and duration < 0:
        raise row.error("deletion_time", "is before the pod's start")
    return _Job(row, _named(row, "name"), at, duration, limits, _models(row, "gpu_spec"))


def _named(row: Row, column: str) -> str:
    if not row.text(column):
        raise row.error(column, "needs a name")
    return row.text(column)


def _model(text: str) -> str:
    """A GPU model's name without the separators of the device plugin's node annotation."""
    return re.sub("[,:;]", " ", text)


def _models(row: Row, column: str) -> str:
    return ",".join(map(_model, row.text(column).split("|"))) if row.has(column) else ""


def _job_document(job: _Job, source: str, taken: set[str]) -> Document:
    """Traces repeat names, so a row whose name is taken gets another."""
    name = cells.object_name(job.label)
    while f"{job.namespace}/{name}" in taken:
        name = cells.object_name(f"{name}-row-{job.row.position}")
    taken.add(f"{job.namespace}/{name}")
    annotations = {USE_MODELS: job.models} if job.models else {}
    if job.duration is not None:
        annotations[keys.RUN_FOR] = f"{job.duration:.3f}s"
    container = {"name": "main", "resources": {"limits": resource_list(job.limits)}}
    template = {
        "metadata": {"annotations": annotations},
        "spec": {"restartPolicy": "Never", "containers": [container]},
    }
    task = {"name": "pod", "replicas": job.pods, "template": template}
    task["minAvailable"] = job.spec.get("minAvailable", job.pods)
    user = {"annotations": {submitter.USER: job.user}} if job.user else {}
    body = {
        "metadata": {"name": name, "namespace": job.namespace, **user},
        "spec": job.spec | {"tasks": [task]},
    }
    return Document(JOBS, body, f"{source}, row {job.row.position}", job.at, job.label)
