"""Which group has the next scheduling attempt.

As in kube-scheduler, a group is either *active* or *unschedulable*. Events do not move the
unschedulable ones over wholesale. Instead, each time that a group is asked for, the best one that
could now succeed is made active. So the search ends as soon as the freed resources are used.
"""

from scheduler.engine.profile import Profile
from scheduler.engine.queueing.active import ActiveQueue
from scheduler.engine.queueing.changes import Changes
from scheduler.engine.queueing.unschedulable import Unschedulable
from scheduler.engine.quota.order import QueueRanks
from scheduler.engine.state.events import Event, NodeChanged, PluginChanged, QueuesChanged
from scheduler.engine.state.work import Failure, PodGroupInfo

_FEW_WASTED = 16
_ATTEMPTS_A_SEARCH = 4
"""A search costs about as much as so many failed attempts."""


class Pending:
    def __init__(
        self,
        profile: Profile,
        ranks: QueueRanks,
        active: ActiveQueue,
        unschedulable: Unschedulable,
    ) -> None:
        self.active = active
        self.unschedulable = unschedulable
        self._ranks = ranks
        self._stable_ranks = profile.has_stable_ranks(profile.group_orders)
        self._changes = Changes()
        self._domains_outdated = False
        self._changed_nodes: set[int] = set()
        self._placing_again: dict[PodGroupInfo, None] = {}
        self._searching = False
        """Whether the last search found a group, so that there may be more."""
        self._found: PodGroupInfo | None = None
        """The group that was returned last, if a search found it."""
        self._wasted = 0
        """How many searches since the last empty one found a group that failed, or had to wait."""

    def wake(self, event: Event) -> None:
        """Let the groups that this event can help be tried again."""
        if isinstance(event, NodeChanged):
            self.unschedulable.slots.node_changed(event.row, more_usable=event.more_usable)
        elif isinstance(event, QueuesChanged):
            self.unschedulable.slots.queues_changed()
        if self.unschedulable:
            self._changes.add(event)
            self._domains_outdated |= isinstance(event, NodeChanged | PluginChanged)
            if isinstance(event, NodeChanged) and event.more_usable:
                self._changed_nodes.add(event.row)

    def pop(self) -> PodGroupInfo | None:
        """The best group that is worth an attempt."""
        offered = self._search() if self._is_time_to_search() else []
        for each in offered:
            self.active.add(each)
        group = self.active.pop()
        self._found = group if group in offered else None
        self._wasted += bool(offered) and self._found is None
        for each in offered:  # the others stay unschedulable, and are judged again next time
            if each is group:
                self.unschedulable.remove(each)
            else:
                self.active.forget(each)
        return None if group and group.error else group  # it backs off at the next event

    def pop_placing_again(self) -> PodGroupInfo | None:
        """A group whose places a plugin has just turned down."""
        while self._placing_again:
            del self._placing_again[group := next(iter(self._placing_again))]
            if group in self.active and not group.error:
                self.active.forget(group)
                return group
        return None

    def is_idle(self) -> bool:
        """Whether `pop` is sure to return nothing."""
        return not (self.active or self._searching or self._changes.happened)

    def activate(self, group: PodGroupInfo) -> None:
        self.unschedulable.remove(group)
        self.active.add(group)
        if group.placing_again:
            self._placing_again[group] = None

    def park(
        self, group: PodGroupInfo, admission: Failure | None, placement: Failure | None
    ) -> None:
        """The group is unschedulable, for one or both of these reasons."""
        self.unschedulable.remove(group)
        self._wasted += group is self._found
        if group not in self.active:
            self.unschedulable.add(group, admission, placement)

    def rank_changed(self, group: PodGroupInfo) -> None:
        self.unschedulable.rank_changed(group)
        if group in self.active and group not in self.active.planning:
            self.active.add(group)

    def forget(self, group: PodGroupInfo) -> None:
        self.unschedulable.remove(group)
        self.active.forget(group)

    def _is_time_to_search(self) -> bool:
        """Freed resources are offered at once. Other changes wait until no group is active."""
        if self._searching or self._changes.freed:
            return True
        return self._changes.happened and not self.active

    def _search(self) -> list[PodGroupInfo]:
        """The unschedulable groups of which one may be better than every active group."""
        unschedulable, changes = self.unschedulable, self._changes
        self._changes = Changes()
        if self._domains_outdated:
            self._domains_outdated = False
            nodes, self._changed_nodes = self._changed_nodes, set()
            more_choice = unschedulable.accounts.with_more_choice(nodes)
            for group in (*unschedulable.with_other_domains(), *more_choice):
                self.activate(group)
        if unschedulable and changes.happened:
            unschedulable.apply(changes)
        if not (unschedulable and len(candidates := unschedulable.candidates())):
            self._searching, self._wasted = False, 0
            return []
        self._searching = True
        few_wasted = self._wasted < _FEW_WASTED + len(candidates) / _ATTEMPTS_A_SEARCH
        if self._stable_ranks and few_wasted:
            self._ranks.refresh()
            return unschedulable.first_of(candidates, self._ranks)
        # A plugin may rank them differently by now, or searching has cost as much as trying all.
        for group in unschedulable.all_of(candidates):
            self.activate(group)
        return []
