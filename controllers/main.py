"""The controllers' process."""

from functools import partial

from controllers import colocation, commands, cronjob, hypernode, jobflow, pod_time_limits
from controllers.array import controller as arrays
from controllers.hardware import controller as hardware
from controllers.job import controller as jobs
from controllers.podgroup import controller as podgroups
from controllers.queue import controller as queues
from controllers.usage import controller as usage
from controllers.workload import controller as workloads
from pyroclast.process.options import ProcessOptions
from pyroclast.process.runtime import Runtime, serve

_NAME = "vc-controller-manager"


def run(options: ProcessOptions, *, inherit_owner_annotations: bool) -> int:
    """Run every controller until signalled, and return the exit code."""
    set_up = partial(_set_up, inherit_owner_annotations=inherit_owner_annotations)
    return serve(_NAME, _NAME, options, set_up)


def _set_up(runtime: Runtime, *, inherit_owner_annotations: bool) -> None:
    queues.register(runtime)
    podgroups.register(runtime)
    jobs.register(runtime)
    arrays.register(runtime)
    workloads.register(runtime, inherit_owner_annotations=inherit_owner_annotations)
    pod_time_limits.register(runtime)
    commands.register(runtime)
    cronjob.register(runtime)
    jobflow.register(runtime)
    hypernode.register(runtime)
    hardware.register(runtime)
    colocation.register(runtime)
    usage.register(runtime)
