"""The CronJob controller."""

from controllers.cronjob.controller import CronJobController
from pyroclast.process.runtime import Runtime


def register(runtime: Runtime) -> None:
    runtime.add_worker(CronJobController(runtime).run)
