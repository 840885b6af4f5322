"""Feeds an array's plans back to it, with trials that do as they are told and have one pod."""

import itertools
from collections import Counter

from msgspec.structs import replace

from controllers.array.orders import Orders
from controllers.array.plan import Observed, plan
from controllers.array.trial_job import trial_job
from pyroclast.api import arrays
from pyroclast.api.job import JOBS, Job, JobState, JobStatus
from pyroclast.api.meta import moment, parse
from tests.controllers import objects

_AFTER = {"AbortJob": "Aborted", "TerminateJob": "Terminated", "ResumeJob": "Pending"}


def part_of(job, labels):
    """Metadata for a pod or the PodGroup of the Job with this name."""
    owner = {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "name": job, "controller": True}
    return {"labels": labels, "ownerReferences": [owner]}


class Sweep:
    """Trials and pods go by index. The cluster has room for `nodes` pods."""

    def __init__(self, indexes, *tasks, nodes=1000, **spec):
        metadata = {"annotations": {arrays.ARRAY: indexes}}
        self.array = objects.job(*tasks or [objects.task(replicas=1)], metadata=metadata, **spec)
        self.nodes = nodes
        self.now = objects.START
        self.jobs, self.pods, self.commands, self.events = {}, {}, [], []
        self.taken = set()
        self.linger = False
        self.started = Counter()
        """How many Jobs have started for each index."""
        self._uids = map(str, itertools.count())

    @property
    def state(self):
        return self.array.status.state

    @property
    def progress(self):
        return arrays.progress(self.array)

    def in_phase(self, phase):
        return sorted(index for index, job in self.jobs.items() if job.phase == phase)

    def observe(self, **more):
        seen = list(self.jobs.values()), list(self.pods.values())
        more = {"commands": list(self.commands), "name_taken": self.taken.__contains__} | more
        return Observed(self.array, *seen, **more)

    def plan(self, **more):
        return plan(self.observe(**more), self.now)

    def store(self, steps):
        self.array = replace(self.array, status=steps.status)
        self.events += steps.events

    def create(self, index):
        if index not in self.jobs:
            self.jobs[index] = parse(trial_job(self.array, index), Job)
            self.jobs[index].metadata.uid = next(self._uids)

    def delete(self, job):
        index = arrays.index_of(job.metadata.labels)
        if index in self.jobs and self.jobs[index].metadata.uid == job.metadata.uid:
            del self.jobs[index]
            self._drop_pod(index)

    def step_trial(self, index, orders):
        job = self.jobs[index]
        if not orders.may_start(job):
            return
        if not job.status.state.phase:
            self.started[index] += 1
            self.set(index, "Pending")
        elif order := orders.order(job):
            self.set(index, _AFTER[order.action], order.reason)
        elif job.phase == "Pending" and index not in self.pods and len(self.pods) < self.nodes:
            metadata = part_of(job.metadata.name, job.metadata.labels)
            self.pods[index] = objects.pod(node="n", metadata=metadata | {"uid": job.metadata.uid})
            self.set(index, "Running")

    def set(self, index, phase, reason="", message=""):
        self.now += 1
        status = JobStatus(JobState(phase, reason, message, moment(self.now)))
        self.jobs[index] = replace(self.jobs[index], status=status)
        if phase != "Running":
            self._drop_pod(index)
        return self

    def settle(self):
        for _ in range(200):
            before = self.array, dict(self.jobs), dict(self.pods), list(self.commands)
            self.store(steps := self.plan())
            self.commands = [each for each in self.commands if each is not steps.spent_command]
            for job in (*steps.stale, *steps.prune):
                self.delete(job)
            for index in steps.create:
                self.create(index)
            orders = Orders(self.array)
            for index in sorted(self.jobs):
                self.step_trial(index, orders)
            if before == (self.array, self.jobs, self.pods, self.commands):
                return self
        raise AssertionError("the array never comes to rest")

    def end(self, phase, *indexes):
        for index in indexes:
            self.set(index, phase)
        return self.settle()

    def order(self, action):
        self.commands.append(objects.command(action, uid=next(self._uids)))
        return self

    def annotate(self, key, text):
        annotations = self.array.metadata.annotations | {key: text}
        metadata = replace(self.array.metadata, annotations=annotations)
        self.array = replace(self.array, metadata=metadata)
        return self

    def retry(self):
        patch = arrays.retry_patch(self.array)
        return self.annotate(arrays.RETRY, patch["metadata"]["annotations"][arrays.RETRY])

    def _drop_pod(self, index):
        if not self.linger:
            self.pods.pop(index, None)
