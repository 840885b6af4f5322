"""Loads and writes the scheduler's state ConfigMap, in the namespace of its Lease."""

import asyncio
import math

from pyroclast.api.core import CONFIG_MAPS, Data
from pyroclast.api.meta import Object
from pyroclast.api.scheduler_state import Records, config_map_name, decode_records, encode_records
from pyroclast.kube.errors import ConflictError, KubeError, NotFoundError
from pyroclast.process.runtime import Runtime
from scheduler.runtime.writes import retry_write, write_at_latest_version


class Store:
    def __init__(self, runtime: Runtime) -> None:
        self.records: Records = {}
        self._client = runtime.client
        self._namespace = runtime.options.lease_namespace
        self._name = config_map_name(runtime.options.scheduler_names[0])
        self._stored: Data | None = None
        self._unwritten: set[str] = set()
        self._writing = asyncio.Lock()
        self._failure: KubeError | None = None

    async def load(self) -> None:
        await retry_write(self._read, within=math.inf)
        self.records |= decode_records(self._stored)

    def put(self, records: Records) -> None:
        self._unwritten |= {name for name, new in records.items() if self.records.get(name) != new}
        self.records |= records

    def forget(self, name: str) -> None:
        """Somebody else has removed this record, which is theirs."""
        if name not in self._unwritten:
            self.records.pop(name, None)

    def unflushed(self) -> bool:
        """Whether there are unwritten records and no flush is running to write them."""
        return bool(self._unwritten) and not self._writing.locked()

    async def flush(self) -> None:
        """Returns once everything put so far is stored. Raises `KubeError` if that fails."""
        failure = self._failure
        async with self._writing:
            if self._failure and self._failure is not failure:
                raise self._failure  # so that waiting callers do not each retry in turn
            try:
                while self._unwritten:
                    await retry_write(self._write)
            except KubeError as error:
                self._failure = error
                raise

    async def _read(self) -> None:
        self._stored = await self._client.get(CONFIG_MAPS, self._namespace, self._name)

    async def _write(self) -> None:
        written = {name: self.records[name] for name in self._unwritten}
        data = encode_records(written)

        async def patch(target: Object) -> None:
            body = {"data": data}
            self._stored = await self._client.patch(CONFIG_MAPS, target, body, unchanged=True)

        try:
            if self._stored is None:
                await self._read()
            if self._stored is None:
                metadata = {"namespace": self._namespace, "name": self._name}
                self._stored = await self._client.create(
                    CONFIG_MAPS, {"metadata": metadata, "data": data}
                )
            else:
                await write_at_latest_version(self._client, CONFIG_MAPS, self._stored, patch)
        except (NotFoundError, ConflictError) as error:
            self._stored, self._unwritten = None, set(self.records)
            raise KubeError(f"ConfigMap {self._name} was removed or replaced: {error}") from error
        self._unwritten -= {
            name for name, record in written.items() if self.records.get(name) is record
        }
