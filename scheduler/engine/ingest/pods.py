"""Taking in pods and PodGroups, and keeping the ledger true to them."""

from itertools import count

from pyroclast.api import names
from pyroclast.api.core import PRIORITY_CLASSES
from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.meta import ObjectMeta
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, GroupPhase, PodGroup, Verdict
from pyroclast.api.quantity import QuantityError, amounts
from pyroclast.api.stages import LATER_STAGES, Stage, decode_stages
from pyroclast.gpus.annotations import AnnotationError, Assignment, decode_assignment
from scheduler.devices.vgpu.requests import gpu_tags, least_gpu_charge
from scheduler.engine.decisions import Notice
from scheduler.engine.ingest.nodes import NodeHandler
from scheduler.engine.parts import Parts
from scheduler.engine.state import gangs
from scheduler.engine.state.shapes import Shapes
from scheduler.engine.state.timers import Timers
from scheduler.engine.state.work import NOWHERE, LaterStage, PodGroupInfo, PodInfo

_SHUN_FOR = 60.0
_QUOTA_SPELLINGS = ("requests.", "limits.", "count/")


class PodHandler:
    def __init__(self, parts: Parts, inventory: NodeHandler, scheduler_names: tuple[str, ...]):
        self.timers: Timers[str] = Timers()
        """When each node that refused a pod is back in favour."""
        self._cluster = parts.cluster
        self._profile = parts.profile
        self._reservations = parts.reservations
        self._quota = parts.quota
        self._binder = parts.binder
        self._repair = parts.repair
        self._decide = parts.decide
        self._inventory = inventory
        self._names = scheduler_names
        self._shapes = Shapes(parts.cluster.cards.dialects, parts.profile.sharing)
        self._arrivals = count()
        self._garbled: dict[str, int] = {}

    def group(self, key: str) -> PodGroupInfo:
        if key not in self._cluster.groups:
            self._cluster.groups[key] = PodGroupInfo(key, next(self._arrivals))
            self._cluster.groups[key].waiting_since = self._cluster.now
        return self._cluster.groups[key]

    def podgroup_changed(self, key: str, podgroup: PodGroup | None) -> None:
        group = self.group(key)
        old, group.podgroup = group.podgroup, podgroup
        if podgroup is None:
            group.admitted, group.minimum, group.wait = False, {}, None
            self._cluster.recharge(group)
            self._cluster.eased = True
        elif old is None:
            self._adopt(group, podgroup)
        elif (old.spec, old.metadata.annotations) == (podgroup.spec, podgroup.metadata.annotations):
            return
        else:
            if old.spec != podgroup.spec:
                self._reservations.displace(self._reservations.by_group.get(group))
            if old.queue != podgroup.queue:
                self._reservations.displace(self._reservations.stages.get(group))
            self._cluster.eased |= bool(group.placed)
        if _stages_text(old) != _stages_text(podgroup):
            self._read_stages(group)
        self.reread(group)

    def reread(self, group: PodGroupInfo) -> None:
        """Work out again all that follows from the group's PodGroup."""
        self._cluster.touched[group] = None
        if (podgroup := group.podgroup) is None:
            return
        spec, gang = podgroup.spec, self._profile.settings.gangs
        self._cluster.queues.move(group, self._cluster.queues.named(podgroup.queue))
        group.min_member = max(1, spec.min_member) if gang else 1
        by_role = gang and sum(spec.min_task_member.values()) <= spec.min_member
        group.role_minimums = spec.min_task_member if by_role else {}
        self._read_priority(group, spec.priority_class_name)
        self._read_minimum(group, podgroup)
        group.run_time = _seconds(podgroup.metadata.annotations.get(names.RUNNING_ESTIMATE))
        template = podgroup.metadata.annotations.get(names.TEMPLATE_HASH)
        size = (group.min_member, frozenset(group.min_resources.items()))
        group.kind = (podgroup.queue, group.priority, group.namespace, template, size)
        for member in group.members.values():
            member.subgroup = gangs.subgroup_of(member, spec.sub_group_policy)
        self._cluster.recharge(group)

    def reread_all(self) -> None:
        for group in self._cluster.groups.values():
            self.reread(group)

    def pod_changed(self, pod: Pod, *, gone: bool) -> None:
        member = self._cluster.members.get(pod.metadata.uid)
        if member and (gone or (member.group.key if member.group else None) != pod.group_key):
            self._remove(member)
            member = None
        if not gone:
            self._update(member or self._add(pod), pod)

    def unplace(self, member: PodInfo) -> None:
        """Take back a placement whose bind did not happen."""
        if member.row != NOWHERE and not member.bound:
            self._binder.forget(member)
            self._vacate(member)
            member.sent = member.leaving = False
            self._update(member, member.pod)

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
        group.priority = chosen.value if chosen and self._profile.settings.priorities else 0
        group.may_evict = chosen is None or chosen.preemption_policy != "Never"

    def _read_minimum(self, group: PodGroupInfo, podgroup: PodGroup) -> None:
        try:
            group.min_resources, group.problem = amounts(podgroup.spec.min_resources), ""
        except QuantityError as error:
            group.min_resources, group.problem = {}, f"spec.minResources: {error}"
        written = group.min_resources.items()
        minimum = {n: v for n, v in written if v > 0 and not n.startswith(_QUOTA_SPELLINGS)}
        for dialect in self._cluster.cards.dialects if self._profile.sharing.enabled else ():
            smallest = self._cluster.smallest_card(dialect)
            minimum = least_gpu_charge(minimum, group.min_member, dialect, smallest)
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
            message = f"No room is kept for later stages. Annotation {LATER_STAGES}: {error}."
            self._decide(Notice(POD_GROUPS, group.podgroup, "Unreadable", message))
            return
        for stage in stages:
            stand_ins = self._stand_ins(group, stage)
            group.later[stage.task] = LaterStage(stand_ins, tuple(stage.after), stage.beside)

    def _stand_ins(self, group: PodGroupInfo, stage: Stage) -> list[PodInfo]:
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
            member.tags = gpu_tags(pod, self._profile.sharing) if shape.cards else ()
            members.append(member)
        return members

    def _add(self, pod: Pod) -> PodInfo:
        uid = pod.metadata.uid
        member = self._cluster.members[uid] = PodInfo(uid, pod, self._shapes.of(pod))
        member.ours = pod.spec.scheduler_name in self._names
        if member.shape.cards:
            member.tags = gpu_tags(pod, self._profile.sharing)
        if key := pod.group_key:
            member.group = self.group(key)
            member.group.members[uid] = member
        for learner in self._profile.learners:
            self._cluster.tell(learner.learn, member)
        return member

    def _update(self, member: PodInfo, pod: Pod) -> None:
        group = member.group
        if member.row != NOWHERE:
            self._update_placed(member, pod)
        elif group:
            group.strike(member)
        if member.row == NOWHERE and member.pod is not pod:
            member.shape = self._shapes.of(pod)
        if member.row == NOWHERE:
            member.role = pod.metadata.annotation_or_label(names.TASK_SPEC) or ""
        member.pod = pod
        if member.row == NOWHERE and member.bound and not pod.finished:
            self._occupy(member)
        if group:
            self._file(member, group)
        self._binder.observe(member)

    def _update_placed(self, member: PodInfo, pod: Pod) -> None:
        """Leaves the pod on the ledger only if nothing that is counted there has changed."""
        was, node = member.pod, pod.spec.node_name
        going = _going(member, pod)
        if pod.finished or (going and not node and not member.sent):
            member.pod = pod
            self._end(member)
            if pod.refused_by_kubelet:
                self._shun(node)
        elif node and (
            node != self._cluster.nodes.names[member.row]
            or was.metadata.labels != pod.metadata.labels
            or self._shapes.of(pod) is not member.shape
        ):
            self._vacate(member)
        else:
            if pod.status.start_time:
                member.started = pod.status.start_time.timestamp()
            if going and not member.leaving:
                self._repair.lose(member)
                self._cluster.mark_leaving(member)

    def _file(self, member: PodInfo, group: PodGroupInfo) -> None:
        pod = member.pod
        member.subgroup = gangs.subgroup_of(member, gangs.subgroup_policies(group))
        if pod.status.phase == "Succeeded":
            group.succeeded[member.uid] = member
        idle = member.row == NOWHERE and not (member.bound or pod.finished or pod.terminating)
        if idle and member.ours and not pod.spec.scheduling_gates:
            group.enlist(member)
        if member.ours:
            self._quota.usable.note(member)
        group.has_run |= member.bound
        self._cluster.touched[group] = None

    def _occupy(self, member: PodInfo) -> None:
        pod, cluster = member.pod, self._cluster
        row = cluster.row(pod.spec.node_name)
        member.leaving |= _going(member, pod)
        start = pod.status.start_time
        member.started = start.timestamp() if start else member.started or cluster.now
        cluster.place(member, row, cluster.cards.as_charged(row, self._assignment(member, row)))
        self._repair.seen_bound(member)
        self._cluster.landed = True
        self._quota.shares_stale |= member.group is None

    def _assignment(self, member: PodInfo, row: int) -> Assignment:
        """Only a pod that asks for cards can hold any, whatever its annotations say."""
        ask = member.shape.cards
        text = member.pod.metadata.annotations.get(ask.dialect.assigned) if ask else None
        if ask is None or text is None:
            return ()
        try:
            return decode_assignment(text)
        except AnnotationError as error:
            self._garbled[member.uid] = row
            self._cluster.cards.closed[row] += 1
            message = (
                f"Its node's cards are out of use while it runs. {ask.dialect.assigned}: {error}."
            )
            self._decide(Notice(PODS, member.pod, "BadDeviceAnnotation", message))
            return ()

    def _end(self, member: PodInfo) -> None:
        ours_to_lose = not member.leaving or self._repair.misses(member)
        if member.pod.status.phase != "Succeeded" and ours_to_lose:
            self._repair.lose(member)
        self._vacate(member)

    def _vacate(self, member: PodInfo) -> None:
        row = member.row
        self._reservations.pod_gone(member)
        self._cluster.remove(member)
        if self._garbled.pop(member.uid, None) is not None:
            self._cluster.cards.closed[row] -= 1
        self._inventory.tidy(row)
        self._cluster.eased = True

    def _remove(self, member: PodInfo) -> None:
        self._binder.forget(member)
        if member.row != NOWHERE:
            self._end(member)
        del self._cluster.members[member.uid]
        self._quota.usable.forget(member)
        if group := member.group:
            group.strike(member)
            group.succeeded.pop(member.uid, None)
            del group.members[member.uid]
            self._cluster.touched[group] = None

    def _shun(self, name: str) -> None:
        if (row := self._cluster.nodes.rows.get(name)) is not None:
            self._cluster.nodes.shunned[row] = True
            self.timers.set(name, self._cluster.now + _SHUN_FOR)

    def stop_shunning(self) -> None:
        nodes = self._cluster.nodes
        for name in self.timers.expired(self._cluster.now):
            if (row := nodes.rows.get(name)) is not None:
                nodes.shunned[row] = False
                nodes.touch(row)


def _stages_text(podgroup: PodGroup | None) -> str:
    return podgroup.metadata.annotations.get(LATER_STAGES, "") if podgroup else ""


def _going(member: PodInfo, pod: Pod) -> bool:
    return pod.terminating or (names.RELEASED in pod.metadata.annotations and member.of_job)


def _seconds(text: str | None) -> float | None:
    try:
        seconds = parse_duration(text) if text else 0
    except DurationError:
        return None
    return seconds if seconds > 0 else None
