"""`pyroclast defrag`: which pods to move so that a waiting Job fits, and having them moved.

Only the scheduler can reserve the pods' new places. So `--apply` leaves a request in its state
ConfigMap, and reads the answer and the progress from there.
"""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Literal, TypeVar

import msgspec
import typer

from cli import output
from cli.common import FAILURE, CliError, Cluster, Namespace, name_option, say, with_cluster
from cli.simulate import SchedulerNames, SystemNamespace, take_snapshot
from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS, Data
from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import PodGroup, Verdict
from pyroclast.api.scheduler_state import (
    DEFRAG_PREFIX,
    PAST_MOVES,
    DefragRequest,
    config_map_name,
    decode_records,
    defrag_requests,
)
from pyroclast.client.finder import Finder, kind_and_name
from pyroclast.kube.errors import ApiError

app = typer.Typer()

_Found = TypeVar("_Found")
_POLL = 0.3
_CLOCK_SLACK = 60.0


class _Move(msgspec.Struct):
    pod: str
    source: str
    target: str
    outcome: str = ""


class _Report(msgspec.Struct, rename="camel"):
    pod_group: str
    answer: str
    moves: list[_Move]
    applied: bool = False
    started: bool = False


class _Scheduler:
    """The live scheduler, reached through its state ConfigMap."""

    def __init__(self, cluster: Cluster, namespace: str, name: str, timeout: float) -> None:
        self._client = cluster.client
        self._namespace, self._name = namespace, config_map_name(name)
        self._timeout = timeout

    def ask(self, request: DefragRequest) -> DefragRequest:
        key = DEFRAG_PREFIX + uuid.uuid4().hex[:12]
        request.until = time.time() + self._timeout + _CLOCK_SLACK

        def answered(state: Data) -> DefragRequest | None:
            found = defrag_requests(decode_records(state)).get(key)
            return found if found and found.answer else None

        with self._requested(key, request):
            found = self._poll(lambda: answered(self.state()))
        if found is None:
            late = "the scheduler did not answer in time, so the request is withdrawn"
            begun = "moves that it had just begun go on, and show as the event Moved"
            raise CliError(f"{late}; {begun}; check that it is running, or raise --timeout")
        return found

    def follow(self, group: PodGroup, answer: DefragRequest, report: _Report) -> None:
        """Fill the report in, until every move has ended and the group has started."""

        def done() -> bool:
            past = PAST_MOVES.read(decode_records(self.state()))
            for planned, move in zip(answer.moves, report.moves, strict=True):
                move.outcome = past[planned.uid].outcome if planned.uid in past else ""
            if not all(move.outcome for move in report.moves):
                return False
            pods = self._client.list(PODS, group.metadata.namespace)
            report.started = any(p.metadata.uid == answer.pod and p.spec.node_name for p in pods)
            return report.started

        self._poll(done)

    @contextmanager
    def _requested(self, key: str, request: DefragRequest) -> Iterator[None]:
        """Requests that other runs have left behind are removed with this one."""
        try:
            state = self.state()
            self._write(state, {key: msgspec.json.encode(request).decode()})
        except ApiError as error:
            needs = f"--apply must get and patch ConfigMap {self._namespace}/{self._name}"
            raise CliError(f"nothing was moved; {needs}: {error}") from None
        others = defrag_requests(decode_records(state))
        expired = [name for name, each in others.items() if each.until < time.time()]
        try:
            yield
        finally:
            self._write(state, dict.fromkeys([key, *expired]))

    def _write(self, state: Data, data: dict[str, str | None]) -> None:
        self._client.patch(CONFIG_MAPS, state, {"data": data})

    def state(self) -> Data:
        if state := self._client.get(CONFIG_MAPS, self._namespace, self._name):
            return state
        missing = f"there is no ConfigMap {self._name} in {self._namespace}"
        advice = "check --system-namespace and --scheduler-name, and that the scheduler is running"
        raise CliError(f"{missing}; {advice}")

    def _poll(self, read: Callable[[], _Found]) -> _Found:
        deadline = time.monotonic() + self._timeout
        while not (found := read()) and time.monotonic() < deadline:
            time.sleep(_POLL)
        return found


@app.command()
@with_cluster
def defrag(
    cluster: Cluster,
    name: Annotated[
        str,
        name_option(
            JOBS,
            "--for",
            help="The waiting Job, PodGroup, pod or owner. Write KIND/NAME if it is ambiguous.",
        ),
    ],
    namespace: Namespace = None,
    apply: Annotated[bool, typer.Option("--apply", help="Have the pods moved.")] = False,
    timeout: Annotated[str, typer.Option(help="How long --apply waits for the result.")] = "2m",
    system_namespace: SystemNamespace = names.SYSTEM_NAMESPACE,
    scheduler_name: SchedulerNames = None,
    form: Annotated[
        Literal["json", "yaml"] | None,
        typer.Option("--output", "-o", help="Print the answer as data."),
    ] = None,
) -> None:
    """Show which pods to move so that a waiting Job fits. Only --apply changes anything."""
    seconds, served = _seconds(timeout), scheduler_name or [names.SCHEDULER_NAME]
    group = _find(cluster, cluster.namespace(namespace), name)
    request = DefragRequest(group.key, group.metadata.uid)
    scheduler = _Scheduler(cluster, system_namespace, served[0], seconds)
    if apply:
        answer = scheduler.ask(request)
    else:
        scheduler.state()  # without it, a plan would ignore the configuration and the budget
        answer = _plan(cluster, system_namespace, served, request)
    moves = [_Move(each.pod, each.source, each.target) for each in answer.moves]
    report = _Report(group.key, answer.answer, moves, applied=apply and bool(moves))
    if not form:
        _print_plan(name, report)
    if report.applied:
        scheduler.follow(group, answer, report)
    if form:
        output.dump(msgspec.to_builtins(report), form)
    elif report.applied:
        _print_outcome(name, report)
    if not (report.started if report.applied else moves or answer.needless):
        raise typer.Exit(FAILURE)


def _seconds(timeout: str) -> float:
    try:
        if (seconds := parse_duration(timeout)) > 0:
            return seconds
    except DurationError as error:
        raise CliError(f"--timeout: {error}") from None
    raise CliError("--timeout: must be longer than zero")


def _find(cluster: Cluster, namespace: str, text: str) -> PodGroup:
    """Of an owner's several groups, the one that waits."""
    finder, (kind, name) = Finder(cluster, namespace), kind_and_name(text)
    subjects = finder.subjects(kind, name) if name else []
    if groups := [subject.group for subject in subjects if subject.group]:
        return max(
            groups, key=lambda g: (bool(g.verdict(Verdict.UNSCHEDULABLE)), g.metadata.created)
        )
    raise finder.refusal or CliError(f"nothing named {text!r} in {namespace} has a PodGroup")


def _plan(
    cluster: Cluster, system_namespace: str, served: list[str], request: DefragRequest
) -> DefragRequest:
    from simulator.defrag import answer
    from simulator.errors import InputError

    try:
        return answer(take_snapshot(cluster, system_namespace, served), request)
    except InputError as error:
        raise CliError(str(error)) from None


def _print_plan(name: str, report: _Report) -> None:
    first, *details = report.answer.splitlines()
    say(f"{name}: {first}")
    for line in details:
        say(f"  {line}")
    if report.moves:
        rows = [(move.pod, move.source, move.target) for move in report.moves]
        output.print_table(("POD", "FROM", "TO"), rows, "  ")
    if report.applied:
        print("The scheduler has reserved the new places, and is moving the pods.", flush=True)
    else:
        say("Nothing was changed." + " Add --apply to have them moved." * bool(report.moves))


def _print_outcome(name: str, report: _Report) -> None:
    for move in report.moves:
        say(f"Pod {move.pod} {move.outcome or 'has no replacement yet; the scheduler goes on'}.")
    waits = f"has not started yet; see `pyroclast why {name}`"
    say(f"{name} {'has started' if report.started else waits}.")
