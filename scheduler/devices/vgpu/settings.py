"""How GPUs are shared: the device plugins' ConfigMaps, and the deviceshare plugin's arguments."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, TypeVar

import msgspec

from pyroclast.api.core import Data
from pyroclast.api.documents import DocumentError, read_settings
from pyroclast.api.meta import Model, parse
from pyroclast.gpus.annotations import HAMI, VOLCANO, DevicePlugin
from pyroclast.gpus.ascend import Vnpus

CONFIG_KEY = "device-config.yaml"
HAMI_LABELS = {"app.kubernetes.io/component": "hami-scheduler"}
"""On HAMi's device ConfigMap, whose name depends on that of its Helm release."""
HAMI_SELECTOR = ",".join(map("=".join, HAMI_LABELS.items()))

_File = TypeVar("_File")


class DeviceConfigError(ValueError):
    """The device ConfigMap cannot be read."""


class MigInstances(Model):
    memory: Annotated[int, msgspec.Meta(ge=1, le=10**9)]
    count: Annotated[int, msgspec.Meta(ge=1, le=64)]


class Geometry(Model):
    group: Annotated[str, msgspec.Meta(pattern=r"^[^-,:;\[\]]+$")]
    geometries: list[MigInstances] = []


class ModelGeometries(Model):
    models: list[str] = []
    allowed_geometries: list[Geometry] = []


class ResourceNames(Model):
    """Either plugin's ConfigMap may rename its resources, in the section `nvidia`."""

    resource_count_name: str = ""
    resource_memory_name: str = ""
    resource_memory_percentage_name: str = ""
    resource_core_name: str = ""

    def applied_to(self, plugin: DevicePlugin) -> DevicePlugin:
        return replace(
            plugin,
            number=self.resource_count_name or plugin.number,
            memory=self.resource_memory_name or plugin.memory,
            percentage=self.resource_memory_percentage_name or plugin.percentage,
            cores=self.resource_core_name or plugin.cores,
        )


class DeviceConfig(ResourceNames):
    """The `nvidia` section of volcano-vgpu-device-plugin's ConfigMap."""

    gpu_memory_factor: Annotated[int, msgspec.Meta(ge=0, le=10**6)] = 1
    known_mig_geometries: list[ModelGeometries] = []
    hami: ResourceNames | None = None
    """From HAMi's ConfigMap instead, if there is one."""
    exists: bool = False
    """Whether there is such a ConfigMap, or these are only the defaults."""
    vnpus: Vnpus = msgspec.field(default_factory=Vnpus)
    """From the file's section of that name. A snapshot keeps it here."""
    vnpus_problem: str = ""
    """Why that section cannot be read, if so. GPUs are served all the same."""

    def dialects(self) -> tuple[DevicePlugin, ...]:
        return self.applied_to(VOLCANO), self.hami.applied_to(HAMI) if self.hami else HAMI

    def geometries(self, model: str) -> dict[str, list[int]]:
        """For a type of GPU, each geometry group's instance sizes in memory units."""
        factor = self.gpu_memory_factor or 1
        for known in self.known_mig_geometries:
            if any(name in model for name in known.models):
                return {
                    each.group: [
                        kind.memory // factor for kind in each.geometries for _ in range(kind.count)
                    ]
                    for each in known.allowed_geometries
                }
        return {}


class _VolcanoFile(Model):
    nvidia: DeviceConfig = msgspec.field(default_factory=DeviceConfig)
    vnpus: object = None


class _HamiFile(Model):
    nvidia: ResourceNames = msgspec.field(default_factory=ResourceNames)


def read_device_config(text: str, hami: ResourceNames | None = None) -> DeviceConfig:
    file = _read(text, _VolcanoFile)
    config = msgspec.structs.replace(file.nvidia, hami=hami)
    try:
        if file.vnpus is not None:
            config.vnpus = _read_vnpus(file.vnpus)
    except ValueError as error:
        config.vnpus_problem = f"vnpus cannot be read: {error}"
    return config


def _read_vnpus(section: object) -> Vnpus:
    """Older files have only the list of chips."""
    vnpus = parse(section if isinstance(section, dict) else {"configs": section}, Vnpus)
    names = [
        n for c in vnpus.configs for n in (c.common_word, c.resource_name, c.resource_memory_name)
    ]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"{twice[:60]} is named twice")
    return vnpus


def read_hami_names(config_map: Data) -> ResourceNames:
    return _read(config_map.data[CONFIG_KEY], _HamiFile).nvidia


def hami_config_map(maps: Iterable[Data], namespaces: Sequence[str]) -> Data | None:
    """HAMi's device ConfigMap. Any tenant could make one like it, so only some namespaces count."""
    found = [
        each
        for each in maps
        if each.metadata.namespace in namespaces
        and HAMI_LABELS.items() <= each.metadata.labels.items()
        and CONFIG_KEY in each.data
    ]
    return min(found, key=lambda m: (namespaces.index(m.metadata.namespace), m.key), default=None)


def _read(text: str, layout: type[_File]) -> _File:
    try:
        return parse(read_settings(text), layout)
    except (DocumentError, msgspec.ValidationError) as error:
        raise DeviceConfigError(f"{CONFIG_KEY}: {error}") from None


@dataclass(frozen=True)
class Sharing:
    """The deviceshare plugin's arguments."""

    enabled: bool = True
    node_lock: bool = False
    several_containers: bool = False
    """Whether the installed device plugin of Volcano's serves a pod's second GPU container."""
    exclusive_rules: tuple[dict[str, str], ...] = ()
    config_name: str = "volcano-vgpu-device-config"
    config_namespaces: tuple[str, ...] = ("kube-system", "volcano-system")
    hami_namespaces: tuple[str, ...] = ("kube-system", "hami-system")
