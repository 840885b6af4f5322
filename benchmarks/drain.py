"""How long a burst of vGPU Jobs takes to finish, against the least that the cards allow."""

import argparse
import asyncio
import contextlib
import math
import random
import time
from collections.abc import Iterable
from typing import NamedTuple

import uvloop

from benchmarks import contenders, live, work
from benchmarks.audit import CardAudit
from benchmarks.contenders import Contender, Figures, Pyroclast
from benchmarks.report import BenchmarkError, Report, positive, progress
from pyroclast.api import names
from pyroclast.api.job import FINISHED_PHASES, JOBS, JobPhase
from pyroclast.api.meta import Json
from pyroclast.api.pod import PODS, Pod
from sandbox.folder import Sandbox
from sandbox.nodes import builder, keys

CARD_MEMORY = 16384
_CARDS_PER_NODE = 8
_GOAL = 1.25
_LIMIT, _SLACK = 2, 60
_DRAIN = "drain_seconds"


class BurstJob(NamedTuple):
    pods: int
    memory: int
    """Of one card, for each pod."""
    seconds: int

    @property
    def card_seconds(self) -> float:
        return self.pods * self.seconds * self.memory / CARD_MEMORY


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=positive, default=300, help="the size of the burst")
    parser.add_argument("--nodes", type=positive, default=4, help="nodes of 8 cards")
    parser.add_argument(
        "--seconds", type=positive, default=10, help="a Job runs from this long to twice as long"
    )
    parser.add_argument("--seed", type=int, default=0, help="chooses the Jobs")
    parser.add_argument(
        "--limit",
        type=positive,
        help=f"seconds until a run is cut off, if not {_LIMIT} times the least and {_SLACK} more",
    )
    contenders.add_arguments(parser, runs=1)


def run(options: argparse.Namespace) -> Report:
    jobs = burst(options.jobs, options.seconds, options.seed)
    cards = options.nodes * _CARDS_PER_NODE
    bound = sum(job.card_seconds for job in jobs.values()) / cards
    limit = options.limit or _LIMIT * bound + _SLACK
    progress(f"{len(jobs)} Jobs need at least {bound:.0f} s on {cards} cards")

    def one_run(contender: Contender) -> Figures:
        nodes = (
            builder.node(f"node-{at}", cpu=96, cards=_CARDS_PER_NODE, card_memory=CARD_MEMORY)
            for at in range(options.nodes)
        )
        with contender.cluster(nodes) as sandbox:
            found = uvloop.run(
                _measure(sandbox, jobs, limit, ours=isinstance(contender, Pyroclast))
            )
        return found | {"ratio": found[_DRAIN] / bound} if _DRAIN in found else found

    results = contenders.compare(contenders.chosen(options, vgpu=True), options.runs, one_run)
    ours = results.get(Pyroclast.name, {})
    figures = {
        **{name: ours[name] for name in ("ratio", _DRAIN) if name in ours},
        "goal": _GOAL,
        "lower_bound_seconds": round(bound, 2),
        **contenders.ratios(results, _DRAIN, "time"),
        "limit_seconds": round(limit),
        "jobs": len(jobs),
        "pods": sum(job.pods for job in jobs.values()),
        "cards": cards,
        "seed": options.seed,
    }
    return Report(figures, list(results.values()))


def burst(count: int, shortest: int, seed: int) -> dict[str, BurstJob]:
    chance = random.Random(seed)
    return {
        f"job-{at}": BurstJob(
            chance.randint(1, 4),
            CARD_MEMORY // chance.choice((8, 4, 2, 1)),
            chance.randint(shortest, 2 * shortest),
        )
        for at in range(count)
    }


def audit(changes: Iterable[live.Change[Pod]], jobs: dict[str, BurstJob]) -> None:
    """Replay the pods' history. Raises if a card was ever overcommitted, or a pod did not run."""
    cards, succeeded = CardAudit(CARD_MEMORY), set()
    for _, old, new in changes:
        if old and old.spec.node_name and not old.finished:
            cards.end(old)
        if new and new.spec.node_name and not new.finished:
            cards.start(new, 1, jobs[new.metadata.labels[names.JOB_NAME]].memory)
        if new and new.status.phase == "Succeeded":
            succeeded.add(new.key)
    if len(succeeded) != (wanted := sum(job.pods for job in jobs.values())):
        raise BenchmarkError(f"only {len(succeeded)} of {wanted} pods succeeded")


async def _measure(
    sandbox: Sandbox, jobs: dict[str, BurstJob], limit: float, *, ours: bool
) -> Figures:
    """A rival that does not finish in time is reported as far as it got."""
    bodies = [_body(name, job) for name, job in jobs.items()]
    async with (
        live.connect(sandbox) as client,
        live.recording(client, JOBS) as seen_jobs,
        live.recording(client, PODS) as seen_pods,
    ):
        began = time.monotonic()
        await asyncio.gather(*(client.create(JOBS, body) for body in bodies))
        figures = {"submitted_seconds": time.monotonic() - began}
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(began + limit - time.monotonic()):
                await seen_jobs.until(len(jobs), lambda job: job.phase in FINISHED_PHASES, math.inf)
                await seen_pods.until(len(seen_pods.objects), lambda pod: pod.finished, math.inf)
    completed = seen_jobs.times(lambda job: job.phase == JobPhase.COMPLETED)
    figures["completed_jobs"] = len(completed)
    figures["failed_pods"] = len(seen_pods.times(lambda pod: pod.status.phase == "Failed"))
    if ours:
        audit(seen_pods.changes, jobs)
    if len(completed) == len(jobs):
        figures[_DRAIN] = completed[-1] - began
    return figures


def _body(name: str, job: BurstJob) -> Json:
    limits = {"cpu": 1, "memory": "1Gi", names.VGPU_NUMBER: 1, names.VGPU_MEMORY: job.memory}
    return work.job(name, job.pods, work.template(limits, {keys.RUN_FOR: f"{job.seconds}s"}))
