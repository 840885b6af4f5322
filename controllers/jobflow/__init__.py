"""The JobFlow and JobTemplate controllers."""

from controllers.jobflow.controller import JobFlowController
from controllers.jobflow.templates import JobTemplateController
from pyroclast.process.runtime import Runtime


def register(runtime: Runtime) -> None:
    flows = JobFlowController(runtime)
    runtime.add_worker(flows.run)
    runtime.add_worker(flows.release_orphans)
    runtime.add_worker(JobTemplateController(runtime).run)
