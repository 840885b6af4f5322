"""A queue's policy with its current use, as the command line and the dashboard show it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pyroclast.api.duration import short_length
from pyroclast.api.name_lists import write_names
from pyroclast.api.quantity import format_amount
from pyroclast.api.queue import ALLOWED_NAMESPACES, MAX_RUNNING_JOBS, Queue, Use, queue_path

_NEAREST_DECIDES = ("min-run-time", "preemptible", "provisioning-class", "provisioning-parameters")


class Row(NamedTuple):
    setting: str
    """The flag of `pyroclast queue set`."""
    of: str
    """The GPU model or the resource that it limits, if the setting has several."""
    limit: str
    used: str
    """Empty for a setting that nothing counts against."""
    queue: str
    """The queue that sets it. Its limit and use cover that queue's whole subtree."""

    @property
    def brief(self) -> str:
        """As `H100=3/4`, `per-user:gpus=2/4` or `max-run-time=30m`."""
        name = self.of if self.setting == "quota" else ":".join(filter(None, self[:2]))
        return f"{name}={'/'.join(filter(None, (self.used, self.limit)))}"


def rows_in_force(queues: Mapping[str, Queue], name: str) -> list[Row]:
    """The queue's own settings, then those that it has from each ancestor."""
    rows: list[Row] = []
    for queue in queue_path(queues, name):
        decided = {row.setting for row in rows if row.setting in _NEAREST_DECIDES}
        rows += (row for row in own_rows(queues, queue) if row.setting not in decided)
    return rows


def own_rows(queues: Mapping[str, Queue], queue: Queue) -> Iterator[Row]:
    own, use, name = queue.policy, queue.status.use or Use(), queue.key
    for model, limit in own.gpu_quota.items():
        yield Row("quota", model, number(float(limit)), number(use.gpus.get(model, 0)), name)
    for key, limit in own.per_user.items():
        most = use.most_by_one_user.get(key, 0)
        yield Row("per-user", key, figure(key, float(limit)), figure(key, most), name)
    if (count := queue.metadata.annotations.get(MAX_RUNNING_JOBS)) is not None:
        below = (each for each in queues.values() if _is_under(queues, each, name))
        running = sum(each.status.running + each.status.unknown for each in below)
        yield Row("max-running-jobs", "", count, str(running), name)
    values = {
        "max-run-time": None if own.max_run_time is None else short_length(own.max_run_time),
        "min-run-time": None if own.min_run_time is None else short_length(own.min_run_time),
        "preemptible": None if own.preemptible is None else str(own.preemptible).lower(),
        "max-priority": own.max_priority or None,
        "provisioning-class": own.provisioning_class or None,
        "provisioning-parameters": ",".join(map("=".join, own.provisioning_parameters)) or None,
        "allow-user": None if own.users is None else write_names(sorted(own.users)),
        "allow-group": None if own.groups is None else write_names(sorted(own.groups)),
        "allow-namespace": queue.metadata.annotations.get(ALLOWED_NAMESPACES),
    }
    for setting, text in values.items():
        if text is not None:
            yield Row(setting, "", text or "<none>", "", name)


def _is_under(queues: Mapping[str, Queue], queue: Queue, name: str) -> bool:
    return any(each.key == name for each in queue_path(queues, queue.key))


def figure(key: str, value: float) -> str:
    """An amount under one of `policy.PER_USER_KEYS`."""
    if key != "memory":
        return number(value)
    decimal = value % 10**9 == 0 and value % 2**20
    return f"{value // 10**9:.0f}G" if decimal else format_amount(key, round(value))


def number(value: float) -> str:
    return f"{value:.3f}".rstrip("0").rstrip(".")
