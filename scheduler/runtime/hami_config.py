"""Following the resource names in HAMi's device ConfigMap."""

from collections.abc import Callable

from pyroclast.api.core import CONFIG_MAPS
from pyroclast.process.runtime import Runtime
from scheduler.devices.vgpu.settings import (
    HAMI_SELECTOR,
    DeviceConfigError,
    ResourceNames,
    hami_config_map,
    read_hami_names,
)


class HamiConfig:
    """Calls `changed` with the names, or with None if HAMi has no ConfigMap.

    Create it before the runtime starts, because it adds an informer.
    """

    def __init__(self, runtime: Runtime, changed: Callable[[ResourceNames | None], None]) -> None:
        self._events = runtime.events
        self._changed = changed
        self._names: ResourceNames | None = None
        self._namespaces: tuple[str, ...] = ()
        self._maps = runtime.informer(CONFIG_MAPS, labelSelector=HAMI_SELECTOR)
        self._maps.subscribe(lambda *_: self._read())

    def look_in(self, namespaces: tuple[str, ...]) -> None:
        self._namespaces = namespaces
        self._read()

    def _read(self) -> None:
        names = None
        if found := hami_config_map(self._maps.objects.values(), self._namespaces):
            try:
                names = read_hami_names(found)
            except DeviceConfigError as error:
                message = f"The last good one stays in force: {error}"
                self._events.warning(CONFIG_MAPS, found, "ConfigurationRefused", message)
                return
        if names != self._names:
            self._names = names
            self._changed(names)
