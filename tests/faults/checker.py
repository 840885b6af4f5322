"""Judges a run from its history alone: `python -m tests.faults.checker FILE`.

A Job's annotations say how it must end. The ConfigMap `weather` says when the faults have ceased
(`calm`), and when the run stopped waiting for the cluster to come right (`judge`).
"""

import json
import sys
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path

from tests.faults import world as w
from tests.faults.arrays import ArrayRules, is_array, retried
from tests.faults.claims import ClaimRules
from tests.faults.hardware import OutOfUse
from tests.faults.policy import PolicyRules
from tests.faults.scheduling import SchedulingRules
from tests.faults.shards import ShardRules
from tests.faults.world import name, note, owner, phase, uid

WEATHER = "weather"
EXPECTED_END = "faults.pyroclast.io/end"
EXPECTED_FAILURES = "faults.pyroclast.io/failures"
PARTLY_BOUND = 45
"""Calm seconds for which a gang may stay in pieces. The longest back-off is 30."""
_SUPPLIES = ("PodGroup", "Service", "ConfigMap", "Secret", "NetworkPolicy")


class Checker:
    def __init__(self):
        self.world = w.World()
        self.violations = []
        self.seen = Counter()
        """How much of each thing happened, to show that the rules had something to judge."""
        self.takeovers = defaultdict(list)
        """By lease duration, the seconds from a lost leader's last renewal to its successor."""
        self._policy = PolicyRules(self.world, self.seen)
        self._arrays = ArrayRules(self.world, self.seen)
        self._scheduling = SchedulingRules(self.world, self.seen)
        self._shards = ShardRules(self.world, self.seen)
        self._claims = ClaimRules(self.world, self.seen)
        self._change = {}
        self._cards = {}
        self._out_of_use = OutOfUse()
        self._calm = False
        self._partial_since = {}
        self._succeeded = {}
        self._failures = defaultdict(set)
        self._evictions = defaultdict(set)
        self._runs = set()
        self._ends = {}
        self._jobs = set()

    def take(self, change):
        self._change = change
        self._time_partial_gangs()
        old, new = self.world.apply(change)
        rule = {
            "Pod": self._pod,
            "Node": self._node,
            "Job": self._job,
            "JobFlow": self._flow,
            "ConfigMap": self._weather,
            "Lease": self._lease,
        }
        kind = (new or old)["kind"]
        if kind in rule:
            rule[kind](old, new)
        for text in (
            *self._policy.judge(old, new, change["at"]),
            *self._arrays.judge(old, new),
            *self._scheduling.judge(old, new, change["at"]),
            *self._shards.judge(old, new),
            *self._claims.judge(old, new),
        ):
            self._fail(text)
        if kind != "Event":
            partial = self._partial_gangs() if self._calm else ()
            self._partial_since = {g: self._partial_since.get(g, change["at"]) for g in partial}

    def unsettled(self):
        """What must not be so once the cluster has had time to come right."""
        jobs = {uid(job): job for job in self.world.all("Job")}
        for job in jobs.values():
            if phase(job) not in w.ENDS:
                state = job.get("status", {}).get("state")
                yield f"unfinished: Job {name(job)} is {state}"
            elif is_array(job) and phase(job) == "Failed" and not retried(job):
                yield f"unfinished: array {name(job)} has not been retried"
        for flow in self.world.all("JobFlow"):
            if phase(flow) != "Succeed":
                yield f"unfinished: JobFlow {name(flow)} is {phase(flow)!r}"
        for kind in ("Pod", *_SUPPLIES):
            for each in self.world.all(kind):
                yield from self._orphaned(each, jobs)
        for queue in self.world.all("Queue"):
            if +w.amounts(queue.get("status", {}).get("allocated", {})):
                yield f"orphan: queue {name(queue)} still counts {queue['status']['allocated']}"
        for rules in (self._scheduling, self._shards, self._claims):
            yield from rules.unsettled()

    def _orphaned(self, each, jobs):
        """What a deleted Job owns is for the garbage collector, unless it still holds room."""
        if each["metadata"]["namespace"] != "faults" or name(each) in (WEATHER, "kube-root-ca.crt"):
            return
        job, is_pod = jobs.get(owner(each)), each["kind"] == "Pod"
        if owner(each) not in self._jobs:
            yield f"orphan: {each['kind']} {name(each)} has no Job"
        elif (not job or phase(job) in w.ENDS) and (not w.finished(each) if is_pod else job):
            yield f"orphan: {each['kind']} {name(each)} outlives its Job"

    def _fail(self, text):
        self.violations.append(f"revision {self._change['revision']}: {text}")

    def _weather(self, _, new):
        if new and name(new) == WEATHER:
            self._calm = new["data"]["is"] != "storm"
            for text in self.unsettled() if new["data"]["is"] == "judge" else ():
                self._fail(text)

    def _lease(self, old, new):
        before, after = (each["spec"] if each else {} for each in (old, new))
        holders = before.get("holderIdentity"), after.get("holderIdentity")
        if all(holders) and holders[0] != holders[1] and "acquireTime" in after:
            self.seen["takeovers"] += 1
            renewed = datetime.fromisoformat(before["renewTime"])
            silence = (datetime.fromisoformat(after["acquireTime"]) - renewed).total_seconds()
            self.takeovers[before["leaseDurationSeconds"]].append(silence)
            if silence < before["leaseDurationSeconds"]:
                self._fail(f"lease: {name(new)} was taken {silence} s after a renewal")

    def _node(self, _, new):
        if new:
            self._cards |= w.cards(new)
            self._out_of_use.node_changed(new)

    def _pod(self, old, new):
        if new is None:
            return
        place, attempt = (owner(new), name(new)), note(new, "volcano.sh/job-retry-count")
        if old is None and self._succeeded.get(place, "never") == attempt:
            self._fail(f"rerun: pod {name(new)} had succeeded, and no retry came between")
        if w.newly_bound(old, new):
            self._bound(new)
        if w.given(new) and not (old and w.given(old)):
            self.seen["cards given"] += 1
            if w.given(new) != w.assigned(new):
                self._fail(f"wrong card: pod {name(new)} got {w.given(new)}, not {w.assigned(new)}")
        conditions = [c for c in new["status"].get("conditions", ()) if c["status"] == "True"]
        disruption = next((c for c in conditions if c["type"] == "DisruptionTarget"), None)
        if disruption and uid(new) not in self._evictions[owner(new)]:
            self._evictions[owner(new)].add(uid(new))
            self.seen["preemptions"] += disruption["reason"] == "PreemptionByScheduler"
        if phase(new) == "Succeeded" and not w.leaving(new):
            self._succeeded[place] = attempt
        elif phase(new) == "Failed" and not w.leaving(new) and not new["status"].get("reason"):
            collected = disruption and disruption["reason"] == "DeletionByPodGC"
            self._failures[owner(new)] |= set() if collected else {uid(new)}

    def _bound(self, pod):
        """A node or card may go while a bind is on its way, so the last known size counts."""
        self.seen["binds"] += 1
        for text in self._out_of_use.violations(pod, self._change["at"]):
            self._fail(text)
        used, node = self.world.usage(), self.world.get("Node", w.node_of(pod))
        limits = {("card", card): self._cards.get(card) for card, _, _ in w.assigned(pod)}
        if node:
            limits["node", name(node)] = w.amounts(node["status"]["allocatable"])
        limits |= self.world.limits_over(pod)
        for (kind, called), most in limits.items():
            if most is None:
                self._fail(f"limit: pod {name(pod)} was given card {called}, which never existed")
            elif over := w.excess(used[kind, called], most):
                self._fail(f"limit: pod {name(pod)} takes {kind} {called} to {over}")

    def _job(self, old, new):
        if new is None:
            if phase(old) not in w.ENDS:
                self._fail(f"lost: Job {name(old)} was deleted before its end")
            return
        if old is None:
            self._jobs.add(uid(new))
            self._created(new)
            return
        if is_array(new):
            return
        if w.retries(new) != w.retries(old):
            self.seen["retries"] += 1
            causes = len(self._failures[uid(new)] | self._evictions[uid(new)])
            if w.retries(new) != w.retries(old) + 1 or w.retries(new) > causes:
                self._fail(f"retry: Job {name(new)} is at {w.retries(new)} after {causes} causes")
        if phase(old) in w.ENDS and phase(new) != phase(old):
            self._fail(f"wrong end: Job {name(new)} went from {phase(old)} to {phase(new)}")
        elif phase(new) in w.ENDS and phase(new) != phase(old):
            self._ended(new)

    def _created(self, job):
        parent = next(iter(job["metadata"].get("ownerReferences", ())), None)
        if parent is None or parent["kind"] == "Job":
            return
        run = parent["uid"], note(job, "volcano.sh/cronjob-scheduled-timestamp", name(job))
        self.seen[f"{parent['kind']} runs"] += 1
        if run in self._runs:
            self._fail(f"twice: {parent['kind']} {parent['name']} started {run[1]} again")
        self._runs.add(run)
        spec = (self.world.get(parent["kind"], parent["name"]) or {}).get("spec", {})
        siblings = (each for each in self.world.all("Job") if owner(each) == parent["uid"])
        active = [name(each) for each in siblings if phase(each) not in w.ENDS]
        if spec.get("concurrencyPolicy") == "Forbid" and len(active) > 1:
            self._fail(f"twice: CronJob {parent['name']} runs {active} at once")
        for step in spec.get("flows", ()):
            if name(job) == f"{parent['name']}-{step['name']}":
                for target in step.get("dependsOn", {}).get("targets", ()):
                    if self._ends.get(f"{parent['name']}-{target}") != "Completed":
                        self._fail(f"order: Job {name(job)} began before step {target} completed")

    def _ended(self, job):
        self.seen["Jobs ended"] += 1
        self._ends[name(job)] = phase(job)
        if phase(job) != note(job, EXPECTED_END, "Completed"):
            self._fail(f"wrong end: Job {name(job)} is {job['status']['state']}")
        failures = len(self._failures[uid(job)])
        if failures != int(note(job, EXPECTED_FAILURES, 0)) or w.retries(job) < failures:
            self._fail(f"retry: Job {name(job)} spent {w.retries(job)} on {failures} failures")
        task = job["spec"]["tasks"][0]
        pods = (f"{name(job)}-{task['name']}-{index}" for index in range(task["replicas"]))
        if phase(job) == "Completed" and any((uid(job), p) not in self._succeeded for p in pods):
            self._fail(f"wrong end: Job {name(job)} completed without its work")

    def _flow(self, old, new):
        if old and new and phase(new) == "Succeed" and phase(old) != "Succeed":
            self.seen["flows ended"] += 1
            for step in new["spec"]["flows"]:
                if self._ends.get(f"{name(new)}-{step['name']}") != "Completed":
                    self._fail(f"wrong end: JobFlow {name(new)} left out step {step['name']}")

    def _partial_gangs(self):
        members = defaultdict(list)
        for pod in self.world.all("Pod"):
            if not w.leaving(pod) and phase(pod) != "Failed":
                members[w.group_of(pod)].append(pod)
        for group in self.world.all("PodGroup"):
            bound = [pod for pod in members[name(group)] if w.node_of(pod)]
            waiting = [pod for pod in members[name(group)] if not w.node_of(pod)]
            lacking = group["spec"].get("minMember", 0) - len(bound)
            partial = 0 < lacking <= len(waiting) and not all(map(w.finished, bound))
            if partial and self.world.would_fit(waiting[:lacking]):
                yield name(group)

    def _time_partial_gangs(self):
        for group, since in list(self._partial_since.items()):
            if self._change["at"] - since > PARTLY_BOUND:
                self._fail(f"gang: {group} stays partly bound, although the rest would fit")
                self._partial_since[group] = float("inf")


def check(changes):
    checker = Checker()
    for change in changes:
        checker.take(change)
    return checker


def check_file(path):
    with Path(path).open() as lines:
        return check(map(json.loads, lines))


if __name__ == "__main__":
    judged = check_file(sys.argv[1])
    print(*judged.violations, dict(judged.seen), sep="\n")
    sys.exit(bool(judged.violations))
