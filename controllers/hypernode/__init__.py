"""HyperNodes: their status, and their discovery from node labels."""

from controllers.hypernode.controller import HyperNodeController
from pyroclast.process.runtime import Runtime


def register(runtime: Runtime) -> None:
    runtime.add_worker(HyperNodeController(runtime).run)
