"""Alert rules. Each says what to look at, as whoever is woken may not know Pyroclast."""

from typing import NamedTuple

from pyroclast.api.meta import Json
from pyroclast.api.waits import Cause

_STANDING = "|".join(cause for cause in Cause if cause.needs_a_change)


class Alert(NamedTuple):
    name: str
    query: str
    lasting: str
    severity: str
    summary: str


ALERTS = (
    Alert(
        "PyroclastNoScheduler",
        "absent(volcano_unschedule_job_count)",  # which only a leader at work reports
        "2m",
        "critical",
        "No scheduler is at work, so no pod is bound. See the pods of volcano-scheduler.",
    ),
    Alert(
        "PyroclastNoControllers",
        "absent(volcano_queue_pod_group_running_count)",
        "2m",
        "critical",
        "No controllers are at work, so Jobs get no pods. See the pods of volcano-controllers.",
    ),
    Alert(
        "PyroclastNoWebhook",
        'absent(up{job="volcano-admission"} == 1)',
        "2m",
        "critical",
        "The webhook is down, so every Job is refused. See the pods of volcano-admission.",
    ),
    Alert(
        "PyroclastConfigurationRefused",
        "max(pyroclast_scheduler_config_refused) == 1",
        "5m",
        "warning",
        "The scheduler runs on its last good configuration, or the default."
        " See the events of its ConfigMap.",
    ),
    Alert(
        "PyroclastConfigurationIgnored",
        "max(pyroclast_scheduler_config_errors) > 0",
        "5m",
        "warning",
        "Part of the scheduler's configuration is not in force. See the events of its ConfigMap.",
    ),
    Alert(
        "PyroclastWorkCannotStart",
        f'sum by (cause) (pyroclast_waiting_groups{{cause=~"{_STANDING}"}}) > 0',
        "30m",
        "warning",
        "{{ $value }} groups wait for a change by a person: {{ $labels.cause }}."
        " Ask `pyroclast why`.",
    ),
    Alert(
        "PyroclastCardsFragmented",
        "max(pyroclast_card_fragmentation_ratio) > 0.5"
        f' and sum(pyroclast_waiting_groups{{cause="{Cause.FRAGMENTED}"}}) > 0',
        "30m",
        "info",
        "Work waits while most free card memory lies in pieces. Consider a binpack policy.",
    ),
)


def groups() -> list[Json]:
    rules = [
        {
            "alert": alert.name,
            "expr": alert.query,
            "for": alert.lasting,
            "labels": {"severity": alert.severity},
            "annotations": {"summary": alert.summary},
        }
        for alert in ALERTS
    ]
    return [{"name": "pyroclast", "rules": rules}]
