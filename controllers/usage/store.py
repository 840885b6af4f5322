"""Writes the usage record. Each write names the version that it replaces, so a late one fails."""

import asyncio
import contextlib
import secrets

from controllers.usage import packing
from pyroclast.kube.client import Client
from pyroclast.kube.errors import AlreadyExistsError, ConflictError, NotFoundError
from pyroclast.usage import record
from pyroclast.usage.record import RECORDS, Archive, Batch, Checkpoint, Stored


class OvertakenError(Exception):
    """Another process has written the checkpoint, so counting must go on from that one."""


class Store:
    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self._namespace = namespace
        self._writer = secrets.token_hex(8)
        self._last: Stored | None = None

    async def load(self) -> Checkpoint | None:
        self._last = stored = await self._client.get(RECORDS, self._namespace, record.CHECKPOINT)
        if stored is None:
            return None
        checkpoint = record.decode(stored, Checkpoint)
        if max(checkpoint.versions.values(), default=0) > int(stored.metadata.resource_version):
            checkpoint.versions = {}  # it was restored into another cluster
        return checkpoint

    async def save(self, checkpoint: Checkpoint) -> int:
        """Returns its size in bytes."""
        checkpoint.writer = self._writer
        encoded = await asyncio.to_thread(packing.packed_checkpoint, checkpoint)
        with contextlib.suppress(ConflictError, AlreadyExistsError, NotFoundError):
            self._last = await self._write(record.CHECKPOINT, self._last, encoded)
            return len(encoded)
        # The answer to an earlier write may have been lost.
        stored = await self._client.get(RECORDS, self._namespace, record.CHECKPOINT)
        if stored and not self._may_replace(stored):
            raise OvertakenError
        self._last = await self._write(record.CHECKPOINT, stored, encoded)
        return len(encoded)

    async def archive(self, batch: Batch, now: int) -> None:
        """Add a batch that a stored checkpoint holds to each archive that lacks it."""
        for (name, unit), more in packing.by_archive(batch, now).items():
            stored = await self._client.get(RECORDS, self._namespace, name)
            old = await asyncio.to_thread(record.decode, stored, Archive) if stored else Archive()
            if old.batch < batch.number:
                encoded = await asyncio.to_thread(
                    packing.packed_archive, old, unit, more, batch, now
                )
                await self._write(name, stored, encoded)

    def _may_replace(self, stored: Stored) -> bool:
        """Whether it is our own, or only its metadata has changed."""
        writer = record.decode(stored, Checkpoint).writer
        same = self._last is not None and self._last.binary_data == stored.binary_data
        return same or writer == self._writer

    async def _write(self, name: str, old: Stored | None, encoded: bytes) -> Stored:
        if old:
            return await self._client.patch(RECORDS, old, record.body(encoded), unchanged=True)
        metadata = {"namespace": self._namespace, "name": name, "labels": {record.LABEL: "true"}}
        return await self._client.create(RECORDS, {"metadata": metadata, **record.body(encoded)})
