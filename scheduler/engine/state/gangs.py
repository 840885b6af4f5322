"""Which pods must be placed together, and which may be removed with the gang still ready."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice

from pyroclast.api.podgroup import SubGroupPolicy
from scheduler.engine.state.work import PodGroupInfo, PodInfo, Rank, SubGroup


def subgroup_policies(group: PodGroupInfo) -> list[SubGroupPolicy]:
    return group.podgroup.spec.sub_group_policy if group.podgroup else []


def subgroup_of(member: PodInfo, policies: list[SubGroupPolicy]) -> SubGroup | None:
    """By the first policy whose selector the pod matches and whose keys it all carries."""
    labels = member.pod.metadata.labels
    for index, policy in enumerate(policies):
        selected = policy.label_selector is None or policy.label_selector.matches(labels)
        if selected and all(key in labels for key in policy.match_label_keys):
            return index, tuple(labels[key] for key in policy.match_label_keys)
    return None


def confined_subgroup(member: PodInfo) -> SubGroup | None:
    """The pod's subgroup, if its network topology limits where the pod may go."""
    if member.group is None or member.subgroup is None:
        return None
    policy = subgroup_policies(member.group)[member.subgroup[0]]
    return member.subgroup if policy.network_topology else None


def is_ready(group: PodGroupInfo, without: Collection[PodInfo] = ()) -> bool:
    """Whether the placed and succeeded pods, except those in `without`, meet every minimum."""
    if group.ready - len(without) < group.min_member:
        return False
    if not _has_other_minimums(group):
        return True
    gone = set(without)
    if not subgroup_policies(group) and _live_pods_fill_roles(group, gone):
        return True
    members = (each for each in group.counted() if each not in gone)
    tally = _Tally(group, islice(members, group.min_member))  # these are usually enough
    if tally.short():
        tally.add(members)
    return not tally.short()


def has_enough_pods(group: PodGroupInfo) -> bool:
    """Whether enough pods exist to make the gang ready."""
    if group.ready + len(group.waiting) < group.min_member:
        return False
    return not (_has_other_minimums(group) and shortfall(group))


def is_below_minimum(group: PodGroupInfo) -> bool:
    """Whether some of the gang is on nodes, but not enough of it."""
    return group.live > 0 and not is_ready(group)


def minimum_batch(group: PodGroupInfo, candidates: Iterable[PodInfo]) -> list[PodInfo] | None:
    """The earliest of the candidates that together make the gang ready; None if they cannot."""
    if not _has_other_minimums(group):
        lacking = max(0, group.min_member - group.ready)
        return first if len(first := list(islice(candidates, lacking))) == lacking else None
    tally = _Tally(group, group.counted())
    units = list(_units(candidates, tally))
    batch: list[PodInfo] = []
    for wanted in (tally.completes_subgroup, tally.fills_role, tally.adds_member):
        left = []
        for unit in units:
            if wanted(unit):
                tally.add(unit)
                batch += unit
            else:
                left.append(unit)
        units = left
    return None if tally.short() else batch


def extra_batches(group: PodGroupInfo) -> Iterator[list[PodInfo]]:
    """The batches in which a ready gang's other pods start: singly, or a subgroup at a time."""
    if all(policy.sub_group_size == 1 for policy in subgroup_policies(group)):
        return ([member] for member in group.waiting.values())
    return _units(group.waiting.values(), _Tally(group, group.counted()))


def smallest_loss(member: PodInfo) -> list[PodInfo]:
    """What must be evicted with this pod: only itself, else its subgroup, else its gang."""
    group = member.group
    if group is None:
        return [member]
    loss = [member]
    size = subgroup_policies(group)[member.subgroup[0]].sub_group_size if member.subgroup else 1
    if size > 1:
        peers = [each for each in group.counted() if each.subgroup == member.subgroup]
        if len(peers) <= size:
            loss = [each for each in peers if each.uid in group.placed]
    if is_ready(group, without=loss):
        return loss
    return [each for each in group.placed.values() if not each.leaving]


def still_waiting(group: PodGroupInfo, batch: Iterable[PodInfo]) -> bool:
    """Whether none of a batch's pods has been placed or removed since it was put together."""
    return all(member.stand_in or group.waiting.get(member.uid) is member for member in batch)


def sort_waiting(group: PodGroupInfo, rank: Callable[[PodInfo], Rank]) -> None:
    if not group.waiting_sorted:
        group.waiting = {m.uid: m for m in sorted(group.waiting.values(), key=rank)}
        group.waiting_sorted = True


def shortfall(group: PodGroupInfo) -> str:
    """In words, the first minimum that the existing pods cannot meet."""
    return _Tally(group, [*group.counted(), *group.waiting.values()]).short()


def _live_pods_fill_roles(group: PodGroupInfo, gone: Collection[PodInfo]) -> bool:
    for role, minimum in group.role_minimums.items():
        lost = sum(member.role == role for member in gone) if gone else 0
        if group.live_roles[role] - lost < minimum:
            return False
    return True


def _has_other_minimums(group: PodGroupInfo) -> bool:
    """Whether it has a minimum for some task or subgroup, besides `minMember`."""
    return bool(group.role_minimums or (group.podgroup and group.podgroup.spec.sub_group_policy))


class _Tally:
    def __init__(self, group: PodGroupInfo, members: Iterable[PodInfo]) -> None:
        self._group = group
        self._policies = subgroup_policies(group)
        self._count = 0
        self._roles: Counter[str] = Counter()
        self._subgroups: Counter[SubGroup] = Counter()
        self._complete: Counter[int] = Counter()
        self.add(members)

    def add(self, members: Iterable[PodInfo]) -> None:
        for member in members:
            self._count += 1
            self._roles[member.role] += 1
            if member.subgroup:
                self._subgroups[member.subgroup] += 1
                self._complete[member.subgroup[0]] += self.lacking(member.subgroup) == 0

    def lacking(self, subgroup: SubGroup) -> int:
        """Negative once the subgroup has more than its size."""
        return self._policies[subgroup[0]].sub_group_size - self._subgroups[subgroup]

    def completes_subgroup(self, unit: list[PodInfo]) -> bool:
        subgroup = unit[0].subgroup
        if subgroup is None or self.lacking(subgroup) <= 0:
            return False
        return self._complete[subgroup[0]] < self._policies[subgroup[0]].min_sub_groups

    def fills_role(self, unit: list[PodInfo]) -> bool:
        minimums = self._group.role_minimums
        return self._may_join(unit) and any(
            self._roles[member.role] < minimums.get(member.role, 0) for member in unit
        )

    def adds_member(self, unit: list[PodInfo]) -> bool:
        return self._count < self._group.min_member and self._may_join(unit)

    def short(self) -> str:
        if self._count < self._group.min_member:
            return f"{self._count} of the {self._group.min_member} pods that must start together"
        for role, minimum in self._group.role_minimums.items():
            if self._roles[role] < minimum:
                return f"{self._roles[role]} of the {minimum} pods that task {role} needs"
        for index, policy in enumerate(self._policies):
            if self._complete[index] < policy.min_sub_groups:
                count = f"{self._complete[index]} of the {policy.min_sub_groups}"
                return f"{count} complete subgroups that {policy.name} needs"
        return ""

    def _may_join(self, unit: list[PodInfo]) -> bool:
        return unit[0].subgroup is None or len(unit) >= self.lacking(unit[0].subgroup)


def _units(members: Iterable[PodInfo], tally: _Tally) -> Iterator[list[PodInfo]]:
    """The members in order, with those that together complete a subgroup as one unit."""
    gathered: defaultdict[SubGroup, list[PodInfo]] = defaultdict(list)
    for member in members:
        if member.subgroup is None:
            yield [member]
            continue
        peers = gathered[member.subgroup]
        peers.append(member)
        lacking = tally.lacking(member.subgroup)
        if len(peers) == lacking:
            yield list(peers)
        elif lacking <= 0:
            yield [member]
