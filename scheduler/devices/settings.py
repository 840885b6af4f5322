"""How cards are shared: the device plugin's ConfigMap, and the deviceshare plugin's arguments."""

from dataclasses import dataclass, replace
from typing import Annotated

import msgspec
import yaml

from pyroclast.api.meta import Model, parse
from scheduler.devices.dialects import HAMI, VOLCANO, Dialect

CONFIG_KEY = "device-config.yaml"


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


class DeviceConfig(Model):
    """The `nvidia` section of the ConfigMap."""

    resource_count_name: str = ""
    resource_memory_name: str = ""
    resource_memory_percentage_name: str = ""
    resource_core_name: str = ""
    gpu_memory_factor: Annotated[int, msgspec.Meta(ge=0, le=10**6)] = 1
    known_mig_geometries: list[ModelGeometries] = []

    def dialects(self) -> tuple[Dialect, ...]:
        volcano = replace(
            VOLCANO,
            number=self.resource_count_name or VOLCANO.number,
            memory=self.resource_memory_name or VOLCANO.memory,
            percentage=self.resource_memory_percentage_name or VOLCANO.percentage,
            cores=self.resource_core_name or VOLCANO.cores,
        )
        return volcano, HAMI

    def geometries(self, model: str) -> dict[str, list[int]]:
        """For a type of card, each geometry group's instance sizes in memory units."""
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


class _File(Model):
    nvidia: DeviceConfig = msgspec.field(default_factory=DeviceConfig)


def read_device_config(text: str) -> DeviceConfig:
    try:
        return parse(yaml.safe_load(text) or {}, _File).nvidia
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise DeviceConfigError(f"{CONFIG_KEY}: {' '.join(str(error).split())}") from None


@dataclass(frozen=True)
class Sharing:
    """What the scheduler's own configuration says of cards."""

    enabled: bool = True
    node_lock: bool = False
    several_containers: bool = False
    """Whether the installed volcano-vgpu-device-plugin serves a pod's second GPU container."""
    exclusive_rules: tuple[dict[str, str], ...] = ()
    config_name: str = "volcano-vgpu-device-config"
    config_namespaces: tuple[str, ...] = ("kube-system", "volcano-system")
