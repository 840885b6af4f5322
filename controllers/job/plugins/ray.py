"""`ray`: starts a Ray head and its workers, with a Service for the head."""

import shlex

from controllers.job.draft import Draft, open_port
from controllers.job.plugins.base import Owned, Plugin
from controllers.job.problem import JobError
from pyroclast.api import names
from pyroclast.api.core import SERVICES
from pyroclast.api.job import Job
from pyroclast.api.job_plugins import RayArguments


class Ray(Plugin[RayArguments]):
    def __init__(self, job: Job, arguments: RayArguments) -> None:
        super().__init__(job, arguments)
        head = self.task(arguments.head)
        if head is None:
            raise JobError("PluginError", f"spec.plugins.ray: no task is named {arguments.head}")
        self._head = head
        self._ports = {
            "gcs": arguments.port,
            "dashboard": arguments.dashboard_port,
            "client-server": arguments.client_port,
        }

    def shape(self, draft: Draft) -> None:
        named = self.arguments
        for container in draft.containers:
            place = draft.slot.task, container.get("name")
            if place == (named.head, named.head_container):
                for name, number in self._ports.items():
                    open_port([container], name, number)
                container["command"] = _start(
                    "--head",
                    "--block",
                    "--dashboard-host=0.0.0.0",
                    f"--port={named.port}",
                    f"--dashboard-port={named.dashboard_port}",
                    f"--ray-client-server-port={named.client_port}",
                )
            elif place == (named.worker, named.worker_container):
                address = f"{self.host(self._head, 0)}:{named.port}"
                container["command"] = _start("--block", f"--address={address}")

    def objects(self) -> list[Owned]:
        spec = {
            "selector": self.selector() | {names.TASK_SPEC: self._head.name},
            "ports": [
                {"name": name, "port": number, "targetPort": name, "protocol": "TCP"}
                for name, number in self._ports.items()
            ],
        }
        return [Owned(SERVICES, f"{self.job.metadata.name}-head-svc", spec)]


def _start(*flags: str) -> list[str]:
    """Without `exec`, dash stays process 1 and keeps SIGTERM from Ray."""
    return ["sh", "-c", shlex.join(["exec", "ray", "start", *flags])]
