"""Follows the requests that `pyroclast defrag --apply` puts in the scheduler's state ConfigMap."""

import time
from collections.abc import Callable

from pyroclast.api.core import CONFIG_MAPS, Data
from pyroclast.api.scheduler_state import (
    DEFRAG_PREFIX,
    DefragRequest,
    config_map_name,
    decode_records,
    defrag_requests,
)
from pyroclast.kube.informer import Informer
from pyroclast.process.runtime import Runtime
from scheduler.runtime.store import Store


class DefragRequests:
    def __init__(self, runtime: Runtime, store: Store, changed: Callable[[], None]) -> None:
        name = config_map_name(runtime.options.scheduler_names[0])
        self._informer = Informer(
            runtime.client,
            CONFIG_MAPS,
            runtime.options.lease_namespace,
            fieldSelector=f"metadata.name={name}",
        )
        self._store = store
        self._changed = changed
        self._seen: dict[str, DefragRequest] = {}

    async def follow(self) -> None:
        self._informer.subscribe(self._read)
        await self._informer.run()

    def unanswered(self) -> dict[str, DefragRequest]:
        return {
            key: request
            for key, request in self._seen.items()
            if not (request.answer or self._store.records.get(key, {}).get("answer"))
            and time.time() < request.until
        }

    def _read(self, _: Data | None, new: Data | None) -> None:
        data = {k: v for k, v in new.data.items() if k.startswith(DEFRAG_PREFIX)} if new else {}
        seen = defrag_requests(decode_records(Data(data=data)))
        for withdrawn in self._seen.keys() - seen.keys():
            self._store.forget(withdrawn)
        self._seen = seen
        if self.unanswered():
            self._changed()
