"""Which pods on a node are in the way of a pod that does not fit there."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from scheduler.arrays import Ints
from scheduler.engine.placement.placer import Placer
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo, Rank

Unit = tuple[PodInfo, ...]
"""Pods that can only be removed together."""


def nodes_to_clear(cluster: Cluster, placer: Placer, member: PodInfo) -> Ints:
    """The nodes that could take the pod if empty: first those that lack least and have few pods."""
    nodes, shape = cluster.nodes, member.shape
    cluster.pacer.spend(nodes.size / 500)
    rows = np.flatnonzero(placer.eligible(member) & (cluster.copies(shape, empty=True) > 0))
    if not len(rows):
        return rows
    free = {name: nodes.free[name][rows] for name in shape.request}
    for kind in shape.devices:
        free.update(kind.offered(rows, free=True))
    lacking = np.zeros(len(rows))
    for name, need in cluster.least_charge(shape).items():
        if need and name in free:
            lacking = np.maximum(lacking, 1 - free[name] / need)
    pods = nodes.allocatable["pods"][rows] - nodes.free["pods"][rows]
    return rows[np.lexsort((np.array(nodes.names)[rows], pods, lacking))]


def ways_to_clear(
    cluster: Cluster,
    placer: Placer,
    member: PodInfo,
    row: int,
    units: Sequence[Unit],
    cost: Callable[[Sequence[PodInfo]], Rank],
) -> list[list[PodInfo]]:
    """Sets of these pods without which the pod would fit on the node, the cheapest first.

    All are removed, and then each is put back unless it is in the way. That is done in a few
    orders, since none is best for every node. The cluster is left as it was.
    """
    places = {pod: (pod.row, pod.devices()) for unit in units for pod in unit}
    orders = _orders(cluster, member, row, units, cost)
    ways: list[list[PodInfo]] = []
    with cluster.trial():
        for pod in places:
            cluster.remove(pod)
        for order in orders if placer.fits_on(member, row) else ():
            ways.append([])
            with cluster.trial():
                for unit in order:
                    with cluster.trial() as back:
                        for pod in unit:
                            cluster.place(pod, *places[pod])
                        if placer.fits_on(member, row):
                            back.keep()
                        else:
                            ways[-1] += unit
    return sorted(ways, key=cost)


def _orders(
    cluster: Cluster,
    member: PodInfo,
    row: int,
    units: Sequence[Unit],
    cost: Callable[[Sequence[PodInfo]], Rank],
) -> list[tuple[Unit, ...]]:
    """Who may stay first: those on crowded devices, the smallest, or the most costly to remove."""
    need = cluster.least_charge(member.shape)
    devices = {
        unit: {
            (kind, device)
            for pod in unit
            if pod.row == row and not pod.leaving
            for kind, assignment in pod.devices()
            for device, _ in kind.usage(assignment)
        }
        for unit in units
    }
    crowd = Counter(device for unit in units for device in devices[unit] for _ in unit)

    def crowding(unit: Unit) -> int:
        return -max((crowd[device] for device in devices[unit]), default=0)

    def size(unit: Unit) -> Rank:
        charges = (pod.charge for pod in unit if pod.row == row)
        share = sum(each.get(name, 0) / (need[name] or 1) for each in charges for name in need)
        return unit[0].leaving, share / len(unit)

    # Names break ties, so that `pyroclast defrag` and the scheduler choose the same pods.
    costliest = sorted(units, key=lambda unit: (cost(unit), unit[0].pod.key), reverse=True)
    orders = (sorted(costliest, key=crowding), sorted(costliest, key=size), costliest)
    return list(dict.fromkeys(map(tuple, orders)))
