"""The CPU quota of the BestEffort class: what the other classes leave below a threshold."""

from colocation.config import Throttling
from colocation.plan.sizes import LEAST_QUOTA, quota_of
from colocation.plan.usage import Usage


def next_quota(config: Throttling, usage: Usage, last: int | None) -> int:
    """In microseconds. It falls at once, and rises by steps except from the least."""
    online = max(0, usage.total["cpu"] - usage.best_effort_cpu)
    wanted = quota_of(usage.allocatable["cpu"] * config.cpu_throttling_threshold // 100 - online)
    if last is None or last == LEAST_QUOTA:
        return wanted
    if abs(wanted - last) * 100 < last * config.cpu_jitter_limit_percent:
        return last
    return min(wanted, last + last * config.cpu_recover_limit_percent // 100)
