"""Notes on a Job's PodGroup whose pods are about to be evicted, and for whom.

The pods say so too, but they may be gone before the Job controller has seen them.
"""

import asyncio
import contextlib
import time

from pyroclast.api import evictions
from pyroclast.api.evictions import Evictor, Note
from pyroclast.api.job import JOBS
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.kube.errors import KubeError
from pyroclast.process.runtime import Runtime

_PATIENCE = 1.0
"""The most seconds by which a note may delay an eviction."""


class EvictionNotes:
    def __init__(self, runtime: Runtime) -> None:
        self._client = runtime.client
        self._groups = runtime.informer(POD_GROUPS)
        self._unwritten: dict[str, tuple[dict[Evictor, list[str]], asyncio.Task[None]]] = {}

    def add(self, pod: Pod, evictor: Evictor) -> asyncio.Task[None] | None:
        """Returns the write to wait for. The victims of one step share one write for each group."""
        key, owner = pod.group_key, pod.metadata.controller
        if not (key and owner and JOBS.is_target_of(owner)):
            return None
        if key not in self._unwritten:
            self._unwritten[key] = {}, asyncio.create_task(self._write(key))
        victims, write = self._unwritten[key]
        victims.setdefault(evictor, []).append(pod.metadata.name)
        return write

    async def _write(self, key: str) -> None:
        victims, _ = self._unwritten.pop(key)
        if group := self._groups.get(key):
            notes = [Note.of(int(time.time()), by, pods) for by, pods in victims.items()]
            body = {"metadata": {"annotations": evictions.with_notes(group, notes)}}
            with contextlib.suppress(KubeError, TimeoutError):
                async with asyncio.timeout(_PATIENCE):
                    await self._client.patch(POD_GROUPS, group, body)
