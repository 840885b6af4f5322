"""`env`: tells each pod its index in its task."""

from controllers.job.draft import Draft, add_env
from controllers.job.plugins.base import Plugin
from pyroclast.api.job_plugins import EnvArguments


class Env(Plugin[EnvArguments]):
    def shape(self, draft: Draft) -> None:
        index = draft.slot.ordinal
        add_env(draft.all_containers, VK_TASK_INDEX=index, VC_TASK_INDEX=index)
