"""The checker's rules on reservations, moves, configurations and plugins.

They read the ConfigMaps in which the schedulers keep their state. Like the rest of the checker,
they import nothing of Pyroclast.
"""

import json
from collections import Counter, defaultdict

import yaml

from tests.faults import world as w
from tests.faults.world import name, note, uid

CONFIG_MAP, CONFIG_KEY = "volcano-scheduler-configmap", "volcano-scheduler.conf"
BROKEN = "faults.pyroclast.io/broken"
"""On that ConfigMap, while it holds a file that must be refused."""
PLUGIN = "faulty"
FORBIDDEN_NODE = "forbidden"
"""Only that plugin keeps pods off it. So it gets pods if the default configuration comes into
force, or if an exception in a filter counts as consent."""
_STATE = "-scheduler-state"
_HOUR = 3600
_COUNTED_REASONS = ("QueueLimit", "GpuModelQuota", "UserLimit", "SchedulerError")


def record(state, key):
    return json.loads(state.get("data", {}).get(key, "{}")) if state else {}


def stored_version(state):
    """That of the configuration which a scheduler has stored as its last good one."""
    return _version(record(state, "configuration").get("text", ""))


def _version(text):
    plugins = (p for tier in (yaml.safe_load(text) or {}).get("tiers", ()) for p in tier["plugins"])
    return next((each["arguments"]["version"] for each in plugins if each["name"] == PLUGIN), None)


def _is_moved(pod):
    return bool(pod) and note(pod, "pyroclast.io/released", "").startswith("Moved")


def _reason(group):
    conditions = group.get("status", {}).get("conditions", ()) if group else ()
    waits = (c for c in conditions if (c["type"], c["status"]) == ("Unschedulable", "True"))
    return next(((each["reason"], each["message"]) for each in waits), ("", ""))


class SchedulingRules:
    """Each rule yields its violations."""

    def __init__(self, world, seen):
        self._world = world
        self._seen = seen
        self._good_versions = []
        self._budget = 0
        self._reserved_for = set()
        self._started = set()
        self._places = set()
        """The UIDs of the pods for whose replacements a place has been stored."""
        self._moved = defaultdict(dict)
        """By scheduler and the pod's UID, when it was moved."""

    def judge(self, old, new, now):
        kind = new["kind"] if new else None
        if kind == "ConfigMap" and name(new) == CONFIG_MAP:
            self._offered(new)
        elif kind == "ConfigMap" and name(new).endswith(_STATE):
            yield from self._configuration(old, new)
            yield from self._reservations(old, new)
            yield from self._stored_moves(old, new, now)
        elif kind == "PodGroup":
            yield from self._waiting(old, new)
        elif kind == "Pod" and w.newly_bound(old, new):
            yield from self._bound(new)
        elif kind == "Pod" and _is_moved(new) and not _is_moved(old):
            yield from self._move(new, now)

    def unsettled(self):
        for group in sorted(self._reserved_for - self._started):
            yield f"reservation: {group} had one, and never started"
        for state in self._world.all("ConfigMap"):
            if name(state).endswith(_STATE):
                if left := record(state, "claims"):
                    yield f"reservation: {name(state)} still has {left}"
                if (version := stored_version(state)) not in (self._good_versions[-1:] or [None]):
                    yield f"configuration: {name(state)} is still at version {version}"

    def _offered(self, config_map):
        if not note(config_map, BROKEN) and (version := _version(config_map["data"][CONFIG_KEY])):
            self._good_versions.append(version)
            settings = yaml.safe_load(config_map["data"][CONFIG_KEY])["configurations"][0]
            self._budget = settings["arguments"]["movesPerHour"]

    def _configuration(self, old, new):
        if record(old, "configuration") == record(new, "configuration"):
            return
        before, after = stored_version(old), stored_version(new)
        self._seen["configurations reloaded"] += before is not None
        if after not in self._good_versions or after < (before or 0):
            yield f"configuration: {name(new)} went from version {before} to {after}"

    def _reservations(self, old, new):
        before, queues = record(old, "claims"), Counter()
        for key, reservation in record(new, "claims").items():
            called, purpose = key.partition("/")[2], reservation["purpose"]
            self._reserved_for.add(called)
            self._seen[f"{purpose} reservations"] += before.get(key, {}).get("purpose") != purpose
            if FORBIDDEN_NODE in reservation["nodes"]:
                yield f"reservation: that of {called} is on the node that {PLUGIN} forbids"
            if purpose == "seniority" and (group := self._world.get("PodGroup", called)):
                queues[group["spec"]["queue"]] += 1
        for queue, count in queues.items():
            if count > 1:
                yield f"reservation: {count} starving gangs of queue {queue} have one at once"

    def _stored_moves(self, old, new, now):
        self._places |= record(new, "moves").keys()
        moved = self._moved[name(new).removesuffix(_STATE)]
        for pod in record(old, "past-moves").keys() - record(new, "past-moves").keys():
            if moved.get(pod, -_HOUR) > now - _HOUR / 2:
                yield f"move: {name(new)} no longer counts that of pod {pod} against the budget"

    def _move(self, pod, now):
        """That the Job spends no retry and comes to its end is a rule for all Jobs."""
        self._seen["pods moved"] += 1
        moved = self._moved[w.scheduler_of(pod)]
        moved[uid(pod)] = now
        if (count := sum(at > now - _HOUR for at in moved.values())) > self._budget:
            yield f"move: pod {name(pod)} is number {count} of an hour, which allows {self._budget}"
        if note(pod, "pyroclast.io/movable") != "true":
            yield f"move: pod {name(pod)} did not opt in"
        if uid(pod) not in self._places:
            yield f"move: no new place was stored for pod {name(pod)}"

    def _waiting(self, old, new):
        reason, message = _reason(new)
        if reason in _COUNTED_REASONS and reason != _reason(old)[0]:
            self._seen[f"{reason} waits"] += 1
            if reason == "SchedulerError" and f"plugin {PLUGIN} failed" not in message:
                yield f"plugin: {name(new)} does not name the plugin at fault: {message}"

    def _bound(self, pod):
        if w.node_of(pod) == FORBIDDEN_NODE:
            yield f"plugin: pod {name(pod)} was bound to the node that {PLUGIN} forbids"
        if group := self._world.get("PodGroup", w.group_of(pod)):
            members = (each for each in self._world.all("Pod") if w.group_of(each) == name(group))
            if sum(bool(w.node_of(each)) for each in members) >= group["spec"].get("minMember", 0):
                self._started.add(name(group))
