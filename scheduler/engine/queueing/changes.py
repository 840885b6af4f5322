"""Events, gathered by what they can cure."""

from dataclasses import dataclass, field

from scheduler.engine.state import events
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import Change


@dataclass
class Changes:
    """What has happened since the unschedulable groups were last looked at."""

    everywhere: Change = Change.NONE
    """The changes that concern every group."""
    freed_nodes: set[int] = field(default_factory=set)
    freed_quota: dict[QueueNode, None] = field(default_factory=dict)
    moved_lines: dict[QueueNode, None] = field(default_factory=dict)
    namespaces: set[str] = field(default_factory=set)
    new_victims: dict[QueueNode, None] = field(default_factory=dict)
    """The queues in which other pods than before might be preempted."""
    happened: bool = False
    freed: bool = False
    """Whether there may be new resources, which must be offered to the groups in their order."""

    def add(self, event: events.Event) -> None:
        match event:
            case events.ResourcesFreed(row):
                self.freed_nodes.add(row)
                self.freed = True
            case events.QuotaFreed(queue):
                self.freed_quota.update(dict.fromkeys(queue.path))
                self.everywhere |= Change.USAGE
                self.freed = True
            case events.PodsMoved():
                self.everywhere |= Change.PODS
            case events.UsageChanged(queue):
                self.everywhere |= Change.USAGE
                self.new_victims.update({queue: None} if queue else {})
            case events.SharesChanged():
                self.everywhere |= Change.SHARES
            case events.LineMoved(queue):
                self.moved_lines[queue] = None
            case events.NodeChanged(_, more_usable):
                self.everywhere |= Change.NODES if more_usable else Change.PODS
                self.freed |= more_usable
            case events.NamespaceQuotaFreed(namespace):
                self.namespaces.add(namespace)
                self.freed = True
            case events.PluginChanged():
                self.everywhere |= Change.PLUGINS
                self.freed = True
            case events.QueuesChanged():
                self.everywhere |= Change.QUOTA | Change.SHARES | Change.USAGE
                self.freed = True
            case events.EvictionBackoffOver():
                pass
            case _:
                return
        self.happened = True
