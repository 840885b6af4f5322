"""`pyroclast why`: why something waits, and what has happened to a Job so far."""

import re
import time
from typing import Annotated, Any, Literal

import msgspec
import typer

from cli import output
from cli.attempts import attempt_data, attempt_lines
from cli.common import CliError, Cluster, Names, Namespace, say, with_cluster
from cli.explaining import Explanation, explain, may_be_waiting
from cli.finder import Finder, Subject, kind_and_name
from pyroclast.api import names
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Json, rfc3339
from pyroclast.api.pod import Pod
from pyroclast.api.questions import MOST_GROUPS, Answer, GroupAnswer, Question, Silence

app = typer.Typer()

_STORED = "That is the stored reason, which may be out of date."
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
    kind, usable = kind_and_name(name)
    name, namespace = name.rpartition("/")[2], cluster.namespace(namespace)
    finder = Finder(cluster, namespace)
    subjects = finder.subjects(kind, usable) if usable else []
    if not subjects:
        missing = f"no Job, PodGroup, pod or owner of a PodGroup is named {name!r} in {namespace}"
        raise finder.refusal or CliError(missing)
    found = [(subject, finder.pods(subject)) for subject in subjects]
    answer = _ask(cluster, namespace, [each for each in found if may_be_waiting(*each)])
    explained = []
    for subject, pods in found:
        live = answer.groups.get(subject.group.metadata.name) if subject.group else None
        explained.append((subject, explain(subject, pods, live, time.time())))
    if form:
        answers = [_data(*each) for each in explained]
        output.dump({"scheduler": answer.silence_data(), "answers": answers}, form)
        return
    if answer.silence:
        say(answer.notice)
    for each in explained:
        _print(*each)


def _ask(cluster: Cluster, namespace: str, waiting: list[tuple[Subject, list[Pod]]]) -> Answer:
    from pyroclast.kube.asking import NotAllowedError, ask

    if not waiting:
        return Answer()
    first, pods = waiting[0]
    scheduler = first.job.spec.scheduler_name if first.job else ""
    scheduler = pods[0].spec.scheduler_name if pods else scheduler
    if first.pod and not (first.pod.group_key or scheduler == names.SCHEDULER_NAME):
        return Answer()  # another scheduler's pod
    groups = [(s.group.metadata.name, s.group.metadata.uid) for s, _ in waiting if s.group]
    answered: dict[str, GroupAnswer] = {}
    for at in range(0, len(groups) or 1, MOST_GROUPS):
        question = Question(namespace, dict(groups[at : at + MOST_GROUPS]))
        try:
            answer = ask(cluster.client, question, scheduler)
        except NotAllowedError as error:
            answer = Answer(silence=Silence.UNREACHABLE, detail=str(error))
        answered |= answer.groups
        if answer.silence:
            break
    return msgspec.structs.replace(answer, groups=answered)


def _print(subject: Subject, found: Explanation) -> None:
    say(f"{found.subject} {found.state}.")
    if found.explanation or found.reason:
        say("  " + ": ".join(filter(None, (found.reason, found.explanation))))
    if found.advice:
        say(f"  What would help: {found.advice}")
    if found.source == "stored":
        say(f"  {_STORED}")
    for line in attempt_lines(subject.job, brief=True) if subject.job else ():
        say(f"  {line}")


def _data(subject: Subject, found: Explanation) -> Json:
    data: Json = _with_api_names(msgspec.to_builtins(found))
    return data | (attempt_data(subject.job) if subject.job else {})


def _with_api_names(value: Any, name: str = "") -> Any:
    """Field names in camel case and times in RFC 3339, as in the Kubernetes API."""
    if isinstance(value, dict):
        return {_camel(key): _with_api_names(part, key) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_with_api_names(part) for part in value]
    return rfc3339(value) if name in _TIMES and value else value


def _camel(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)
