"""The output of a Job's containers, together, each line marked with its source."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import urllib3

from pyroclast.api.pod import PODS, Pod
from pyroclast.client.cluster import Cluster
from pyroclast.client.errors import LogError
from pyroclast.client.info import JobInfo
from pyroclast.client.log_sources import Choice, Source
from pyroclast.kube import calls
from pyroclast.kube.errors import KubeError, NotFoundError


@dataclass
class LogReader:
    """Gives lines as the containers wrote them, in bytes."""

    cluster: Cluster
    job: JobInfo
    choice: Choice
    on_error: Callable[[str], None]
    """Told of each log that cannot be read. The other logs go on."""
    tail: int | None = None
    timestamps: bool = False
    prefix: bool | None = None
    """Whether to mark lines with their pod. By default, if several can match."""

    def pods(self) -> list[Pod]:
        selector = self.choice.selector
        return self.cluster.client.list(PODS, self.job.namespace, labelSelector=selector)

    def once(self) -> Generator[bytes]:
        if not (sources := self.choice.sources(self.pods())):
            raise LogError(
                f"job {self.job.name} is {self.job.phase}, and no matching container"
                " has started or is left"
            )
        for source in sources:
            yield from self._lines(source)

    def follow(self) -> Generator[bytes]:
        """Lines as they come, also from pods that start later, until the Job ends."""
        from pyroclast.client.following import Follower

        with contextlib.closing(Follower(self)) as follower:
            self.cluster.streams.add(follower)
            yield from follower.lines()

    def _lines(self, source: Source) -> Iterator[bytes]:
        mark = self.marker(source)
        try:
            response = self.cluster.client.respond(
                self.call(source), stream=True, silence=self.cluster.timeout
            )
            with contextlib.closing(response):
                yield from map(mark, response)
        except (KubeError, urllib3.exceptions.HTTPError) as error:
            if problem := unreadable(source, error):
                self.on_error(problem)

    def call(self, source: Source, **query: str) -> calls.Call:
        chosen = {
            "container": source.container,
            "tailLines": "" if self.tail is None else str(self.tail),
            "timestamps": "true" if self.timestamps else "",
        }
        where = calls.path(PODS, self.job.namespace, source.pod, "log")
        return calls.Call("GET", where, query=chosen | query)

    def marker(self, source: Source) -> Callable[[bytes], bytes]:
        if not (self.prefix or (self.prefix is None and not self.choice.is_single)):
            return bytes
        mark = f"[{source.label}] ".encode()
        return lambda line: mark + line.removesuffix(b"\n") + b"\n"


def unreadable(source: Source, error: Exception) -> str:
    """What to tell the user. A pod that was deleted a moment ago has no log, which is no error."""
    cause = str(error)
    if isinstance(error, NotFoundError) and cause.startswith('pods "'):
        return ""
    if cause.startswith("no preferred addresses"):
        cause = "its node has no address; a simulated node keeps no logs"
    return f"cannot read the log of {source.label}: {cause}"
