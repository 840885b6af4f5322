"""Jobs as a table, once or as they change."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cli.common import say, warn
from cli.output import Format, Table, age, dump
from pyroclast.api.job import FINISHED_PHASES, JobPhase
from pyroclast.client import JobInfo
from pyroclast.client.asked_gpus import asked_gpus

_CELLS: dict[str, Callable[[JobInfo], object]] = {
    "Namespace": lambda job: job.namespace,
    "Name": lambda job: job.name,
    "Creation": lambda job: job.created.astimezone().date(),
    "Phase": lambda job: job.phase,
    "JobType": lambda job: job.labels.get("volcano.sh/job-type") or "Batch",
    "Replicas": lambda job: job.model.spec.total_replicas,
    "Min": lambda job: job.model.spec.min_available,
    "Pending": lambda job: job.model.status.pending,
    "Running": lambda job: job.model.status.running,
    "Succeeded": lambda job: job.model.status.succeeded,
    "Failed": lambda job: job.model.status.failed,
    "Unknown": lambda job: job.model.status.unknown,
    "RetryCount": lambda job: job.model.status.retry_count,
    "Queue": lambda job: job.queue,
    "Priority": lambda job: job.model.spec.priority_class_name,
    "Scheduler": lambda job: job.model.spec.scheduler_name,
    "Age": lambda job: age(job.model.metadata.creation_timestamp),
    "Reason": lambda job: job.reason,
    "Submitter": lambda job: job.submitter,
    "GPUs": lambda job: asked_gpus(job.model),
    "Place": lambda job: job.place or "",
    "Exit": lambda job: _exit_code(job),
    "Progress": lambda job: _progress(job),
}
_VOLCANOS = (
    *("Name", "Creation", "Phase", "JobType", "Replicas", "Min"),
    *("Pending", "Running", "Succeeded", "Failed", "Unknown", "RetryCount"),
)
_WIDE = ("Queue", "Priority", "Scheduler", "Age", "Reason", "Submitter")
_SHORT = ("Name", "Phase", "Queue", "Submitter", "GPUs", "Age", "Place", "Reason", "Exit")


def _exit_code(job: JobInfo) -> int | str:
    """While a Job goes on, the code of an earlier attempt would mislead."""
    if job.progress or job.phase not in FINISHED_PHASES:
        return ""
    if job.phase == JobPhase.COMPLETED:
        return 0
    return "" if (code := job.exit_code) is None else code


def _progress(job: JobInfo) -> str:
    """It has no space, so that `awk` finds it in one column."""
    if (trials := job.progress) is None:
        return ""
    return f"{trials.succeeded}/{trials.total}" + f",{trials.failed}-failed" * bool(trials.failed)


class View(NamedTuple):
    output: Format | None = None
    short: bool = False
    all_namespaces: bool = False
    volcanos: bool = True
    """Whether to show only the columns that `vcctl` has."""

    @property
    def is_table(self) -> bool:
        return self.output not in (Format.JSON, Format.YAML)

    def titles(self, with_arrays: bool = False) -> list[str]:
        titles = ["Namespace"] * self.all_namespaces + list(_SHORT if self.short else _VOLCANOS)
        if self.output is Format.WIDE:
            titles += _WIDE if self.volcanos else (*_WIDE, "GPUs", "Place", "Exit")
        return titles + ["Progress"] * (with_arrays and (self.short or not self.volcanos))

    @property
    def has_places(self) -> bool:
        return self.is_table and "Place" in self.titles()


def show_jobs(jobs: Sequence[JobInfo], view: View) -> None:
    if view.output and not view.is_table:
        dump([job.manifest for job in jobs], view.output)
    elif shown := [job for job in jobs if _is_readable(job)]:
        titles = view.titles(any(job.progress for job in shown))
        Table(titles).print([_CELLS[title](job) for title in titles] for job in shown)
    else:
        say("No resources found")


def show_changes(batches: Iterable[list[tuple[JobInfo, bool]]], view: View) -> None:
    """As kubectl's `--watch`: a row, or a whole object, each time that a Job changes."""
    titles = view.titles(with_arrays=True)
    table, printed = Table(titles), dict[str, object]()
    for batch in batches:
        rows = []
        for job, gone in batch:
            if view.output and not view.is_table:
                print("---\n" * (view.output is Format.YAML), end="")
                dump(job.manifest, view.output)
            elif _is_readable(job):
                cells = {title: _CELLS[title](job) for title in titles}
                cells |= {"Phase": "Deleted"} if gone else {}
                if printed.pop(job.uid, None) != (news := cells | {"Age": ""}):
                    rows.append(list(cells.values()))
                printed |= {} if gone else {job.uid: news}
        if view.is_table:
            table.print(rows)
        sys.stdout.flush()


def _is_readable(job: JobInfo) -> bool:
    if job.unreadable:
        warn(f"cannot read {job.name}: {job.unreadable}")
    return not job.unreadable
