"""The scheduler process."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from pyroclast.api import names
from pyroclast.process.options import ProcessOptions
from pyroclast.process.runtime import Runtime, serve
from scheduler.runtime import endpoint
from scheduler.runtime.loop import Loop
from scheduler.runtime.side_by_side import SideBySide


def run(
    options: ProcessOptions,
    *,
    scheduler_conf: Path | None,
    node_selector: list[str],
    trial_queues: list[str],
) -> int:
    """`node_selector` holds `key:value` labels, of which a node must carry one."""
    selector: defaultdict[str, set[str]] = defaultdict(set)
    for label in (part for each in node_selector for part in each.split(",")):
        key, _, value = label.partition(":")
        selector[key.strip()].add(value.strip())
    side_by_side = SideBySide(frozenset(trial_queues)) if trial_queues else None

    served = options.scheduler_names
    lease = served[0] if len(served) == 1 else names.SCHEDULER_NAME

    def set_up(runtime: Runtime) -> None:
        runtime.add_worker(Loop(runtime, scheduler_conf, selector, side_by_side).run)
        if side_by_side is None:  # a trial has no webhook to bring it questions
            runtime.add_worker(partial(endpoint.publish, runtime, lease))

    return serve(served[0], lease, options, set_up)
