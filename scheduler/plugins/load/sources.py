"""What to ask each kind of metrics server, and how to read its answers.

A source is a generator. It yields calls, is sent their replies' bodies, and returns the readings.
It makes the same few calls however many nodes there are.
"""

import math
from collections.abc import Callable, Generator, Sequence
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote, urlencode

import msgspec

from pyroclast.api.meta import Model
from pyroclast.api.quantity import parse_quantity
from scheduler.config.metrics import Metrics
from scheduler.engine.calls import Call

_TIMEOUT = 60.0
_IDLE = 'node_cpu_seconds_total{mode="idle"}'
_AVAILABLE = "node_memory_MemAvailable_bytes"
# A mean outlives its exporter by ten minutes. The `and` drops a node that is no longer scraped.
_MEAN = "100 * avg_over_time(({used})[10m:30s]) and on (instance) {series}"
_QUERIES = (
    _MEAN.format(used=f"clamp_min(1 - avg by (instance) (rate({_IDLE}[5m])), 0)", series=_IDLE),
    _MEAN.format(
        used=f"max by (instance) (1 - {_AVAILABLE} / node_memory_MemTotal_bytes)", series=_AVAILABLE
    ),
)
_CUSTOM_METRICS = "/apis/custom.metrics.k8s.io"
_CUSTOM_NAMES = ("node_cpu_usage_avg", "node_memory_usage_avg")


class Reading(NamedTuple):
    percent: float
    at: float = math.inf
    """When it was measured, if the server says."""


Readings = list[dict[str, Reading]]
"""For CPU and then for memory, by node."""
Round = Generator[list[Call], list[bytes], Readings]


class _Series(Model):
    metric: dict[str, str]
    value: tuple[float, str]


class _Vector(Model):
    result: list[_Series]


class _QueryAnswer(Model):
    data: _Vector


def _prometheus(metrics: Metrics, nodes: Sequence[str]) -> Round:
    urls = (f"{metrics.address}/api/v1/query?{urlencode({'query': each})}" for each in _QUERIES)
    bodies = yield [Call(url, _TIMEOUT, verify_tls=metrics.verify_tls) for url in urls]
    vectors = (msgspec.json.decode(body, type=_QueryAnswer).data.result for body in bodies)
    return [
        {each.metric.get("instance", ""): Reading(float(each.value[1])) for each in vector}
        for vector in vectors
    ]


class _Version(Model):
    version: str


class _ApiGroup(Model):
    preferred_version: _Version


class _Named(Model):
    name: str


class _MetricValue(Model):
    described_object: _Named
    timestamp: datetime
    value: str | float


class _MetricValues(Model):
    items: list[_MetricValue] | None


def _custom_metrics(metrics: Metrics, nodes: Sequence[str]) -> Round:
    (group,) = yield [Call(_CUSTOM_METRICS, _TIMEOUT)]
    version = msgspec.json.decode(group, type=_ApiGroup).preferred_version.version
    path = f"{_CUSTOM_METRICS}/{quote(version, safe='')}/nodes/*"
    bodies = yield [Call(f"{path}/{name}", _TIMEOUT) for name in _CUSTOM_NAMES]
    return [
        {
            each.described_object.name: Reading(
                float(100 * parse_quantity(each.value)), each.timestamp.timestamp()
            )
            for each in msgspec.json.decode(body, type=_MetricValues).items or ()
        }
        for body in bodies
    ]


class _Value(Model):
    value: float | None = None


class _Field(Model):
    mean: _Value
    latest: _Value


class _Bucket(Model):
    key: str
    cpu: _Field
    memory: _Field


class _Buckets(Model):
    buckets: list[_Bucket]


class _SearchAnswer(Model):
    hits: dict[str, object]
    aggregations: dict[str, _Buckets] = {}
    """Missing if no index matches."""


def _elasticsearch(metrics: Metrics, nodes: Sequence[str]) -> Round:
    conditions = [
        {"terms": {metrics.hostname_field: nodes}},
        {"range": {"@timestamp": {"gte": "now-10m"}}},
    ]
    by_node = {
        "terms": {"field": metrics.hostname_field, "size": len(nodes)},
        "aggs": {
            "cpu": _mean_of("host.cpu.usage"),
            "memory": _mean_of("system.memory.actual.used.pct"),
        },
    }
    search = {"size": 0, "query": {"bool": {"filter": conditions}}, "aggs": {"nodes": by_node}}
    url = f"{metrics.address}/{quote(metrics.index, safe='*,:')}/_search"
    (body,) = yield [Call(url, _TIMEOUT, msgspec.json.encode(search), metrics.verify_tls)]
    found = msgspec.json.decode(body, type=_SearchAnswer).aggregations.get("nodes")
    buckets = found.buckets if found else []
    return [
        {each.key: _reading(each.cpu) for each in buckets},
        {each.key: _reading(each.memory) for each in buckets},
    ]


def _mean_of(field: str) -> dict[str, object]:
    """Metricbeat sends each field in documents of its own, so each has its own latest time."""
    aggregations = {"mean": {"avg": {"field": field}}, "latest": {"max": {"field": "@timestamp"}}}
    return {"filter": {"exists": {"field": field}}, "aggs": aggregations}


def _reading(field: _Field) -> Reading:
    if field.mean.value is None or field.latest.value is None:
        return Reading(math.nan)
    return Reading(100 * field.mean.value, field.latest.value / 1000)


SOURCES: dict[str, Callable[[Metrics, Sequence[str]], Round]] = {
    "prometheus": _prometheus,
    "prometheus_adaptor": _custom_metrics,
    "elasticsearch": _elasticsearch,
}
