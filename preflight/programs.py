"""Telling Volcano's programs from other workloads, and reading their command lines."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import PurePosixPath

from pyroclast.api.meta import Json


class Role(StrEnum):
    """A program, by the name of its image and its binary."""

    ADMISSION = "vc-webhook-manager"
    CONTROLLERS = "vc-controller-manager"
    SCHEDULER = "vc-scheduler"
    AGENT = "vc-agent"
    AGENT_SCHEDULER = "vc-agent-scheduler"


DEPLOYMENTS = {
    Role.ADMISSION: "volcano-admission",
    Role.CONTROLLERS: "volcano-controllers",
    Role.SCHEDULER: "volcano-scheduler",
}
"""What the installer replaces."""


@dataclass(frozen=True)
class Program:
    role: Role
    workload: Json
    container: Json

    @property
    def namespace(self) -> str:
        return str(self.workload["metadata"]["namespace"])

    @property
    def pod(self) -> Json:
        return dict(self.workload["spec"]["template"]["spec"])

    @property
    def flags(self) -> dict[str, list[str]]:
        """The values of each flag, as Go reads them. A flag on its own is `true`."""
        found: dict[str, list[str]] = {}
        words = _words(self.container)
        for word, following in zip(words, [*words[1:], "-"], strict=False):
            if word.startswith("-"):
                name, equals, value = word.lstrip("-").partition("=")
                if not equals:
                    value = "true" if following.startswith(("-", "2>")) else following
                found.setdefault(name.replace("_", "-"), []).append(value)
        return found

    def flag(self, name: str) -> str:
        return self.flags.get(name, [""])[-1]

    def variable(self, name: str) -> str:
        given = {each["name"]: each.get("value", "") for each in self.container.get("env", ())}
        return str(given.get(name, ""))

    def mounted(self, path: str) -> tuple[str, str] | None:
        """The name and key of the ConfigMap that supplies the file at `path`."""
        maps = {each["name"]: each.get("configMap") for each in self.pod.get("volumes", ())}
        for mount in self.container.get("volumeMounts", ()):
            source, file = maps.get(mount["name"]), PurePosixPath(path)
            if source and file.is_relative_to(mount["mountPath"]):
                inside = str(mount.get("subPath", "") / file.relative_to(mount["mountPath"]))
                keys = {item["path"]: item["key"] for item in source.get("items", ())}
                return source["name"], keys.get(inside, inside)
        return None


def programs_in(workloads: Iterable[Json]) -> Iterator[Program]:
    for workload in workloads:
        for container in workload["spec"]["template"]["spec"]["containers"]:
            if role := _role(workload, container):
                yield Program(role, workload, container)


def _role(workload: Json, container: Json) -> Role | None:
    """Identify a program by its image or binary, or else by the name of its Deployment."""
    words = _words(container)
    image = re.split("[:@]", container.get("image", "").rpartition("/")[2])[0]
    called = {image, *(word.rpartition("/")[2] for word in words if not word.startswith("-"))}
    if role := next((each for each in Role if each in called), None):
        return role
    first = container is workload["spec"]["template"]["spec"]["containers"][0]
    by_name = {name: role for role, name in DEPLOYMENTS.items()}
    return by_name.get(workload["metadata"]["name"]) if first and "pyroclast" not in words else None


def _words(container: Json) -> list[str]:
    words = [*container.get("command", ()), *container.get("args", ())]
    if words[1:2] != ["-c"]:
        return words
    try:
        return shlex.split(" ".join(words[2:]).replace("\\\n", " "))
    except ValueError:
        return " ".join(words[2:]).split()
