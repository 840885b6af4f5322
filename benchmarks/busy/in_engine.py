"""What a full cluster with a long, varied backlog costs the engine, event by event."""

import argparse
import gc
import statistics

from benchmarks import engine
from benchmarks.busy import cases
from benchmarks.busy.timing import Cost
from benchmarks.busy.workload import SCENARIOS, Workload
from benchmarks.report import Report, positive, progress
from pyroclast.api.meta import Json
from pyroclast.process.runtime import collect_seldom

_LARGE_GANGS = {"large-gang": False, "large-gang-evicting": True}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    everything = [*SCENARIOS, *_LARGE_GANGS]
    add = parser.add_argument
    add("--scenarios", nargs="+", choices=everything, default=everything, help="what to run")
    add("--nodes", type=positive, default=5000, help="of 8 GPUs each")
    add(
        "--waiting",
        type=positive,
        nargs="+",
        help="the backlogs to compare, if not half and five times the number of nodes",
    )
    add("--finishes", type=positive, default=200, help="how many jobs finish")
    add("--warm-up", type=positive, default=200, help="how many finish before those")
    add("--gang", type=positive, help="the pods of the large gang, if not as many as nodes")
    add("--pods-first", action="store_true", help="pods exist before admission, as with operators")
    add(
        "--placement-us",
        type=positive,
        help="what a placement of the `engine` benchmark costs, if it is not to be measured",
    )
    add("--seed", type=int, default=0, help="chooses the gangs")


def run(options: argparse.Namespace) -> Report:
    collect_seldom()
    placement = options.placement_us / 1e6 if options.placement_us else engine.placement_seconds()
    lengths = sorted(set(options.waiting or (max(1, options.nodes // 2), 5 * options.nodes)))
    figures: Json = {}
    results: list[Json] = []
    for name in dict.fromkeys(options.scenarios):
        if name in _LARGE_GANGS:
            found = _large_gang(name, options, placement)
        else:
            rows = [_backlog(name, length, options, placement) for length in lengths]
            results += rows
            found = _summary(rows[0], rows[-1])
        figures |= {f"{name}_{key}".replace("-", "_"): value for key, value in found.items()}
    figures |= {
        "placement_us": round(placement * 1e6, 1),
        "backlog_growth": round(lengths[-1] / lengths[0], 2),
        **{name: getattr(options, name) for name in ("nodes", "finishes", "pods_first", "seed")},
    }
    return Report(figures, results if options.json else _transposed(results))


def _backlog(name: str, waiting: int, options: argparse.Namespace, placement: float) -> Json:
    progress(f"{name}, {waiting} waiting")
    gc.collect()
    workload = Workload(SCENARIOS[name], options.nodes, options.seed)
    found = cases.backlog(
        workload, waiting, options.finishes, warm_up=options.warm_up, pods_first=options.pods_first
    )
    seconds = [each.seconds for each in found.finishes]
    row = {
        "scenario": name,
        "waiting": waiting,
        "intake_ms": _ms(found.intake.seconds),
        "intake_attempts": found.intake.attempts,
        "warm_up_ms": _ms(found.warm_up.seconds / options.warm_up),
        "finish_ms": _ms(statistics.mean(seconds)),
        "finish_median_ms": _ms(statistics.median(seconds)),
        "finish_placements": round(statistics.mean(seconds) / placement, 1),
        "finish_attempts": round(statistics.fmean(each.attempts for each in found.finishes), 1),
        "finish_binds": round(found.binds / options.finishes, 1),
        "finish_evictions": round(found.evictions / options.finishes, 2),
        "aftermath_ms": _ms(found.aftermath.seconds),
    }
    for event, costs in found.noise.items():
        row[f"{event}_ms"] = _ms(statistics.mean(each.seconds for each in costs))
        row[f"{event}_attempts"] = max(each.attempts for each in costs)
    stages = {
        "building": [found.building],
        "intake": [found.intake],
        "warm-up": [found.warm_up],
        "finish": [*found.finishes, found.aftermath],
        "idle": [found.idle],
        **found.noise,
    }
    return row | {
        "idle_second_ms": _ms(found.idle.seconds / cases.IDLE_SECONDS),
        **_longest_call(stages, placement),
        "longest_finish_call_ms": _ms(max(each.longest.seconds for each in stages["finish"])),
        "gpus_busy": round(found.busy, 3),
        "gpus_refilled": round(found.refilled, 3),
        "waiting_at_end": found.still_waiting,
    }


def _summary(shortest: Json, longest: Json) -> Json:
    found = {"finish_placements": longest["finish_placements"]}
    for cost in ("finish", "intake") if shortest is not longest else ():
        found[f"{cost}_growth"] = round(longest[f"{cost}_ms"] / shortest[f"{cost}_ms"], 2)
    return found


def _large_gang(name: str, options: argparse.Namespace, placement: float) -> Json:
    pods = options.gang or options.nodes
    progress(f"{name}, {pods} pods")
    gc.collect()
    cost = cases.large_gang(
        options.nodes,
        pods,
        options.seed,
        evicting=_LARGE_GANGS[name],
        pods_first=options.pods_first,
    )
    return {"pods": pods, "ms": _ms(cost.seconds), **_longest_call({"start": [cost]}, placement)}


def _longest_call(stages: dict[str, list[Cost]], placement: float) -> Json:
    costs = [(stage, cost) for stage, each in stages.items() for cost in each]
    longest, stage = max((cost.longest, stage) for stage, cost in costs)
    return {
        "longest_call_ms": _ms(longest.seconds),
        "longest_call_placements": round(longest.seconds / placement),
        "longest_call": f"{stage}/{longest.name}",
        "longest_call_without_gc_ms": _ms(max(cost.longest_without_gc for _, cost in costs)),
    }


def _ms(seconds: float) -> float:
    return round(1000 * seconds, 3)


def _transposed(rows: list[Json]) -> list[Json]:
    """A line for each figure and a column for each run, since there are many more figures."""
    names = [name for name in (rows[0] if rows else ()) if name not in ("scenario", "waiting")]
    return [
        {"figure": name, **{f"{row['scenario']}/{row['waiting']}": row[name] for row in rows}}
        for name in names
    ]
