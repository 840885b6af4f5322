"""Choosing Jobs by queue, scheduler, name and submitter."""

from dataclasses import dataclass
from typing import Annotated

import typer

from cli.common import CliError, Cluster
from pyroclast.api import names
from pyroclast.api.meta import Json, ObjectMeta, parse
from pyroclast.api.submitter import charged_to

Mine = Annotated[bool, typer.Option("--mine", help="Only the Jobs that you submitted.")]
SubmittedBy = Annotated[str, typer.Option("--submitter", help="Only this user's Jobs.")]


@dataclass(frozen=True)
class JobFilter:
    """An empty field matches every Job."""

    queue: str = ""
    scheduler: str = ""
    name_part: str = ""
    submitter: str = ""

    def matches(self, job: Json) -> bool:
        spec = job.get("spec", {})
        return (
            self.name_part in job["metadata"]["name"]
            and self.queue in ("", spec.get("queue") or names.DEFAULT_QUEUE)
            and self.scheduler in ("", spec.get("schedulerName"))
            and (not self.submitter or self.submitter == submitter_of(job))
        )


def submitter_of(job: Json) -> str:
    return charged_to(parse(job["metadata"], ObjectMeta))


def chosen_user(cluster: Cluster, mine: bool, named: str) -> str:
    """The user that `--mine` or `--submitter` names; empty for everybody."""
    from pyroclast.kube.identity import who_am_i

    if mine and named:
        raise CliError("give --mine or --submitter, not both")
    if mine and not (named := who_am_i(cluster.client)):
        raise CliError("--mine: this cluster does not tell who you are; use --submitter USER")
    return named
