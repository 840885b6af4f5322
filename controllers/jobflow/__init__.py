"""The JobFlow and JobTemplate controllers."""

from controllers.jobflow.controller import JobFlowController
from controllers.jobflow.finalizer import FinalizerRemover
from controllers.jobflow.templates import JobTemplateController
from pyroclast.process.runtime import Runtime


def register(runtime: Runtime) -> None:
    runtime.add_worker(JobFlowController(runtime).run)
    runtime.add_worker(FinalizerRemover(runtime).run)
    runtime.add_worker(JobTemplateController(runtime).run)
