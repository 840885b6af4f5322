"""Where settings come from: the configuration file and the device ConfigMap, both followed live."""

import asyncio
import contextlib
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

from pyroclast.api.core import CONFIG_MAPS, Data
from pyroclast.api.meta import ObjectMeta, object_key
from pyroclast.kube.errors import ConfigError, KubeError
from pyroclast.kube.informer import Informer
from pyroclast.process.runtime import Runtime
from scheduler.config.arguments import ConfigurationError
from scheduler.config.assembly import assemble
from scheduler.config.parsing import default_text
from scheduler.devices.settings import (
    CONFIG_KEY,
    DeviceConfig,
    DeviceConfigError,
    Sharing,
    read_device_config,
)
from scheduler.shell import metrics
from scheduler.shell.store import Store

log = logging.getLogger(__name__)

_POLL = 0.5
_CONFIG_MAP = "volcano-scheduler-configmap"
_LAST_GOOD = "configuration"


class Sources:
    """`text` and `devices` are always the last good ones."""

    def __init__(
        self, runtime: Runtime, store: Store, path: Path | None, changed: Callable[[], None]
    ) -> None:
        self.text = ""
        self.devices = DeviceConfig()
        self._runtime = runtime
        self._store = store
        self._path = path
        self._changed = changed
        self._seen: str | None = None
        self._sharing = Sharing()
        self._device_watch: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """A replica that starts on a bad file goes on with the last good one, if there was one."""
        await self._check_file()
        if not self.text:
            await self._adopt(str(self._store.records.get(_LAST_GOOD, {}).get("text", "")))
        if not self.text:
            raise ConfigError(f"{self._path} is refused, and no earlier configuration is stored")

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
        metrics.CONFIGURATION.labels(hashlib.sha256(self.text.encode()).hexdigest()).set(1)

    async def _check_file(self) -> None:
        try:
            text = self._path.read_bytes().decode() if self._path else default_text()
        except (OSError, UnicodeError) as error:
            text = f"\0{error}"
        if text != self._seen:
            self._seen = text
            cause = text[1:] if text.startswith("\0") else await self._adopt(text)
            metrics.REFUSED.set(bool(cause))
            if cause:
                await self._warn(
                    "ConfigurationRefused", f"The last good one stays in force: {cause}"
                )

    async def _adopt(self, text: str) -> str:
        """Returns why not."""
        try:
            assembled = assemble(text)
        except ConfigurationError as error:
            return str(error)
        metrics.SKIPPED.clear()
        for name in assembled.skipped:
            metrics.SKIPPED.labels(name).set(1)
        for warning in assembled.warnings:
            await self._warn("ConfigurationSkipped", warning)
        await self._watch_devices(assembled.engine.profile.sharing)
        self.text = text
        if self._path:
            self._store.put({_LAST_GOOD: {"text": text}})
        self._changed()
        return ""

    async def _warn(self, reason: str, message: str) -> None:
        log.warning("configuration", extra={"reason": reason, "cause": message})
        namespace = self._runtime.options.lease_namespace
        about: Data | None = None
        with contextlib.suppress(KubeError):
            about = await self._runtime.client.get(CONFIG_MAPS, namespace, _CONFIG_MAP)
        about = about or Data(ObjectMeta(name=_CONFIG_MAP, namespace=namespace))
        self._runtime.events.warning(CONFIG_MAPS, about, reason, message)

    async def _watch_devices(self, sharing: Sharing) -> None:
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

    def _read_devices(self, informer: Informer[Data]) -> None:
        keys = (object_key(ns, self._sharing.config_name) for ns in self._sharing.config_namespaces)
        found = next(filter(None, map(informer.get, keys)), None)
        try:
            devices = read_device_config(found.data.get(CONFIG_KEY, "") if found else "")
        except DeviceConfigError as error:
            message = f"The last good one stays in force: {error}"
            self._runtime.events.warning(
                CONFIG_MAPS, found or Data(), "ConfigurationRefused", message
            )
            return
        if devices != self.devices:
            self.devices = devices
            self._changed()
