"""The checker's rules on arrays, whose annotation here is always `0-LAST%LIMIT`."""

import json
from collections import Counter

from tests.faults import world as w
from tests.faults.world import name, note, owner, phase, uid

ARRAY = "pyroclast.io/array"
RETRY = "pyroclast.io/array-retry"
_NAME = "pyroclast.io/array-name"


def is_array(job):
    return note(job, ARRAY) is not None


def retried(array):
    record = array.get("status", {}).get("controlledResources", {}).get("pyroclast.io/trials")
    return json.loads(record or "{}").get("retry", 0)


def _sizes(array):
    last, limit = note(array, ARRAY).removeprefix("0-").split("%")
    return int(last) + 1, int(limit)


class ArrayRules:
    """Each rule yields its violations."""

    def __init__(self, world, seen):
        self._world = world
        self._seen = seen
        self._starts = Counter()
        self._ends = {}
        """By its array's UID and its name, how each trial's latest run ended."""

    def judge(self, old, new):
        if new is None:
            return
        array = self._world.get("Job", new["metadata"].get("labels", {}).get(_NAME, ""))
        if array and new["kind"] == "Pod" and old is None:
            yield from self._limit(array)
        elif array and new["kind"] == "Job" and old and phase(old) != phase(new):
            yield from self._trial(array, old, new)
        elif old and new["kind"] == "Job" and is_array(new) and phase(old) != phase(new) in w.ENDS:
            yield from self._ended(new)

    def _limit(self, array):
        pods = (pod for pod in self._world.all("Pod") if not w.finished(pod))
        own = (pod for pod in pods if pod["metadata"].get("labels", {}).get(_NAME) == name(array))
        if (count := len(set(map(owner, own)))) > _sizes(array)[1]:
            yield f"limit: array {name(array)} has pods for {count} trials"

    def _trial(self, array, old, new):
        trial = uid(array), name(new)
        if not phase(old):
            self._starts[trial] += 1
            self._seen["trials retried"] += self._starts[trial] > 1
            if self._ends.pop(trial, None) == "Completed" or self._starts[trial] > 1 + retried(
                array
            ):
                yield f"twice: trial {name(new)} started again"
        if phase(new) in w.ENDS:
            self._ends[trial] = phase(new)

    def _ended(self, array):
        self._seen["arrays ended"] += 1
        trials = (f"{name(array)}-{index}" for index in range(_sizes(array)[0]))
        ends = Counter(self._ends.get((uid(array), trial)) for trial in trials)
        status = array["status"]
        if ends != Counter(Completed=status.get("succeeded", 0), Failed=status.get("failed", 0)):
            yield f"wrong end: array {name(array)} is {phase(array)} after {dict(ends)}"
