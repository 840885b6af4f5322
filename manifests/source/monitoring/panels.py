"""The Grafana dashboard."""

from typing import NamedTuple

from pyroclast.api.meta import Json

DATA_SOURCE = "prometheus"


class Panel(NamedTuple):
    title: str
    unit: str
    queries: dict[str, str]
    """By legend."""


def _quantiles(histogram: str) -> dict[str, str]:
    rates = f"sum by (le) (rate({histogram}_bucket[5m]))"
    return {f"p{each}": f"histogram_quantile(0.{each}, {rates})" for each in (50, 99)}


def _by_queue(unit: str, scale: str = "") -> dict[str, str]:
    return {
        f"{{{{queue_name}}}} {name}": f"max by (queue_name) (volcano_queue_{name}_{unit}){scale}"
        for name in ("allocated", "request", "deserved")
    }


def _by(label: str, query: str) -> dict[str, str]:
    return {f"{{{{{label}}}}}": f"sum by ({label}) ({query})"}


def _hours(resource: str) -> str:
    """Pods without GPUs have no model, and would draw a line at zero with no name."""
    return f'increase(pyroclast_usage_{resource}_seconds_total{{model!=""}}[24h]) / 3600'


PANELS = (
    Panel("Waiting groups, by cause", "short", _by("cause", "pyroclast_waiting_groups > 0")),
    Panel("Longest wait", "s", _by("queue_name", "pyroclast_longest_wait_seconds")),
    Panel("Wait from a pod's creation to its bind", "s", _quantiles("pyroclast_pod_wait_seconds")),
    Panel("Binds", "ops", {"binds": "sum(rate(pyroclast_pod_wait_seconds_count[5m]))"}),
    Panel("Running groups", "short", _by("queue_name", "volcano_queue_pod_group_running_count")),
    Panel("Use over deserved share", "percentunit", _by("queue_name", "volcano_queue_share")),
    Panel("CPUs of queues", "short", _by_queue("milli_cpu", " / 1000")),
    Panel("Memory of queues", "bytes", _by_queue("memory_bytes")),
    Panel("Card memory", "mbytes", _by("state", "pyroclast_card_memory")),
    Panel("Card fragmentation", "percentunit", {"all": "max(pyroclast_card_fragmentation_ratio)"}),
    Panel("Evictions", "ops", _by("action", "rate(pyroclast_evictions_total[5m])")),
    Panel("Claims that hold room", "short", _by("purpose", "pyroclast_claims")),
    Panel("GPUs idle and reserved", "short", _by("purpose", "pyroclast_reserved_idle_gpus")),
    Panel("Scheduler step", "ms", _quantiles("volcano_e2e_scheduling_latency_milliseconds")),
    Panel("Admission review", "s", _quantiles("pyroclast_admission_review_seconds")),
    Panel("API requests", "ops", _by("code", "rate(pyroclast_api_requests_total[5m])")),
    Panel("Controllers' backlog", "short", _by("name", "pyroclast_workqueue_depth")),
    Panel("GPU-hours in 24 hours", "short", _by("queue_name", _hours("gpu"))),
    Panel("GPU-hours in 24 hours, by model", "short", _by("model", _hours("gpu"))),
    Panel("GPU-hours lost to eviction in 24 hours", "short", _by("queue_name", _hours("lost_gpu"))),
)


def dashboard() -> Json:
    return {
        "uid": "pyroclast",
        "title": "Pyroclast",
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-6h", "to": "now"},
        "panels": [_panel(index, panel) for index, panel in enumerate(PANELS)],
    }


def _panel(index: int, panel: Panel) -> Json:
    targets = [
        {"refId": chr(ord("A") + number), "expr": query, "legendFormat": legend}
        for number, (legend, query) in enumerate(panel.queries.items())
    ]
    return {
        "id": index + 1,
        "type": "timeseries",
        "title": panel.title,
        "datasource": {"type": "prometheus", "uid": DATA_SOURCE},
        "gridPos": {"x": index % 2 * 12, "y": index // 2 * 8, "w": 12, "h": 8},
        "fieldConfig": {"defaults": {"unit": panel.unit, "min": 0}, "overrides": []},
        "targets": targets,
    }
