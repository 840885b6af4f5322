"""`pyroclast preflight`."""

from collections import Counter
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from cli.common import Cluster, say, with_cluster
from cli.output import dump

if TYPE_CHECKING:
    from preflight.findings import Finding

DIFFERENT = 1
_MOST_NAMED = 5

app = typer.Typer()


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"


@app.command()
@with_cluster
def preflight(
    cluster: Cluster,
    output: Annotated[
        Format | None,
        typer.Option("--output", "-o", help="Print every finding, with all its objects, as data."),
    ] = None,
) -> None:
    """List what would change if Pyroclast took over from Volcano. Exits with 1 if anything would.

    It only reads.
    """
    from preflight import survey
    from preflight.findings import Severity
    from preflight.review import review

    findings = review(survey.take(cluster.client))
    counts = Counter(each.severity for each in findings)
    same = not (counts[Severity.BLOCKER] or counts[Severity.CHANGE])
    if output:
        dump(msgspec.json.decode(msgspec.json.encode({"same": same, "findings": findings})), output)
    else:
        for finding in findings:
            _show(finding)
        tally = f"Blockers: {counts[Severity.BLOCKER]}. Changes: {counts[Severity.CHANGE]}."
        say("Nothing in this cluster would behave differently." if same else tally)
    raise typer.Exit(0 if same else DIFFERENT)


def _show(finding: "Finding") -> None:
    say(f"{finding.severity.upper():9}{finding.message}")
    named, more = finding.objects[:_MOST_NAMED], len(finding.objects) - _MOST_NAMED
    for line in (*named, *([f"and {more} more"] if more > 0 else ())):
        say(f"{'':11}{line}")
    say()
