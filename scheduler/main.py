"""The scheduler process."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from pyroclast.api import names
from pyroclast.api.meta import object_key
from pyroclast.process.options import ProcessOptions
from pyroclast.process.runtime import Runtime, serve
from scheduler.config.flags import Flags, ShardingMode
from scheduler.runtime import endpoint
from scheduler.runtime.loop import Loop
from scheduler.runtime.side_by_side import SideBySide


def run(
    options: ProcessOptions,
    scheduler_conf: Path | None,
    node_selector: list[str],
    trial_queues: list[str],
    flags: Flags,
) -> int:
    """`node_selector` holds `key:value` labels, of which a node must carry one."""
    selector: defaultdict[str, set[str]] = defaultdict(set)
    for label in (part for each in node_selector for part in each.split(",")):
        key, _, value = label.partition(":")
        selector[key.strip()].add(value.strip())
    side_by_side = SideBySide(frozenset(trial_queues)) if trial_queues else None

    served = options.scheduler_names
    alone = flags.sharding_mode is ShardingMode.NONE and not flags.agent
    lease = names.SCHEDULER_NAME if alone and len(served) > 1 else served[0]
    lease_key = object_key(options.lease_namespace, lease) if options.leader_elect else ""

    def set_up(runtime: Runtime) -> None:
        loop = Loop(runtime, scheduler_conf, selector, side_by_side, flags, lease_key)
        runtime.add_worker(loop.run)
        # A trial has no webhook to bring it questions, and those are about PodGroups.
        if side_by_side is None and not flags.agent:
            runtime.add_worker(partial(endpoint.publish, runtime, lease_key))

    return serve(served[0], lease, options, set_up)
