"""Expected starts for the backs of lines that are too long to play forward."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, takewhile

from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo

Starts = dict[PodGroupInfo, float]

_FEW = 10
"""A line of which only so many groups were played is judged as much by all lines as by itself."""


def extrapolate(
    cluster: Cluster, lines: Sequence[Sequence[PodGroupInfo]], starts: Starts
) -> Iterator[float]:
    """Add to `starts`. A line is taken to move on at the pace of its front, in work per second.

    It stops at the first group that declares no run time. It gives a rough count of its work.
    """
    now, sizes = cluster.now, cluster.sizes
    measured = []
    for line in lines:
        timed = list(takewhile(lambda group: group.run_time, line))
        work = [sizes.in_nodes(group.demand) * (group.run_time or 0) for group in timed]
        work_up_to = dict(zip(timed, accumulate(work), strict=True))
        played = [group for group in timed if group in starts]
        waits = sum(starts[group] - now for group in played)
        measured.append((work_up_to, len(played), waits, sum(map(work_up_to.__getitem__, played))))
        yield len(line) / 100
    if not (all_work := sum(work for *_, work in measured)):
        return
    common_pace = sum(waits for _, _, waits, _ in measured) / all_work
    for work_up_to, count, waits, work_played in measured:
        own_pace = waits / work_played if work_played else common_pace
        pace = (count * own_pace + _FEW * common_pace) / (count + _FEW)
        for group, ahead in work_up_to.items():
            starts.setdefault(group, now + pace * ahead)
        yield len(work_up_to) / 500
