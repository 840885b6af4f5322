"""One configuration made ready for use: its settings, and its plugins sorted by what they do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from scheduler.engine import protocols
from scheduler.engine.state.shard import Shard
from scheduler.engine.state.work import Change, Failure, PodGroupInfo, PodInfo, Rank


@dataclass(frozen=True)
class Settings:
    """`scheduler.config.tuning` describes these, and gives the reasons for the defaults."""

    enqueue: bool = True
    first_in_line: int = 4
    autoscaler: bool | None = None
    """Whether the cluster has a node autoscaler. None leaves that to be found out."""
    pod_arrival: float = 10
    reserve_after: float = 30
    reservation_timeout: float = 600
    most_reservations: int = 4
    reserved_idle_percent: float = 3
    repair_hold: float = 15
    release_after: float = 120
    slow_acknowledgement: float = 10
    lost_acknowledgement: float = 60
    strict_shares: bool = False
    preempt: bool = False
    reclaim: bool = False
    evict_whole_gangs: bool = True
    eviction_delay: float = 4 * 3600
    consolidate: bool = False
    consolidate_after: float = 30
    moves_per_hour: int = 30
    move_cooldown: float = 1800
    shuffle: bool = False
    gangs: bool = True
    priorities: bool = True
    queue_gates: bool = False
    ungated_pods_keep_quota: bool = False
    """Whether they keep it from all other pods, and not only from gated ones."""


@dataclass
class Profile:
    settings: Settings
    shape_filters: list[protocols.ShapeFilter] = field(default_factory=list)
    shape_scorers: list[protocols.ShapeScorer] = field(default_factory=list)
    pod_filters: list[protocols.PodFilter] = field(default_factory=list)
    blockers: list[protocols.Blocker] = field(default_factory=list)
    queue_filters: list[protocols.QueueFilter] = field(default_factory=list)
    pod_scorers: list[protocols.PodScorer] = field(default_factory=list)
    trackers: list[protocols.Tracker] = field(default_factory=list)
    learners: list[protocols.Learner] = field(default_factory=list)
    watchers: list[protocols.Watcher] = field(default_factory=list)
    preparers: list[protocols.Preparer] = field(default_factory=list)
    arrangers: list[protocols.Arranger] = field(default_factory=list)
    group_orders: list[protocols.GroupOrder] = field(default_factory=list)
    pod_orders: list[protocols.PodOrder] = field(default_factory=list)
    queue_orders: list[protocols.QueueOrder] = field(default_factory=list)
    shares: list[protocols.Shares] = field(default_factory=list)
    limits: list[protocols.Limit] = field(default_factory=list)
    patiences: list[protocols.Patience] = field(default_factory=list)
    headrooms: list[protocols.Headroom] = field(default_factory=list)
    guards: list[protocols.VictimGuard] = field(default_factory=list)
    preemption_rules: list[protocols.PreemptionRule] = field(default_factory=list)
    shufflers: list[protocols.Shuffler] = field(default_factory=list)
    approvers: list[protocols.Approver] = field(default_factory=list)
    eviction_approvers: list[protocols.EvictionApprover] = field(default_factory=list)
    callers: list[protocols.Caller] = field(default_factory=list)
    warmups: list[protocols.Warmup] = field(default_factory=list)
    node_hints: list[protocols.NodeHint] = field(default_factory=list)
    spread_hints: list[protocols.SpreadHint] = field(default_factory=list)
    domain_hints: list[protocols.DomainHint] = field(default_factory=list)
    shaping_annotations: list[str] = field(default_factory=list)
    historians: dict[str, protocols.Historian] = field(default_factory=dict)
    shard: Shard | None = None
    plugin_names: dict[int, str] = field(default_factory=dict)
    """By the `id` of each of the objects above, the name of the plugin that it belongs to."""

    @staticmethod
    def has_stable_ranks(orders: Iterable[object]) -> bool:
        """Whether the engine may keep these plugins' ranks until the ranked object changes."""
        return all(getattr(order, "stable_ranks", False) for order in orders)

    def objection(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Failure | None:
        for approver in self.approvers:
            if wait := approver.objection(group, batch):
                return Failure(wait, batch, Change.NONE)
        return None

    def rank_group(self, group: PodGroupInfo) -> Rank:
        """The first plugin without a tie decides; then its user's past usage; then its age."""
        created = group.podgroup.metadata.created if group.podgroup else 0.0
        by_plugins = [order.rank_group(group) for order in self.group_orders]
        return (*by_plugins, group.user_rank, created, group.arrival)

    def rank_pod(self, member: PodInfo) -> Rank:
        meta = member.pod.metadata
        suffix = meta.name.rpartition("-")[2]
        index = int(suffix) if suffix.isdecimal() else 0
        return (*[o.rank_pod(member) for o in self.pod_orders], index, meta.created, meta.name)
