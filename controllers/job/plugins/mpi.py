"""`mpi`: opens the SSH port, and tells the master where the workers are."""

from controllers.job.draft import Draft, add_env, open_port
from controllers.job.plugins.base import Plugin
from pyroclast.api.job_plugins import MpiArguments


class Mpi(Plugin[MpiArguments]):
    def shape(self, draft: Draft) -> None:
        if draft.slot.task == self.arguments.master:
            workers = self.task(self.arguments.worker)
            if workers is None:
                return
            add_env(draft.all_containers, MPI_HOST=",".join(self.hosts(workers)))
        open_port(draft.all_containers, "mpijob-port", self.arguments.port)
