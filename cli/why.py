"""`pyroclast why`: why something waits, and what has happened to a Job so far."""

import re
from typing import Annotated, Any, Literal

import msgspec
import typer

from cli import output
from cli.common import CliError, Cluster, Names, Namespace, say, with_cluster
from pyroclast.api.job import JOBS, Job
from pyroclast.api.meta import Json, rfc3339
from pyroclast.api.questions import Answer
from pyroclast.client.attempts import attempt_data, attempt_lines
from pyroclast.client.explaining import Explanation
from pyroclast.client.finder import Finder, kind_and_name
from pyroclast.client.podless import explain_podless, explain_stopped_owner
from pyroclast.client.reasons import Findings, look_into

app = typer.Typer()

_TIMES = frozenset({"at", "start", "until", "evicts_at"})


@app.command()
@with_cluster
def why(
    cluster: Cluster,
    name: Annotated[
        str,
        typer.Argument(
            help="A Job, a PodGroup, a pod or a group's owner; or KIND/NAME.",
            autocompletion=Names(JOBS).complete,
        ),
    ],
    namespace: Namespace = None,
    form: Annotated[
        Literal["json", "yaml"] | None, typer.Option("--output", "-o", help="Print data instead.")
    ] = None,
) -> None:
    """Say why something waits, what would help, and how a Job's attempts have ended."""
    namespace = cluster.namespace(namespace)
    findings, jobs = _find(cluster, namespace, name)
    explained = list(zip(findings.explanations, jobs, strict=True))
    if form:
        answers = [_data(*each) for each in explained]
        output.dump({"scheduler": findings.answer.silence_data(), "answers": answers}, form)
        return
    if findings.notice:
        say(findings.notice)
    for each in explained:
        _print(*each)


def _find(cluster: Cluster, namespace: str, text: str) -> tuple[Findings, list[Job | None]]:
    """It also takes `NAMESPACE/NAME`, which is how its answers name their subjects."""
    kind, name = kind_and_name(text)
    finder = Finder(cluster, namespace)
    for wanted in ([kind, ""] if kind == namespace else [kind]) if name else ():
        if subjects := finder.subjects(wanted, name):
            if stopped := explain_stopped_owner(cluster, subjects[0]):
                return Findings(Answer(), [stopped]), [None]
            return look_into(cluster, finder, subjects), [subject.job for subject in subjects]
        if not finder.refusal and (podless := explain_podless(cluster, namespace, wanted, name)):
            return Findings(Answer(), [podless]), [None]
    missing = f"no Job, PodGroup, pod or owner of a PodGroup is named {text[:300]!r} in {namespace}"
    hint = " (write KIND/NAME, and give a namespace with -n)" if "/" in text else ""
    raise finder.refusal or CliError(missing + hint)


def _print(found: Explanation, job: Job | None) -> None:
    say(f"{found.subject} {found.state}.")
    for line in (*found.lines(), *(attempt_lines(job, brief=True) if job else ())):
        say(f"  {line}")


def _data(found: Explanation, job: Job | None) -> Json:
    data: Json = _with_api_names(msgspec.to_builtins(found))
    return data | (attempt_data(job) if job else {})


def _with_api_names(value: Any, name: str = "") -> Any:
    """Field names in camel case and times in RFC 3339, as in the Kubernetes API."""
    if isinstance(value, dict):
        return {_camel(key): _with_api_names(part, key) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_with_api_names(part) for part in value]
    return rfc3339(value) if name in _TIMES and value else value


def _camel(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)
