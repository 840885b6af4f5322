"""`tensorflow`: describes the cluster, and the pod's place in it, in `TF_CONFIG`."""

from functools import cached_property

import msgspec

from controllers.job.draft import Draft, add_env
from controllers.job.plugins.base import Plugin
from pyroclast.api.job_plugins import TensorflowArguments


class Tensorflow(Plugin[TensorflowArguments]):
    def shape(self, draft: Draft) -> None:
        if [task.replicas for task in self.job.spec.tasks] == [1]:
            return
        task, index = draft.slot
        place = {"type": self._roles.get(task, task), "index": index}
        config = msgspec.json.encode({"cluster": self._cluster, "task": place})
        add_env(draft.containers, TF_CONFIG=config.decode())

    @cached_property
    def _roles(self) -> dict[str, str]:
        """TensorFlow's roles, by task name."""
        named = self.arguments
        return {
            named.ps: "ps",
            named.worker: "worker",
            named.chief: "chief",
            named.evaluator: "evaluator",
        }

    @cached_property
    def _cluster(self) -> dict[str, list[str]]:
        port = self.arguments.port
        return {
            role: [f"{self.host(task, ordinal)}:{port}" for ordinal in range(task.replicas)]
            for name, role in self._roles.items()
            if (task := self.task(name)) and task.replicas
        }
