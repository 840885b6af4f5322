"""Builds the engine's parts, in the order in which they depend on each other."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from scheduler.engine.actions.allocate import Allocate
from scheduler.engine.actions.consolidate.action import Consolidate
from scheduler.engine.actions.consolidate.wiring import build_consolidate
from scheduler.engine.actions.demand import Demand
from scheduler.engine.actions.enqueue import Enqueue
from scheduler.engine.actions.eviction_delay import EvictionDelay
from scheduler.engine.actions.evictors import WaitingEvictors
from scheduler.engine.actions.moving.replacements import Replacements
from scheduler.engine.actions.oversized import Oversized
from scheduler.engine.actions.planning.plans import Plans
from scheduler.engine.actions.preempt import Preempt
from scheduler.engine.actions.queue_gates import QueueGates
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.actions.shuffle.action import Shuffle
from scheduler.engine.actions.stages import Stages
from scheduler.engine.actions.starvation.wiring import Starvation, build_starvation
from scheduler.engine.actions.takeover import Takeover
from scheduler.engine.attempt import Attempt
from scheduler.engine.autoscaling.backlog import Backlog
from scheduler.engine.autoscaling.pod_sets import PodSets
from scheduler.engine.autoscaling.provisioned import ProvisionedNodes
from scheduler.engine.autoscaling.review import Autoscaling
from scheduler.engine.binding.binder import Binder
from scheduler.engine.binding.repair import Repair
from scheduler.engine.checkpoint import Checkpoint
from scheduler.engine.commit import Commit
from scheduler.engine.decisions import Decision
from scheduler.engine.explain.current import CurrentReasons
from scheduler.engine.explain.diagnosis import Diagnosis
from scheduler.engine.explain.endless import Endless
from scheduler.engine.explain.evictions import Evictions
from scheduler.engine.explain.explainer import Explainer
from scheduler.engine.explain.forecast import Forecasts
from scheduler.engine.explain.holders import Holders
from scheduler.engine.explain.in_line import InLine
from scheduler.engine.explain.live import LiveAnswers
from scheduler.engine.explain.pending_reasons import PendingReasons
from scheduler.engine.explain.recheck import Recheck
from scheduler.engine.explain.reserved import HeldBack
from scheduler.engine.explain.services import Services
from scheduler.engine.explain.starts.expected import ExpectedStarts
from scheduler.engine.explain.unadmitted import Unadmitted
from scheduler.engine.handlers import Handlers
from scheduler.engine.ingest.groups import GroupHandler
from scheduler.engine.ingest.nodes import NodeHandler
from scheduler.engine.ingest.objects import Ingest
from scheduler.engine.ingest.pods import PodHandler
from scheduler.engine.placement.crowding import Crowding
from scheduler.engine.placement.fit_errors import FitErrors
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.queueing.active import ActiveQueue
from scheduler.engine.queueing.fair_order import FairOrder
from scheduler.engine.queueing.past_usage import PAST_USAGE, PastUsage
from scheduler.engine.queueing.pending import Pending
from scheduler.engine.queueing.unschedulable import Unschedulable
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.quota.expected import ExpectedGroups
from scheduler.engine.quota.order import QueueRanks
from scheduler.engine.quota.quota import Quota
from scheduler.engine.quota.shares import QueueShares
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shapes
from scheduler.engine.state.work import PodGroupInfo


class Parts(NamedTuple):
    """The parts that the loop calls."""

    ingest: Ingest
    handle: Handlers
    shares: QueueShares
    reservations: Reservations
    reserve: Reserve
    pending: Pending
    fair_order: FairOrder
    plans: Plans
    attempt: Attempt
    commit: Commit
    starvation: Starvation
    explainer: Explainer
    current_reasons: CurrentReasons
    answers: LiveAnswers
    repair: Repair
    checkpoint: Checkpoint
    consolidate: Consolidate
    shuffle: Shuffle
    autoscaling: Autoscaling


def build(
    cluster: Cluster,
    profile: Profile,
    scheduler_names: tuple[str, ...],
    node_selector: dict[str, set[str]],
    decide: Callable[[Decision], None],
) -> Parts:
    settings = profile.settings

    # Placement, quota, reservations and binding.
    placer = Placer(cluster, profile)
    fit_errors = FitErrors(cluster, profile, placer)
    quota = Quota(cluster, profile, placer.gpu_needs)
    shares, ranks = quota.shares, QueueRanks(cluster, profile)
    expected = ExpectedGroups(cluster, settings, quota)
    reservations = Reservations(cluster, settings)
    binder = Binder(cluster, profile, decide)
    repair = Repair(cluster, settings, binder, decide)
    lines = WaitingLines(cluster, profile, expected)
    unschedulable = Unschedulable(cluster, profile, placer, quota, expected, reservations, lines)

    # The actions.
    plans = Plans(cluster, placer, quota, reservations)
    takeover = Takeover(cluster, profile, quota, reservations)
    enqueue = Enqueue(cluster, settings, quota, expected, lines, takeover, unschedulable.slices)
    delay = EvictionDelay(cluster, settings, quota)
    evictors = WaitingEvictors(cluster, settings, quota, placer, reservations, delay)
    if settings.preempt or settings.reclaim:
        profile.pod_scorers.append(evictors)
    allocate = Allocate(cluster, profile, quota, placer, reservations, takeover, enqueue, evictors)
    preempt = Preempt(cluster, profile, quota, placer, reservations, takeover, plans, delay, decide)
    reserve = Reserve(cluster, quota, reservations, takeover, plans, repair)
    stages = Stages(cluster, quota, placer, reservations, reserve, fit_errors)
    oversized = Oversized(cluster, placer, fit_errors)
    consolidate = build_consolidate(
        cluster, profile, placer, quota, ranks, reservations, takeover, decide
    )
    moves = consolidate.moves
    shuffle = Shuffle(cluster, profile, placer, reservations, consolidate.search.movable, decide)
    replacements = Replacements(cluster, profile, placer, quota, moves)

    autoscaling = Autoscaling(
        cluster,
        Backlog(cluster, profile, quota, expected, reservations, lines),
        PodSets(cluster, quota.guarantees, reservations, enqueue),
        ProvisionedNodes(cluster, profile, placer),
    )

    # Queueing.
    def is_urgent(group: PodGroupInfo) -> bool:
        """Whether the group goes before every queue: it has evicted, or part of it runs."""
        evicted = reservations.eviction_of(group) is not None
        return evicted or gangs.is_below_minimum(group) or stages.lacks_reservation(group)

    active = ActiveQueue(cluster, profile, quota, ranks, is_urgent)
    pending = Pending(profile, ranks, active, unschedulable)
    past_usage = profile.historians[PAST_USAGE] = PastUsage(cluster)
    fair_order = FairOrder(cluster, past_usage)
    starvation = build_starvation(
        cluster,
        profile,
        placer,
        quota,
        ranks,
        reservations,
        takeover,
        reserve,
        stages,
        delay,
        lines,
        unschedulable,
    )

    # An attempt, its commit, and its explanation.
    attempt = Attempt(
        cluster,
        profile,
        quota,
        expected,
        enqueue,
        allocate,
        preempt,
        reserve,
        stages,
        oversized,
        repair,
        plans,
        replacements,
    )
    holders = Holders(cluster, reservations, consolidate.consolidations)
    held_back = HeldBack(cluster, placer, quota, takeover, enqueue, holders)
    services = Services(cluster)
    diagnosis = Diagnosis(
        cluster,
        profile,
        placer,
        fit_errors,
        Crowding(cluster, placer),
        reservations,
        lines,
        InLine(lines),
        held_back,
        Evictions(cluster, profile, reservations, consolidate.consolidations, preempt, delay),
        Endless(cluster, placer, quota, reservations, reserve, plans, services),
        starvation.groups,
        repair,
        autoscaling,
    )
    forecasts = Forecasts(cluster, reservations, lines, reserve)
    reasons = PendingReasons(cluster, reservations, diagnosis, forecasts)
    demand = Demand(cluster, shares)
    gates = QueueGates(quota, decide) if settings.queue_gates else None
    if gates:
        profile.preparers.append(gates)
    commit = Commit(
        cluster,
        profile,
        quota,
        expected,
        demand,
        lines,
        pending,
        fair_order,
        reservations,
        starvation.groups,
        preempt,
        stages,
        oversized,
        binder,
        repair,
        reasons,
        gates,
    )
    autoscaling.on_new_reasons = commit.pod_reasons_changed
    recheck = Recheck(
        cluster,
        placer,
        quota,
        reservations,
        lines,
        unschedulable,
        takeover,
        enqueue,
        allocate,
        oversized,
    )
    explainer = Explainer(
        cluster,
        reasons,
        recheck,
        commit.refusal_changed,
        commit.reason_changed,
        commit.changed_groups.add,
    )

    # Objects in, events out.
    shapes = Shapes(cluster.device_kinds, profile.shaping_annotations)
    nodes = NodeHandler(cluster, decide, node_selector, profile.shard)
    groups = GroupHandler(cluster, profile, shapes, reservations, repair, decide)
    pods = PodHandler(
        cluster,
        profile,
        shapes,
        shares,
        reservations,
        binder,
        repair,
        nodes,
        groups,
        scheduler_names,
        decide,
    )
    ingest = Ingest(
        cluster,
        profile,
        placer,
        reservations,
        moves,
        binder,
        repair,
        nodes,
        groups,
        pods,
        autoscaling,
        decide,
    )
    handle = Handlers(
        cluster,
        ingest,
        shares,
        quota.guarantees,
        expected,
        reservations,
        allocate,
        preempt,
        starvation,
        binder,
        repair,
        reasons,
        commit,
        consolidate,
        autoscaling,
    )

    # Users' questions. No plan or cache that they leave behind is used for anything else.
    asked_plans = Plans(cluster, placer, quota, reservations)
    asked_reserve = Reserve(cluster, quota, reservations, takeover, asked_plans, repair)
    endless = Endless(cluster, placer, quota, reservations, asked_reserve, asked_plans, services)
    asked = replace(diagnosis, crowding=Crowding(cluster, placer), endless=endless)
    asked_forecasts = Forecasts(cluster, reservations, lines, asked_reserve)
    current = CurrentReasons(cluster, recheck, asked, asked_forecasts)
    unadmitted = Unadmitted(lines, asked, groups.stand_ins)
    starts = ExpectedStarts(cluster, placer, quota, reservations, lines, unadmitted.future_pods)
    answers = LiveAnswers(cluster, lines, current, unadmitted, starts)

    checkpoint = Checkpoint(cluster, profile, reservations, consolidate, decide)
    return Parts(
        ingest,
        handle,
        shares,
        reservations,
        reserve,
        pending,
        fair_order,
        plans,
        attempt,
        commit,
        starvation,
        explainer,
        current,
        answers,
        repair,
        checkpoint,
        consolidate,
        shuffle,
        autoscaling,
    )
