"""Every Prometheus metric, from its help text.

prometheus_client has no public way to ask for the labels of a metric that has no series yet, so
this reads its private attributes.
"""

from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from prometheus_client import REGISTRY
from prometheus_client.metrics import MetricWrapperBase

from controllers.hardware.metrics import HardwareCollector
from docgen.markdown import code, described, paragraph, table
from scheduler.config.assembly import assemble
from scheduler.runtime.metrics import EngineCollector

_PROCESSES = ("admission.app", "colocation.main", "controllers.main", "scheduler.main")


def page() -> Iterator[str]:
    yield "# Metrics"
    yield paragraph(
        """[Monitor Pyroclast](../administrators/monitoring.md) says how to collect these. A series
        lasts as long as its Queue, PodGroup, Job, GPU or pod. The `volcano_` metrics have the
        names, labels and units of Volcano v1.15.1, in which a job usually means a PodGroup. A few
        of Volcano's [are absent](compatibility.md#metrics-that-are-absent)."""
    )
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, labels, text in sorted(_metrics()):
        alike[labels, text].append(name)
    rows = ((code(names), labels, text) for (labels, text), names in alike.items())
    yield table(("Metric", "Labels", "Meaning"), rows)


def _metrics() -> Iterator[tuple[str, str, str]]:
    """Each metric's name, labels and description."""
    for module in _PROCESSES:
        import_module(module)
    for each in REGISTRY._collector_to_names:
        if isinstance(each, MetricWrapperBase):
            yield _row(next(iter(each.describe())), each._labelnames)
    engine = assemble("actions: allocate").engine
    for collector in (EngineCollector(lambda: engine), HardwareCollector({})):
        for family in collector.collect():
            yield _row(family, family._labelnames)


def _row(family: Any, labels: tuple[str, ...]) -> tuple[str, str, str]:
    name = family.name + ("_total" if family.type == "counter" else "")
    text = described(name, family.documentation)
    return name, code(labels), text + (" A histogram." if family.type == "histogram" else "")
