"""`pyroclast why`: why something waits, and what has happened to a Job so far."""

import re
from typing import Annotated, Any, Literal

import msgspec
import typer

from cli import output
from cli.common import Cluster, Names, Namespace, say, with_cluster
from pyroclast.api.job import JOBS, Job
from pyroclast.api.meta import Json, rfc3339
from pyroclast.client.explaining import Explanation
from pyroclast.client.lookup import explain_named
from pyroclast.client.trials import history_data, history_lines

app = typer.Typer()

_TIMES = frozenset({"at", "start", "until", "evicts_at"})


@app.command()
@with_cluster
def why(
    cluster: Cluster,
    name: Annotated[
        str,
        typer.Argument(
            help="The name of a Job, CronJob, PodGroup, pod or owner such as a Deployment. Write"
            " KIND/NAME if it is ambiguous.",
            autocompletion=Names(JOBS).complete,
        ),
    ],
    namespace: Namespace = None,
    form: Annotated[
        Literal["json", "yaml"] | None,
        typer.Option("--output", "-o", help="Print the answer as data."),
    ] = None,
) -> None:
    """Say why something waits, what would help, and how a Job's attempts have ended."""
    namespace = cluster.namespace(namespace)
    findings, jobs = explain_named(cluster, namespace, name)
    explained = list(zip(findings.explanations, jobs, strict=True))
    if form:
        answers = [_data(cluster, *each) for each in explained]
        output.dump({"scheduler": findings.answer.silence_data(), "answers": answers}, form)
        return
    if findings.notice:
        say(findings.notice)
    for each in explained:
        _print(cluster, *each)


def _print(cluster: Cluster, found: Explanation, job: Job | None) -> None:
    say(f"{found.subject} {found.state}.")
    for line in (*found.lines(), *(history_lines(cluster, job, brief=True) if job else ())):
        say(f"  {line}")


def _data(cluster: Cluster, found: Explanation, job: Job | None) -> Json:
    data: Json = _with_api_names(msgspec.to_builtins(found))
    return data | (history_data(cluster, job) if job else {})


def _with_api_names(value: Any, name: str = "") -> Any:
    """Field names in camel case and times in RFC 3339, as in the Kubernetes API."""
    if isinstance(value, dict):
        return {_camel(key): _with_api_names(part, key) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_with_api_names(part) for part in value]
    return rfc3339(value) if name in _TIMES and value else value


def _camel(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)
