"""A pod being put together. It stays plain data, so every field of the template survives."""

from collections.abc import Iterable
from dataclasses import dataclass

from controllers.job.record import Slot
from pyroclast.api.meta import Json


@dataclass(frozen=True)
class Draft:
    slot: Slot
    metadata: Json
    spec: Json

    @property
    def containers(self) -> list[Json]:
        return list(self.spec.get("containers", ()))

    @property
    def all_containers(self) -> list[Json]:
        return [*self.spec.get("initContainers", ()), *self.containers]

    def mount(self, volume: Json, mount: Json, containers: Iterable[Json]) -> None:
        volumes = self.spec.setdefault("volumes", [])
        if volume not in volumes:
            volumes.append(volume)
        for container in containers:
            container.setdefault("volumeMounts", []).append({"name": volume["name"]} | mount)


def add_env(containers: Iterable[Json], **values: object) -> None:
    for container in containers:
        variables = ({"name": name, "value": str(value)} for name, value in values.items())
        container.setdefault("env", []).extend(variables)


def open_port(containers: Iterable[Json], name: str, number: int) -> None:
    """Declare the port in each container that has not."""
    for container in containers:
        ports = container.setdefault("ports", [])
        if all(port.get("containerPort") != number for port in ports):
            ports.append({"name": name, "containerPort": number})
