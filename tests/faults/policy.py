"""The checker's rules on submitters, members, time limits and minimum run times.

`World.charge` and `World.limits_over` add the GPU quotas and the per-user limits to its sums.
"""

from collections import Counter

from tests.faults import world as w
from tests.faults.world import name, note, owner, phase, uid

_SLACK = 1.5
"""Seconds. The cluster's times are whole seconds, and the history notes a change a little late."""


class PolicyRules:
    """Each rule yields its violations."""

    def __init__(self, world, seen):
        self._world = world
        self._seen = seen
        self._bound_at = {}
        self._first_start = {}
        self._evicted = set()

    def judge(self, old, new, now):
        if new and new["kind"] in ("Job", "PodGroup", "CronJob", "JobFlow"):
            yield from self._submitter(old, new)
        if new and new["kind"] == "Pod":
            yield from self._pod(new, now)
        if old and new and new["kind"] == "Job" and phase(old) != phase(new) == "Failed":
            yield from self._timed_out(new, now)

    def _submitter(self, old, new):
        if old and w.user_of(old) != w.user_of(new):
            yield f"submitter: that of {new['kind']} {name(new)} changed"
        for parent in new["metadata"].get("ownerReferences", ()) if old is None else ():
            stored = self._world.get(parent["kind"], parent["name"])
            if stored and uid(stored) == parent["uid"] and w.user_of(stored) != w.user_of(new):
                yield f"submitter: {new['kind']} {name(new)} lacks that of its {parent['kind']}"

    def _pod(self, pod, now):
        if w.node_of(pod) and uid(pod) not in self._bound_at:
            self._bound_at[uid(pod)] = now
            self._first_start.setdefault(owner(pod), now)
            yield from self._membership(pod)
        reasons = Counter(c.get("reason") for c in pod["status"].get("conditions", ()))
        if reasons["PreemptionByScheduler"] and uid(pod) not in self._evicted:
            self._evicted.add(uid(pod))
            least = next(iter(self._times(self._world.queues_over(pod), "min-run-time")), 0)
            if (ran := now - self._bound_at.get(uid(pod), now)) < least - _SLACK:
                yield f"evicted early: pod {name(pod)} ran for {ran:.1f} s of {least}"

    def _membership(self, pod):
        user = self._world.user_behind(pod)
        for queue in self._world.queues_over(pod):
            members = note(queue, "pyroclast.io/allowed-users")
            if members is not None and user not in members.split(","):
                yield f"stranger: {user} ran pod {name(pod)} in queue {name(queue)}"

    def _timed_out(self, job, now):
        if job["status"]["state"].get("reason") != "TimeLimitExceeded":
            return
        self._seen["time limits reached"] += 1
        queues = self._world.path_of(job["spec"].get("queue"))
        limit = min(self._times(queues, "max-run-time"), default=float("inf"))
        if (ran := now - self._first_start.get(uid(job), now)) < limit - _SLACK:
            yield f"ended early: Job {name(job)} ran for {ran:.1f} s of {limit}"

    def _times(self, queues, setting):
        texts = (note(queue, f"pyroclast.io/{setting}") for queue in queues)
        return [int(text.removesuffix("s")) for text in texts if text]
