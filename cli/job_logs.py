"""`job logs`: the output of a Job's containers, together, each line marked with its source."""

import queue
import re
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import typer

from cli import objects
from cli.common import FAILURE, CliError, Cluster, Namespace, one_name, warn, with_cluster
from cli.job import JobArgument, JobName
from pyroclast.api import names
from pyroclast.api.job import FINISHED_PHASES, JOBS, Job, JobPhase, Task
from pyroclast.api.meta import parse
from pyroclast.api.pod import PODS, Pod, PodTemplate
from pyroclast.kube import calls
from pyroclast.kube.errors import KubeError, NotFoundError

app = typer.Typer()

_POLL_INTERVAL = 1.0
# Every control character but tabs, line ends, and the escapes that only set colours.
_CONTROL_CHARACTERS = re.compile(
    rb"\x1b(?!\[[0-9;]*m)|[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f]|\xc2[\x80-\x9f]"
)


@dataclass(frozen=True)
class Source:
    """One run of one container."""

    pod: str
    container: str
    uid: str
    restarts: int
    label: str


@dataclass(frozen=True)
class Choice:
    tasks: tuple[str, ...] = ()
    index: int | None = None
    container: str = ""

    def containers(self, job: Job) -> dict[str, list[str]]:
        """The chosen containers of each chosen task. A choice that can match nothing is refused."""
        known = {task.name: task for task in job.spec.tasks}
        if unknown := [name for name in self.tasks if name not in known]:
            raise CliError(f"--task: no task {unknown[0]!r}; the Job has {', '.join(known)}")
        tasks = [known[name] for name in self.tasks or known]
        if self.index is not None and all(self.index >= task.replicas for task in tasks):
            raise CliError(f"--index: no task has a pod with the index {self.index}")
        # A named container is not checked against the template: plugins and webhooks add some.
        return {
            task.name: [self.container] if self.container else _container_names(task)
            for task in tasks
        }

    def sources(self, job: Job, pods: list[Pod]) -> Iterator[Source]:
        """The chosen containers that have started, by task and then by index."""
        chosen = self.containers(job)
        own = [p for p in pods if (o := p.metadata.controller) and o.uid == job.metadata.uid]
        own.sort(key=lambda pod: (len(pod.metadata.name), pod.metadata.name))
        for task, containers in chosen.items():
            for pod in own:
                labels = pod.metadata.labels
                wanted = self.index is None or labels.get(names.TASK_INDEX) == str(self.index)
                if wanted and labels.get(names.TASK_SPEC) == task:
                    yield from _started(pod, containers)

    def is_single(self, job: Job) -> bool:
        """Whether only one container can match, so that its lines need no prefix."""
        replicas = {task.name: task.replicas for task in job.spec.tasks}
        if self.index is not None:
            replicas = {task: int(self.index < count) for task, count in replicas.items()}
        return sum(len(each) * replicas[task] for task, each in self.containers(job).items()) <= 1


def _container_names(task: Task) -> list[str]:
    return [container.name for container in parse(task.template, PodTemplate).spec.containers]


def _started(pod: Pod, containers: list[str]) -> Iterator[Source]:
    name = pod.metadata.name
    for status in (*pod.status.init_container_statuses, *pod.status.container_statuses):
        waiting = status.state.waiting
        # Between crashes a container waits, and the kubelet serves the log of its last run.
        ran = not waiting or status.restart_count or waiting.reason == "CrashLoopBackOff"
        if status.name in containers and ran:
            label = f"{name}/{status.name}" if len(containers) > 1 else name
            yield Source(name, status.name, pod.metadata.uid, status.restart_count, label)


@dataclass
class _Reader:
    cluster: Cluster
    job: Job
    choice: Choice
    query: dict[str, str]
    marked: bool
    failed: bool = False

    def sources(self) -> list[Source]:
        metadata = self.job.metadata
        selector = f"{names.JOB_NAME}={metadata.name}"
        pods = self.cluster.client.list(PODS, metadata.namespace, labelSelector=selector)
        return list(self.choice.sources(self.job, pods))

    def lines(self, source: Source) -> Iterator[bytes]:
        """A log that cannot be read is reported, and the other logs go on."""
        import urllib3

        where = calls.path(PODS, self.job.metadata.namespace, source.pod, "log")
        call = calls.Call("GET", where, query=self.query | {"container": source.container})
        mark = f"[{source.label}] ".encode() if self.marked else b""
        try:
            for line in self.cluster.client.respond(call, stream=True):
                yield mark + line.removesuffix(b"\n") + b"\n" if mark else line
        except (KubeError, urllib3.exceptions.HTTPError) as error:
            cause = str(error)
            if isinstance(error, NotFoundError) and cause.startswith('pods "'):
                return  # A pod that was deleted a moment ago has no log, which is not an error.
            if cause.startswith("no preferred addresses"):
                cause = "its node has no address; a simulated node keeps no logs"
            warn(f"cannot read the log of {source.label}: {cause}", "Error")
            self.failed = True

    def once(self) -> Iterator[bytes]:
        if not (sources := self.sources()):
            raise CliError(
                f"job {self.job.metadata.name} is {self.job.phase}, and no matching container"
                " has started or is left"
            )
        for source in sources:
            yield from self.lines(source)

    def follow(self) -> Iterator[bytes]:
        """Lines as they come, also from pods that start later, until the Job ends."""
        # Bounded, so that a slow reader holds the streams back. None ends one stream.
        lines: queue.Queue[bytes | None] = queue.Queue(1000)
        seen: set[Source] = set()
        streams, ended, next_look = 0, False, 0.0
        while streams or not ended:
            if not ended and time.monotonic() >= next_look:
                ended = self._has_ended()
                for source in [each for each in self.sources() if each not in seen]:
                    seen.add(source)
                    streams += 1
                    threading.Thread(target=self._pump, args=(source, lines), daemon=True).start()
                next_look = time.monotonic() + _POLL_INTERVAL
                continue
            try:
                line = lines.get(timeout=_POLL_INTERVAL / 4)
            except queue.Empty:
                continue
            if line is None:
                streams -= 1
            else:
                yield line
        if not seen:
            raise CliError(f"job {self.job.metadata.name} ended with no matching container left")

    def _pump(self, source: Source, lines: "queue.Queue[bytes | None]") -> None:
        try:
            for line in self.lines(source):
                lines.put(line)
        finally:
            lines.put(None)

    def _has_ended(self) -> bool:
        metadata = self.job.metadata
        job = self.cluster.client.get(JOBS, metadata.namespace, metadata.name)
        if job is None or job.metadata.uid != metadata.uid:
            return True
        return job.phase in FINISHED_PHASES or job.phase == JobPhase.ABORTED


def for_terminal(line: bytes) -> bytes:
    return _CONTROL_CHARACTERS.sub(lambda found: b"\\x%02x" % found[0][-1], line)


@app.command()
@with_cluster
def logs(
    cluster: Cluster,
    job: JobArgument = "",
    name: JobName = "",
    namespace: Namespace = None,
    task: Annotated[
        list[str] | None, typer.Option("--task", "-t", help="Only this task; repeatable.")
    ] = None,
    index: Annotated[
        int | None, typer.Option("--index", "-i", min=0, help="Only each task's pod of this index.")
    ] = None,
    container: Annotated[
        str, typer.Option("--container", "-c", help="Only this container or init container.")
    ] = "",
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until the Job ends.")
    ] = False,
    tail: Annotated[int, typer.Option(help="Start this many lines from each log's end.")] = -1,
    timestamps: Annotated[
        bool, typer.Option("--timestamps", help="Show each line's time.")
    ] = False,
    prefix: Annotated[
        bool | None,
        typer.Option(help="Mark lines with their pod. Default: if several can match."),
    ] = None,
) -> None:
    """Print the logs of a Job's pods."""
    name = one_name(JOBS, job, name)
    current = parse(objects.fetch(cluster, JOBS, cluster.namespace(namespace), name), Job)
    choice = Choice(tuple(task or ()), index, container)
    single = choice.is_single(current)
    query = {
        "follow": "true" if follow else "",
        "tailLines": str(tail) if tail >= 0 else "",
        "timestamps": "true" if timestamps else "",
    }
    reader = _Reader(cluster, current, choice, query, not single if prefix is None else prefix)
    on_terminal = sys.stdout.isatty()
    for line in reader.follow() if follow else reader.once():
        sys.stdout.buffer.write(for_terminal(line) if on_terminal else line)
        if follow:
            sys.stdout.buffer.flush()
    if reader.failed:
        raise typer.Exit(FAILURE)
