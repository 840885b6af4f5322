"""Where settings come from: the configuration file and the device ConfigMap, both followed live."""

import asyncio
import contextlib
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from pyroclast.api.core import CONFIG_MAPS, Data
from pyroclast.api.documents import DocumentError, decode_text
from pyroclast.api.meta import ObjectMeta, object_key
from pyroclast.api.scheduler_state import CONFIGURATION, CONFIGURATION_TEXT, TIME_ZONE
from pyroclast.kube.errors import KubeError
from pyroclast.kube.informer import Informer
from pyroclast.process.runtime import Runtime
from scheduler.config.assembly import assemble
from scheduler.config.parsing import default_text
from scheduler.config.problems import Effect
from scheduler.config.review import review
from scheduler.devices.vgpu.settings import (
    CONFIG_KEY,
    DeviceConfig,
    DeviceConfigError,
    ResourceNames,
    Sharing,
    read_device_config,
)
from scheduler.runtime import metrics
from scheduler.runtime.hami_config import HamiConfig
from scheduler.runtime.store import Store
from scheduler.runtime.time_zone import local_time_zone

log = logging.getLogger(__name__)

_POLL = 0.5
_LONGEST_NAME = 200


class Sources:
    """`text` and `devices` hold the last valid settings. `text` leaves out the ignored parts."""

    def __init__(
        self,
        runtime: Runtime,
        store: Store,
        path: Path | None,
        changed: Callable[[], None],
        *,
        agent: bool,
    ) -> None:
        self._config_map = f"volcano-{'agent-' if agent else ''}scheduler-configmap"
        """Where its events go."""
        self.text = ""
        self.devices = DeviceConfig()
        self.time_zone = local_time_zone()
        self._runtime = runtime
        self._store = store
        self._path = path
        self._changed = changed
        self._last_read: str | None = None
        self._digest = ""
        self._public_text = ""
        """`text` without credentials. More people may read the state than the configuration."""
        self._sharing = Sharing()
        self._device_watch: asyncio.Task[None] | None = None
        self._hami = HamiConfig(runtime, self._hami_changed)

    async def start(self) -> None:
        await self._check_file()

    async def follow(self) -> None:
        try:
            while self._path:
                await asyncio.sleep(_POLL)
                await self._check_file()
            await asyncio.Event().wait()
        finally:
            if self._device_watch:
                self._device_watch.cancel()

    def in_force(self) -> None:
        metrics.CONFIGURATION.clear()
        metrics.CONFIGURATION.labels(self._digest).set(1)

    async def _check_file(self) -> None:
        try:
            text = decode_text(self._path.read_bytes()) if self._path else default_text()
        except (OSError, DocumentError) as error:
            text = f"\0{error}"
        if text == self._last_read:
            return
        self._last_read = text
        causes = [text[1:]] if text.startswith("\0") else await self._apply(text)
        metrics.REFUSED.set(bool(causes))
        if causes:
            instead = await self._fall_back()
            await self.warn("ConfigurationRefused", [f"{instead}: {each}" for each in causes])
        elif self._path:
            entries = {CONFIGURATION_TEXT: self._public_text, TIME_ZONE: self.time_zone.key or ""}
            self._store.put(CONFIGURATION.record(entries))

    async def _fall_back(self) -> str:
        """Use the last valid file or the default. Volcano, too, starts despite a refused file."""
        stored = CONFIGURATION.read(self._store.records).get(CONFIGURATION_TEXT, "")
        if self.text or not await self._apply(stored):
            return "The last good one stays in force"
        await self._apply(default_text())
        return "The default configuration is in force"

    async def _apply(self, text: str) -> list[str]:
        """Put a configuration in force. Returns the reasons for refusing it, if any."""
        reviewed = review(text)
        if refusals := reviewed.having(Effect.REFUSED):
            return [str(problem) for problem in refusals]
        try:
            sharing = assemble(reviewed.text).sharing
        except Exception as error:  # another package's plugin may raise anything
            return [f"its plugins cannot start: {error!r}"]
        metrics.ERRORS.set(len(reviewed.having(Effect.IGNORED, Effect.UNSUPPORTED)))
        metrics.SKIPPED.clear()
        for problem in reviewed.problems:
            metrics.SKIPPED.labels(problem.name[:_LONGEST_NAME]).set(1)
        await self.warn("ConfigurationSkipped", [each.warning for each in reviewed.problems])
        await self._watch_devices(sharing)
        self._public_text = reviewed.configuration.without_credentials().text()
        self.text, self._digest = reviewed.text, hashlib.sha256(text.encode()).hexdigest()
        self._changed()
        return []

    async def warn(self, reason: str, messages: list[str]) -> None:
        """In the log, and as events on the configuration's ConfigMap."""
        if not messages:
            return
        namespace = self._runtime.options.lease_namespace
        about: Data | None = None
        with contextlib.suppress(KubeError):
            about = await self._runtime.client.get(CONFIG_MAPS, namespace, self._config_map)
        about = about or Data(ObjectMeta(name=self._config_map, namespace=namespace))
        for message in messages:
            log.warning("configuration", extra={"reason": reason, "cause": message})
            self._runtime.events.warning(CONFIG_MAPS, about, reason, message)

    async def _watch_devices(self, sharing: Sharing) -> None:
        self._hami.look_in(sharing.hami_namespaces)
        old, self._sharing = self._sharing, sharing
        same = (old.config_name, old.config_namespaces) == (
            sharing.config_name,
            sharing.config_namespaces,
        )
        if self._device_watch:
            if same:
                return
            self._device_watch.cancel()
        selector = f"metadata.name={sharing.config_name}"
        informer = Informer(self._runtime.client, CONFIG_MAPS, fieldSelector=selector)
        self._device_watch = asyncio.create_task(informer.run())
        await informer.synced.wait()
        informer.subscribe(lambda *_: self._read_devices(informer))
        self._read_devices(informer)

    def _hami_changed(self, names: ResourceNames | None) -> None:
        self.devices = replace(self.devices, hami=names)
        self._changed()

    def _read_devices(self, informer: Informer[Data]) -> None:
        keys = (object_key(ns, self._sharing.config_name) for ns in self._sharing.config_namespaces)
        found = next(filter(None, map(informer.get, keys)), None)
        try:
            text = found.data.get(CONFIG_KEY, "") if found else ""
            devices = read_device_config(text, self.devices.hami)
            devices.exists = found is not None
        except DeviceConfigError as error:
            message = f"The last good one stays in force: {error}"
            self._runtime.events.warning(
                CONFIG_MAPS, found or Data(), "ConfigurationRefused", message
            )
            return
        if devices != self.devices:
            self.devices = devices
            self._changed()
