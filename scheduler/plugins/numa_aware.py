"""Keeps pods with exclusive CPUs to the nodes whose kubelet will admit them."""

from collections.abc import Iterable

import numpy as np

from pyroclast.api.numatopology import NUMATOPOLOGIES
from pyroclast.api.references import MOST_NAMED, Ref
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.arrays import Rows, Scores
from scheduler.config.arguments import Arguments
from scheduler.devices.kind import DeviceKind
from scheduler.devices.numa.kind import ExclusiveCpus
from scheduler.devices.numa.kubelet import Policy
from scheduler.devices.numa.ledger import UNREADABLE
from scheduler.devices.numa.nodes import Pinned
from scheduler.devices.numa.requests import CpuRequest
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.naming import subject_of
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodInfo


class NumaAware(Plugin):
    """Sends a pod with exclusive CPUs only to a node whose kubelet will admit it, and enforces a
    task's `topologyPolicy`.

    Arguments:
        weight: Multiplies the score, which is 100 divided by the number of NUMA nodes that the pod
            would span.
    """

    watches = (NUMATOPOLOGIES,)

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._weight = arguments.number("weight", 1)
        self._is_on = arguments.switch("Predicate")
        cpus = ExclusiveCpus(cluster.nodes.rows)
        self._ledger = cpus.ledger
        self._kind: DeviceKind[CpuRequest, Pinned] = cpus

    def parts(self) -> Iterable[object]:
        return (self._kind, self) if self._is_on else ()

    def score_shape(self, shape: Shape, rows: Rows) -> Scores | None:
        """A pod that names a policy prefers the node on which it spans the fewest NUMA nodes."""
        request: CpuRequest | None = shape.devices.get(self._kind)
        if not (request and request.policy and request.total and self._weight):
            return None
        if request.policy is Policy.SINGLE_NUMA_NODE and len(request.containers) == 1:
            return None
        numbers = np.arange(self.cluster.nodes.size)[rows].tolist()
        spans = [sum(map(bool, self._ledger.choose(request, row) or ())) for row in numbers]
        scores: Scores = 100 * self._weight / np.maximum(spans, 1)
        return scores

    def blocks(self, member: PodInfo) -> Wait | None:
        """Says what is missing, when no node has the policy that the pod names."""
        request: CpuRequest | None = member.shape.devices.get(self._kind)
        nodes, ledger = self.cluster.nodes, self._ledger
        if not (request and request.policy and nodes.present.any()):
            return None
        if (ledger.policy[nodes.present] == request.policy).any():
            return None
        remedies = [Remedy(Action.CORRECT_TEMPLATE), Remedy(Action.ADD_NODES)]
        if len(unreadable := np.flatnonzero(nodes.present & (ledger.policy == UNREADABLE))):
            but = "no node with a readable Numatopology has it"
            names = sorted(nodes.names[row] for row in unreadable.tolist())
            named = tuple(Ref("Node", name) for name in names[:MOST_NAMED])
            remedies.insert(0, Remedy(Action.SEE_EVENTS, named, more=len(names) > len(named)))
        elif not ledger.reported[nodes.present].any():
            but = "no node has a Numatopology, which Volcano's resource-exporter writes"
        elif others := sorted(set(ledger.policy[nodes.present].tolist()) - {Policy.NONE}):
            but = f"the nodes have only {' or '.join(Policy(each).spelling for each in others)}"
        else:
            but = "no node's kubelet has it together with the CPU manager policy static"
        needs = f"{subject_of(member)} needs the topology policy {request.policy.spelling}"
        return Wait(Cause.NEVER_FITS, f"{needs}, and {but}.", remedies=tuple(remedies))
