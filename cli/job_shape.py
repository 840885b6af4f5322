"""The one-task Job that `job run` and `vsub` build from their flags."""

import shlex
from dataclasses import dataclass
from typing import Annotated

import typer

from cli.common import CliError
from pyroclast.api import names
from pyroclast.api.meta import Json
from pyroclast.api.quantity import QuantityError, parse_quantity

POD_LABEL = "job.volcano.sh"
_DEFAULT_RESOURCES = "cpu=1000m,memory=100Mi"
"""Volcano's default for both the requests and the limits."""

Minimum = Annotated[
    int, typer.Option("--min", "-m", min=0, help="How many pods must start together.")
]
Replicas = Annotated[int, typer.Option("--replicas", "-r", min=0, help="How many pods to run.")]
Requests = Annotated[
    str | None,
    typer.Option(
        "--requests",
        "-R",
        help="What each pod requests.",
        show_default=f"{_DEFAULT_RESOURCES}, or less to meet --limits",
    ),
]
Limits = Annotated[
    str | None,
    typer.Option(
        "--limits",
        "-L",
        help="What each pod is limited to.",
        show_default=f"{_DEFAULT_RESOURCES}, or more to meet --requests",
    ),
]
CommandLine = Annotated[
    str, typer.Option("--command", "-c", help="What to run, split into words as a shell would.")
]


@dataclass(frozen=True)
class Shape:
    name: str = ""
    image: str = "busybox"
    minimum: int = 1
    replicas: int = 1
    requests: str | None = None
    limits: str | None = None
    scheduler: str = names.SCHEDULER_NAME
    command: str = ""

    def job(self) -> Json:
        if not self.name:
            raise CliError("the Job needs a --name")
        container: Json = {
            "name": self.name.replace(".", "-"),
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "resources": self._resources(),
        }
        if words := _words(self.command):
            container["command"] = words
        template = {
            "metadata": {"labels": {POD_LABEL: self.name}},
            "spec": {"restartPolicy": "Never", "containers": [container]},
        }
        return {
            "metadata": {"name": self.name},
            "spec": {
                "minAvailable": self.minimum,
                "schedulerName": self.scheduler,
                "tasks": [{"replicas": self.replicas, "template": template}],
            },
        }

    def _resources(self) -> Json:
        """Adjust a default to what the user set, or a request could exceed its limit."""
        requests = _resource_list(
            "--requests", _DEFAULT_RESOURCES if self.requests is None else self.requests
        )
        limits = _resource_list(
            "--limits", _DEFAULT_RESOURCES if self.limits is None else self.limits
        )
        for resource, asked in requests.items():
            over = resource in limits and parse_quantity(asked) > parse_quantity(limits[resource])
            needs_equal_limit = "/" in resource or resource.startswith("hugepages-")
            if self.limits is None and (over or needs_equal_limit):
                limits[resource] = asked
            elif self.requests is None and over:
                requests[resource] = limits[resource]
        return {"requests": requests, "limits": limits}


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise CliError(f"--command: {str(error).lower()}") from None


def _resource_list(flag: str, text: str) -> dict[str, str]:
    quantities: dict[str, str] = {}
    for pair in filter(str.strip, text.split(",")):
        resource, equals, quantity = (part.strip() for part in pair.partition("="))
        if not resource or not equals:
            raise CliError(f"{flag}: {pair!r} is not resource=quantity, such as cpu=500m")
        if resource in quantities:
            raise CliError(f"{flag}: {resource} is given twice")
        try:
            parse_quantity(quantity)
        except QuantityError as error:
            raise CliError(f"{flag}: {resource}: {error}") from None
        quantities[resource] = quantity
    return quantities
