"""Takes in PodGroups: their queue, priority, minimums and later stages."""

import math
from collections.abc import Callable
from itertools import count

from pyroclast.api import names
from pyroclast.api.core import PRIORITY_CLASSES
from pyroclast.api.meta import ObjectMeta
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import POD_GROUPS, GroupPhase, PodGroup, Verdict
from pyroclast.api.quantity import QuantityError, amounts
from pyroclast.api.run_times import estimated_seconds
from pyroclast.api.stages import LATER_STAGES, Stage, decode_stages
from pyroclast.api.submitter import charged_to
from pyroclast.api.wording import GPU_MEMORY
from scheduler.engine.binding.repair import Repair
from scheduler.engine.decisions import Decision, Notice
from scheduler.engine.ingest.first_shapes import FirstShapes
from scheduler.engine.ingest.orphans import Orphans
from scheduler.engine.profile import Profile
from scheduler.engine.quota import entry
from scheduler.engine.reservations.reservations import Reservations, runs_into_downtime
from scheduler.engine.state import gangs
from scheduler.engine.state.accounts import users_account
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged, GroupOutdated, QuotaFreed, UsageChanged
from scheduler.engine.state.shapes import Shape, Shapes
from scheduler.engine.state.work import LaterStage, PodGroupInfo, PodInfo

_QUOTA_SPELLINGS = ("requests.", "limits.", "count/")


class GroupHandler:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        shapes: Shapes,
        reservations: Reservations,
        repair: Repair,
        decide: Callable[[Decision], None],
    ) -> None:
        self._cluster = cluster
        self._profile = profile
        self._shapes = shapes
        self._reservations = reservations
        self._repair = repair
        self._decide = decide
        self.orphans = Orphans(cluster)
        self._arrivals = count()
        self._first_shapes = FirstShapes(shapes)

    def get_or_create(self, key: str) -> PodGroupInfo:
        if key not in self._cluster.groups:
            self._cluster.groups[key] = PodGroupInfo(key, next(self._arrivals))
            self._cluster.groups[key].waiting_since = self._cluster.now
        return self._cluster.groups[key]

    def changed(self, key: str, podgroup: PodGroup | None) -> None:
        group = self.get_or_create(key)
        old, group.podgroup = group.podgroup, podgroup
        if podgroup is None:
            self._charge_may_fall(group)
            group.admitted, group.minimum, group.wait = False, {}, None
            self._cluster.recharge(group)
        elif old is None:
            self._adopt(group, podgroup)
        elif (old.spec, old.metadata.annotations) == (podgroup.spec, podgroup.metadata.annotations):
            return
        else:
            if old.spec != podgroup.spec:
                self._reservations.displace(self._reservations.by_group.get(group))
            if old.queue != podgroup.queue:
                self._reservations.displace(self._reservations.stages.get(group))
        if _stages_text(old) != _stages_text(podgroup):
            self._read_stages(group)
        self.read_again(group)

    def read_again(self, group: PodGroupInfo) -> None:
        """Work out again all that follows from the group's PodGroup."""
        self._cluster.emit(GroupChanged(group))
        self.orphans.review(group)
        if (podgroup := group.podgroup) is None:
            return
        spec, gang = podgroup.spec, self._profile.settings.gangs
        self._charge_may_fall(group)
        group.user = charged_to(podgroup.metadata)
        self._cluster.queues.move(group, queue := self._cluster.queues.named(podgroup.queue))
        group.rules = queue.rules
        if self._cluster.link_accounts(group):
            self._reservations.accounts_changed(group)
        kinds = self._cluster.choosing.values()
        unnamed = {name for name in queue.stated() if any(kind.charges(name) for kind in kinds)}
        by_shapes = unnamed or group.gpu_models is not None
        group.first_shapes = self._first_shapes(podgroup) if by_shapes else None
        group.min_member = max(1, spec.min_member) if gang else 1
        by_role = gang and sum(spec.min_task_member.values()) <= spec.min_member
        group.role_minimums = spec.min_task_member if by_role else {}
        self._read_priority(group, spec.priority_class_name)
        self._read_minimum(group, podgroup, unnamed)
        if not (by_shapes or group.admitted or GPU_MEMORY.isdisjoint(group.minimum)):
            group.first_shapes = self._first_shapes(podgroup)
        self._read_run_time(group, podgroup)
        template = podgroup.metadata.annotations.get(names.TEMPLATE_HASH)
        size = (group.min_member, frozenset(group.min_resources.items()))
        user = group.user if users_account(group) else ""
        group.kind = (podgroup.queue, group.priority, group.namespace, template, size, user)
        if self._cluster.downtime.by_row:
            self._read_downtime(group)
        if shaping := self._profile.shaping_annotations:  # a Job hands these on to its pods
            group.kind = group.kind, *map(podgroup.metadata.annotations.get, shaping)
        if group.refusal:
            group.kind = group.kind, group.refusal.summary
        if group.vetoed:
            group.kind = group.kind, group.key
        for member in group.members.values():
            member.subgroup = gangs.subgroup_of(member, spec.sub_group_policy)
        self._cluster.recharge(group)
        if group.placed:
            self._cluster.emit(UsageChanged(group.queue))

    def outdate_all(self) -> None:
        for group in self._cluster.groups.values():
            self._cluster.emit(GroupOutdated(group))

    def read_templates_again(self) -> None:
        """The pods that groups have yet to get may ask for other devices than before."""
        self._first_shapes = FirstShapes(self._shapes)
        for group in self._cluster.groups.values():
            if group.later:
                before = _stage_shapes(group), group.later
                self._read_stages(group)
                if _stage_shapes(group) == before[0]:
                    group.later = before[1]
                else:
                    self._reservations.displace(self._reservations.stages.get(group))
            if group.later or group.first_shapes:
                self._cluster.emit(GroupOutdated(group))

    def _read_downtime(self, group: PodGroupInfo) -> None:
        """Groups that maintenance keeps off different nodes are not equal."""
        cluster, downtime = self._cluster, self._cluster.downtime
        group.kind = group.kind, downtime.overlaps(cluster.now, group.run_time)
        if due := downtime.next_overlap(cluster.now, group.run_time):
            cluster.timers.set(GroupOutdated(group), due)
        reservation = self._reservations.by_group.get(group)
        if reservation and runs_into_downtime(reservation.plan, cluster):
            self._reservations.displace(reservation)

    def _charge_may_fall(self, group: PodGroupInfo) -> None:
        if group.placed and group.queue:
            self._cluster.emit(QuotaFreed(group.queue))
            self._cluster.emit(UsageChanged(group.queue))

    def _adopt(self, group: PodGroupInfo, podgroup: PodGroup) -> None:
        self._repair.adopt(group)
        stated = [each for each in podgroup.status.conditions if each.type == Verdict.ADMITTED]
        group.admitted = (
            stated[0].status == "True" if stated else podgroup.phase != GroupPhase.PENDING
        )
        group.waiting_since = min(podgroup.metadata.created or self._cluster.now, self._cluster.now)
        group.pod_limit = podgroup.pod_limit
        completed = podgroup.phase == GroupPhase.COMPLETED
        group.has_run = bool(group.placed or podgroup.verdict(Verdict.SCHEDULED) or completed)

    def _read_priority(self, group: PodGroupInfo, name: str) -> None:
        classes = self._cluster.objects(PRIORITY_CLASSES)
        chosen = classes.get(name) or next((c for c in classes.values() if c.global_default), None)
        caps = (classes[n].value if n in classes else 0 for n in group.rules.max_priorities)
        value, highest = chosen.value if chosen else 0, min(caps, default=math.inf)
        group.priority = int(min(value, highest)) if self._profile.settings.priorities else 0
        group.top_priority = value >= highest
        group.may_evict = chosen is None or chosen.preemption_policy != "Never"

    def _read_run_time(self, group: PodGroupInfo, podgroup: PodGroup) -> None:
        """Work that declares no run time is taken to run until its queue's time limit."""
        declared = estimated_seconds(podgroup.metadata.annotations.get(names.RUNNING_ESTIMATE))
        group.run_time = min(filter(None, (declared, group.rules.max_run_time)), default=None)
        group.refusal = entry.refusal(group, declared)
        if group.run_time:
            self._cluster.timed.update(group.placed)

    def _read_minimum(self, group: PodGroupInfo, podgroup: PodGroup, unnamed: set[str]) -> None:
        """Pods do not name the `unnamed` resources, so those come from the shapes of its pods."""
        try:
            group.min_resources, group.problem = amounts(podgroup.spec.min_resources), ""
        except QuantityError as error:
            group.min_resources, group.problem = {}, f"spec.minResources: {error}"
        written = group.min_resources.items()
        minimum = {n: v for n, v in written if v > 0 and not n.startswith(_QUOTA_SPELLINGS)}
        for kind in self._cluster.device_kinds:
            minimum = kind.least_minimum(minimum, group.min_member)
        if unnamed and group.first_shapes:
            first = self._cluster.least_total(group.first_shapes)
            minimum |= {
                name: max(first.get(name, 0), minimum.get(name, 0)) for name in sorted(unnamed)
            }
        in_force = self._profile.settings.gangs and self._profile.settings.enqueue
        group.minimum = {name: value for name, value in minimum.items() if value > 0 and in_force}

    def _read_stages(self, group: PodGroupInfo) -> None:
        group.later = {}
        text = _stages_text(group.podgroup)
        if not (text and group.podgroup and self._profile.settings.gangs):
            return
        try:
            stages = decode_stages(text)
        except ValueError as error:
            message = f"Nothing is reserved for later stages. Annotation {LATER_STAGES}: {error}."
            self._decide(Notice(POD_GROUPS, group.podgroup, "Unreadable", message))
            return
        for stage in stages:
            stand_ins = self.stand_ins(group, stage)
            group.later[stage.task] = LaterStage(stand_ins, tuple(stage.after), stage.beside)

    def stand_ins(self, group: PodGroupInfo, stage: Stage) -> list[PodInfo]:
        given = stage.template.metadata
        members: list[PodInfo] = []
        annotations = given.annotations | {names.GROUP_NAME: group.key.partition("/")[2]}
        for index in range(stage.pods):
            metadata = ObjectMeta(
                name=f"{given.labels.get(names.JOB_NAME, '')}-{stage.task}-{index}",
                namespace=group.namespace,
                uid=f"{group.key}/{stage.task}/{index}",
                labels=given.labels,
                annotations=annotations,
            )
            pod = Pod(metadata=metadata, spec=stage.template.spec)
            shape = members[0].shape if members else self._shapes.of(pod)
            member = PodInfo(metadata.uid, pod, shape, group, role=stage.task, stand_in=True)
            for kind in shape.devices:
                kind.note_pod(member)
            members.append(member)
        return members


def _stage_shapes(group: PodGroupInfo) -> list[Shape]:
    return [member.shape for stage in group.later.values() for member in stage.stand_ins[:1]]


def _stages_text(podgroup: PodGroup | None) -> str:
    return podgroup.metadata.annotations.get(LATER_STAGES, "") if podgroup else ""
