"""The controllers' process."""

from dataclasses import dataclass
from functools import partial

from controllers import (
    colocation,
    commands,
    cronjob,
    hypernode,
    jobflow,
    pod_time_limits,
    selection,
)
from controllers.array import controller as arrays
from controllers.hardware import controller as hardware
from controllers.job import controller as jobs
from controllers.podgroup import controller as podgroups
from controllers.queue import controller as queues
from controllers.sharding import controller as sharding
from controllers.usage import controller as usage
from controllers.workload import controller as workloads
from pyroclast.process.options import ProcessOptions
from pyroclast.process.runtime import Runtime, serve

_NAME = "vc-controller-manager"


@dataclass(frozen=True)
class Options:
    enabled: frozenset[str]
    """The controllers that run, by the names in `selection`."""
    inherit_owner_annotations: bool
    sharding_config_map: str
    sharding_namespace: str


def run(process: ProcessOptions, options: Options) -> int:
    """Run the controllers until signalled, and return the exit code."""
    return serve(_NAME, _NAME, process, partial(_set_up, options=options))


def _set_up(runtime: Runtime, options: Options) -> None:
    queues.register(runtime)
    podgroups.register(runtime)
    jobs.register(runtime)
    arrays.register(runtime)
    if selection.POD_GROUPS in options.enabled:
        workloads.register(runtime, inherit_owner_annotations=options.inherit_owner_annotations)
    pod_time_limits.register(runtime)
    commands.register(runtime)
    if selection.CRON_JOBS in options.enabled:
        cronjob.register(runtime)
    jobflow.register(runtime)
    if selection.HYPER_NODES in options.enabled:
        hypernode.register(runtime)
    hardware.register(runtime)
    if selection.COLOCATION in options.enabled:
        colocation.register(runtime)
    usage.register(runtime)
    if selection.SHARDING in options.enabled:
        sharding.register(runtime, options.sharding_config_map, options.sharding_namespace)
