"""Follows the logs of any number of pods, on an event loop in one thread of its own."""

import asyncio
import atexit
import contextlib
import functools
import math
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from pyroclast.api.job import JOBS
from pyroclast.api.meta import object_key
from pyroclast.api.pod import PODS, Pod
from pyroclast.client import waiting
from pyroclast.client.errors import LogError
from pyroclast.client.info import JobInfo
from pyroclast.client.log_cursor import Cursor
from pyroclast.client.log_sources import Source
from pyroclast.client.logs import LogReader, unreadable
from pyroclast.client.trials import retried_pods, trial_has_ended
from pyroclast.kube import calls
from pyroclast.kube.client import Client
from pyroclast.kube.errors import ApiError, KubeError, NotFoundError, UnreachableError
from pyroclast.kube.informer import Informer

_TICK = 0.25
_BETWEEN_LOOKS = 1.0
_BEFORE_REOPENING = 2.0
"""Seconds. A pod's status shows the end of a container a little after its log ends."""
_ABANDONED_AFTER = 30
"""Seconds of silence from the log of a container that is gone, as when its node was lost."""
_CHUNKS_AHEAD = 64
_MANY, _MOST_FILES = 100, 10_240
_FINISHED_AT_ONCE = 16
"""How many logs of containers that have ended are read at a time."""
_EAGER_FOR = 5
"""Seconds after the last log has ended, in which the Job's end is looked for at every tick."""


@dataclass
class _Log:
    """One container's log, which goes on through its restarts."""

    cursor: Cursor
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    runs: set[int] = field(default_factory=set)


class Follower:
    """Only `lines` and `close` run in the caller's thread, and with them every callback."""

    def __init__(self, reader: LogReader) -> None:
        self._reader = reader
        # These are read before the array is, as `retried_pods` needs.
        pods = reader.pods() if reader.choice.of_array else []
        self._state = waiting.look(reader.cluster, reader.job)
        self._retried = retried_pods(self._state.job.model, pods) if pods else set()
        self._out: queue.SimpleQueue[list[bytes] | Callable[[], None] | None] = queue.SimpleQueue()
        self._room = asyncio.Semaphore(_CHUNKS_AHEAD)  # A slow reader holds the streams back.
        self._backlog = asyncio.Semaphore(_FINISHED_AT_ONCE)
        self._logs: dict[str, dict[str, _Log]] = {}
        """By the pod's UID, and then by container."""
        self._heard: dict[asyncio.Task[None], tuple[Source, float]] = {}
        self._found_any = False
        self._ended = False
        self._down = False
        self._closed = False
        self._told_of_a_broken_log = False
        self._loop = asyncio.new_event_loop()
        self._main = self._loop.create_task(self._follow())
        self._thread = threading.Thread(target=self._run, name="pyroclast-logs", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def lines(self) -> Iterator[bytes]:
        while (item := self._out.get()) is not None and not self._closed:
            if isinstance(item, list):
                self._call_soon(self._room.release)
                yield from item
            else:
                item()
        if not self._closed:
            self._main.result()

    def close(self) -> None:
        """Any thread may call it: the garbage collector does so in whichever it runs."""
        self._closed = True
        atexit.unregister(self.close)
        self._call_soon(self._main.cancel)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _call_soon(self, callback: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has ended, and needs nothing more.
            self._loop.call_soon_threadsafe(callback)

    def _run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(asyncio.wait([self._main]))
        finally:
            self._out.put(None)

    async def _follow(self) -> None:
        job, selector = self._reader.job, self._reader.choice.selector
        async with Client(self._reader.cluster.client.connection) as self._client:
            self._pods = Informer(self._client, PODS, job.namespace, labelSelector=selector)
            self._pods.list_after_failure = True  # So it serves a user who may not watch, too.
            self._pods.on_failure = lambda _error: None
            self._pods.subscribe(self._changed)
            # An informer retries for ever, so find out now whether this user may list pods.
            await self._client.send(calls.page(PODS, job.namespace, {"limit": "1"}, ""))
            watching = asyncio.create_task(self._pods.run())
            try:
                await self._pods.synced.wait()
                await self._until_the_end()
            finally:
                tasks = [watching, *self._heard]
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
        if not self._found_any:
            raise LogError(f"job {job.name} ended with no matching container left")

    async def _until_the_end(self) -> None:
        looked_at = streamed_at = -math.inf
        while True:
            now = time.monotonic()
            streamed_at = now if self._heard else streamed_at
            eager = 0 < now - streamed_at < _EAGER_FOR
            if not self._ended and (eager or now - looked_at > _BETWEEN_LOOKS):
                looked_at = now
                await self._look_at_job()
            for task, (source, heard) in list(self._heard.items()):
                if task.done():
                    del self._heard[task]
                    if not task.cancelled():
                        task.result()
                elif self._down or self._is_running(source):
                    self._heard[task] = source, max(heard, now)
                elif now - heard > _ABANDONED_AFTER:
                    task.cancel()
                    self._report(source, UnreachableError("its node does not answer"))
            if self._ended and not self._heard:
                return
            await asyncio.sleep(_TICK / 5 if self._ended else _TICK)

    async def _look_at_job(self) -> None:
        job, choice, state = self._reader.job, self._reader.choice, self._state
        try:
            try:
                stored = await self._client.send(calls.get(JOBS, job.namespace, job.name))
                state.see(JobInfo(stored))
            except NotFoundError:
                state.see(None)
            trial = choice.index if choice.of_array else None
            if state.outcome or (trial is not None and trial_has_ended(state.job.model, trial)):
                # The informer may be behind the Job.
                self._start(
                    await self._client.list(PODS, job.namespace, labelSelector=choice.selector)
                )
                self._ended = True
            self._down = False
        except (UnreachableError, ApiError) as error:
            if not self._down:
                if isinstance(error, ApiError) and error.code in (401, 403):
                    raise
                self._still_trying(str(error))
            self._down = True

    def _changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and not self._ended:
            self._start([new])
        elif old and not new:
            self._logs.pop(old.metadata.uid, None)

    def _start(self, pods: list[Pod]) -> None:
        current = [pod for pod in pods if pod.metadata.uid not in self._retried]
        for source in self._reader.choice.sources(current):
            logs = self._logs.setdefault(source.uid, {})
            log = logs.setdefault(source.container, _Log(Cursor(self._reader.timestamps)))
            if source.restarts not in log.runs:
                log.runs.add(source.restarts)
                self._found_any = True
                if len(self._heard) == _MANY:
                    _allow_more_connections()
                self._heard[asyncio.create_task(self._read(source, log))] = source, math.inf

    def _is_running(self, source: Source) -> bool:
        pod = self._pods.get(object_key(self._reader.job.namespace, source.pod))
        if pod is None or pod.metadata.uid != source.uid or pod.finished:
            return False
        return any(
            (each.name, each.restart_count) == (source.container, source.restarts)
            for each in (*pod.status.init_container_statuses, *pod.status.container_statuses)
            if each.state.running
        )

    async def _read(self, source: Source, log: _Log) -> None:
        """A stream can break, or end early, while its container runs. It is then opened again."""
        slot = contextlib.nullcontext() if self._is_running(source) else self._backlog
        async with log.turn, slot:
            reopened = False
            while True:
                try:
                    await self._stream(source, log.cursor)
                    if not log.cursor.can_resume or await self._ends_soon(source):
                        return
                except KubeError as error:
                    passing = isinstance(error, UnreachableError) or (
                        reopened and (self._down or self._is_running(source))
                    )
                    if not (passing and log.cursor.can_resume) or (reopened and self._ended):
                        self._report(source, error)
                        return
                    if reopened and not (self._down or self._told_of_a_broken_log):
                        self._told_of_a_broken_log = True
                        self._still_trying(unreadable(source, error))
                    await asyncio.sleep(_BEFORE_REOPENING)
                reopened = True

    async def _ends_soon(self, source: Source) -> bool:
        deadline = time.monotonic() + _BEFORE_REOPENING
        while self._is_running(source) and not self._ended:
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(_TICK)
        return True

    async def _stream(self, source: Source, cursor: Cursor) -> None:
        call = self._reader.call(source, follow="true", timestamps="true", **cursor.reopen())
        mark = self._reader.marker(source)
        await self._give(source, [])
        async with contextlib.aclosing(self._client.chunks(call, None)) as chunks:
            async for chunk in chunks:
                await self._give(source, list(map(mark, cursor.take(chunk))))
        await self._give(source, list(map(mark, cursor.finish())))

    async def _give(self, source: Source, lines: list[bytes]) -> None:
        """Waiting for a slow reader does not count as the log's silence."""
        task = asyncio.current_task()
        assert task
        if lines:
            self._heard[task] = source, math.inf
            await self._room.acquire()
            self._out.put(lines)
        self._heard[task] = source, time.monotonic()

    def _report(self, source: Source, error: KubeError) -> None:
        if problem := unreadable(source, error):
            self._out.put(functools.partial(self._reader.on_error, problem))

    def _still_trying(self, problem: str) -> None:
        self._out.put(functools.partial(self._reader.cluster.warn, f"{problem}; still trying"))


def _allow_more_connections() -> None:
    """Each running container takes one, and a process may have only 256 open files on macOS."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
        if 0 <= soft < most:
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
