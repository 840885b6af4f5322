"""A retried pod prefers nodes and devices on which its Job has not failed."""

from collections import Counter

from scheduler.arrays import Scores
from scheduler.engine.state.nodes import Nodes
from scheduler.engine.state.work import PodInfo

_FOR_EACH_FAILURE = 1e9
"""More than plugins' scores add up to, so that packing cannot bring the pod back."""


def away_from_failures(scores: Scores, member: PodInfo, nodes: Nodes) -> Scores:
    scores = scores.copy()
    for place in member.failed_on:
        if (row := nodes.rows.get(place.node)) is not None:
            scores[row] -= _FOR_EACH_FAILURE
    return scores


def failed_devices(member: PodInfo) -> Counter[str]:
    """By ID, how often its Job has failed on each."""
    return Counter(device for place in member.failed_on for device in place.gpus)
