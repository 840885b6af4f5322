"""Another package's plugins, written from the documentation of the first release.

Never adapt this file to the engine. If it stops working, so do the plugins that users have.
"""

from collections import Counter

import numpy as np

from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.protocols import Check, Plugin


def annotation(group, name):
    return group.podgroup.metadata.annotations.get(name) if group.podgroup else None


class NewestFirst(Plugin):
    def rank_group(self, group):
        return (-group.arrival,)


class Ageing(Plugin):
    """A group goes first once it has waited for as long as it says that it can."""

    def rank_group(self, group):
        bearable = float(annotation(group, "bearable") or "inf")
        return (self.cluster.now - group.waiting_since < bearable,)


class Shifts(Plugin):
    """The queues `day` and `night` take turns at going first, a hundred seconds each."""

    def rank_queue(self, queue):
        return (queue.name != ("day", "night")[int(self.cluster.now // 100) % 2],)


class NotBefore(Plugin):
    def concerns(self, member):
        return "not-before" in member.pod.metadata.annotations

    def check_pod(self, member):
        when = float(member.pod.metadata.annotations["not-before"])
        if self.cluster.now < when:
            self.cluster.retry_at(when)
            yield Check("while it is too early", np.zeros(self.cluster.nodes.size, bool))


class Maintenance(Plugin):
    """Keeps pods off the nodes that a ConfigMap names."""

    watches = (CONFIG_MAPS,)

    def changed(self, resource, old, new):
        return resource is CONFIG_MAPS

    def concerns(self, member):
        return True

    def check_pod(self, member):
        closed = {name for each in self.cluster.objects(CONFIG_MAPS).values() for name in each.data}
        names, size = self.cluster.nodes.names, self.cluster.nodes.size
        passes = np.zeros(size, bool)
        passes[: len(names)] = [name not in closed for name in names]
        yield Check("under maintenance", passes)


class Licences(Plugin):
    """Only so many pods with the label `licensed` may run, whoever has placed them."""

    def __init__(self, cluster, arguments):
        super().__init__(cluster, arguments)
        self.most = arguments.number("licences", 1)
        self.used = 0

    def track(self, member, sign):
        self.used += sign * ("licensed" in member.pod.metadata.labels)

    def refusal(self, group, batch):
        if self.used > self.most and any("licensed" in m.pod.metadata.labels for m in batch):
            return Wait(Cause.QUEUE_LIMIT, f"No licence is left for {group.key}.")
        return None


class OfficeHours(Plugin):
    """A limit that ends with time."""

    def __init__(self, cluster, arguments):
        super().__init__(cluster, arguments)
        self.opens = float(arguments.text("opens", "0"))

    def refusal(self, group, batch):
        if self.cluster.now >= self.opens:
            return None
        self.cluster.retry_at(self.opens)
        return Wait(Cause.CONSTRAINTS, "The office is closed.")


class NeedsCompany(Plugin):
    """A pod with the label `shy` goes only where another pod is."""

    def concerns(self, member):
        return "shy" in member.pod.metadata.labels

    def check_pod(self, member):
        rows = range(self.cluster.nodes.size)
        yield Check("without company", np.array([bool(self.cluster.on_node[row]) for row in rows]))


class HalfFull(Plugin):
    """Fills no node's CPU beyond half, and prefers the largest node."""

    def check_shape(self, shape, rows):
        nodes = self.cluster.nodes
        left = nodes.free["cpu"][rows] - shape.request.get("cpu", 0)
        yield Check("more than half full", 2 * left >= nodes.allocatable["cpu"][rows])

    def score_shape(self, shape, rows):
        return 1000.0 * self.cluster.nodes.allocatable["cpu"][rows]


class NeverAlone(Plugin):
    """Arranges a group with the annotation `beside` only while that other group runs."""

    def arrange(self, group, batch, settle, cost):
        other = annotation(group, "beside")
        runs = other is None or any(
            each.key == other and each.live for each in self.cluster.groups.values()
        )
        return runs and settle(batch, None)

    def obstacle(self, group, batch, settle):
        return None


class Forecast(Plugin):
    """Admits work for the CPUs that a ConfigMap says are on order."""

    watches = (CONFIG_MAPS,)

    def changed(self, resource, old, new):
        return resource is CONFIG_MAPS

    def headroom(self):
        orders = self.cluster.objects(CONFIG_MAPS).values()
        return {"cpu": sum(1000 * int(each.data["cpu"]) for each in orders)}


class Tenure(Plugin):
    """No pod is evicted in its first minute."""

    def spares(self, victims):
        safe_until = max(member.started for member in victims) + 60
        if self.cluster.now < safe_until:
            self.cluster.retry_at(safe_until)
        return self.cluster.now < safe_until


class Tally(Plugin):
    """Remembers across restarts how many pods each queue has started, and favours the fewest."""

    def __init__(self, cluster, arguments):
        super().__init__(cluster, arguments)
        self.started = Counter()

    def prepare(self, member):
        self.started[member.group.queue.name] += 1
        return ()

    def rank_queue(self, queue):
        return (self.started[queue.name],)

    def record(self):
        return dict(self.started)

    def recall(self, record):
        self.started = Counter(record)
