"""The checker's rules for cordoned GPUs and maintenance. It imports nothing of Pyroclast.

A scheduler with a stalled watch may act on any earlier version of a Node. So a bind is wrong only
if every version of that Node so far forbade it. The workload has a GPU and a node that always do.
"""

from datetime import datetime

from tests.faults import world as w

CORDONED_GPUS = "pyroclast.io/cordoned-gpus"
MAINTENANCE = "pyroclast.io/maintenance"


class OutOfUse:
    def __init__(self):
        self._cordoned = {}
        self._windows = {}

    def node_changed(self, node):
        name = w.name(node)
        for always, key in ((self._cordoned, CORDONED_GPUS), (self._windows, MAINTENANCE)):
            listed = set(w.note(node, key, "").split())
            always[name] = always.get(name, listed) & listed

    def violations(self, pod, at):
        """For a pod that has just been bound."""
        node = w.node_of(pod)
        for card, _, _ in w.assigned(pod):
            if card in self._cordoned.get(node, ()):
                yield f"cordon: pod {w.name(pod)} was given card {card}"
        for window in self._windows.get(node, ()):
            start, end = (datetime.fromisoformat(each).timestamp() for each in window.split("/"))
            if start <= at < end:
                yield f"maintenance: pod {w.name(pod)} was bound to node {node}"
