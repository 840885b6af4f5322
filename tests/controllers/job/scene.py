"""Feeds a Job's plans back to it as plain values. Only the Job's status links one to the next."""

import itertools

from controllers.job.blueprint import Blueprint
from controllers.job.plan import Observed, plan
from pyroclast.api.meta import moment, parse
from pyroclast.api.pod import Pod, PodStatus
from pyroclast.api.podgroup import GroupCondition, PodGroup, PodGroupSpec
from pyroclast.api.queue import Queue
from tests.controllers import objects


class Scene:
    """Pods go by `<task>-<index>`. Dropped ones go at once, unless they `linger`."""

    def __init__(self, *tasks, **spec):
        self.job = objects.job(*tasks, **spec)
        self.now = objects.START
        self.pods = {}
        self.group = None
        self.commands = []
        self.departed = []
        self.supplied = None
        self.admitting = True
        self.linger = False
        self.time_limit = None
        self.created, self.deleted, self.actions, self.phases, self.warnings = [], [], [], [], []
        self.groups_made = 0
        self._uids = map(str, itertools.count())

    @classmethod
    def running(cls, *tasks, **spec):
        scene = cls(*tasks, **spec).settle().run()
        scene.created.clear()
        scene.phases.clear()
        return scene

    @property
    def status(self):
        return self.job.status

    def plan(self, **more):
        seen = {
            "pods": list(self.pods.values()),
            "departed": self.departed,
            "group": self.group,
            "queue": Queue(),
            "time_limit": self.time_limit,
            "commands": self.commands,
            "supplied": self.supplied,
        }
        return plan(Observed(self.job, Blueprint(self.job), **seen | more), self.now)

    def store(self):
        """Store the next plan's status and no more, as a controller that then dies would."""
        steps = self.plan()
        if steps.status.state.phase != self.status.state.phase:
            self.phases.append(steps.status.state.phase)
        self.actions += [e.message.split()[0] for e in steps.events if e.reason == "ExecuteAction"]
        self.warnings += [steps.warning] if steps.warning else []
        self.job.status, self.departed = steps.status, []
        return steps

    def settle(self):
        """Take plans until one changes nothing."""
        for _ in range(30):
            before = repr((self.status, self.pods, self.group, self.commands, self.supplied))
            self.carry_out(self.store())
            if before == repr((self.status, self.pods, self.group, self.commands, self.supplied)):
                return self
        raise AssertionError("the Job never comes to rest")

    def wait(self, seconds):
        self.now += seconds
        return self.settle()

    def set(self, name, phase, *, exit_code=0, restarts=0, ready=True, **status):
        """Change a pod's status, unseen until the next plan."""
        state = {"terminated": {"exitCode": exit_code}} if phase in ("Succeeded", "Failed") else {}
        containers = [{"ready": ready, "restartCount": restarts, "state": state}]
        body = {"phase": phase, "containerStatuses": containers} | status
        self.pods[name].status = parse(body, PodStatus)
        self.pods[name].spec.node_name = "node"
        return self

    def run(self):
        for name, pod in self.pods.items():
            if pod.status.phase == "Pending":
                self.set(name, "Running")
        return self.settle()

    def succeed(self, *names):
        for name in names:
            self.set(name, "Succeeded")
        return self.settle()

    def fail(self, *names, exit_code=1):
        for name in names:
            self.set(name, "Failed", exit_code=exit_code)
        return self.settle()

    def terminate(self, name):
        self.pods[name].metadata.deletion_timestamp = moment(self.now)
        return self

    def remove(self, *names):
        for name in names:
            del self.pods[name]
        return self.settle()

    def order(self, action):
        self.commands.append(objects.command(action, uid=next(self._uids)))
        return self.settle()

    def judge(self, phase, reason="", message=""):
        """Give the group a phase and, with a reason, an Unschedulable verdict."""
        verdict = GroupCondition("Unschedulable", "True", reason=reason, message=message)
        self.group.status.phase, self.group.status.conditions = phase, [verdict] if reason else []
        return self.settle()

    def carry_out(self, steps):
        blueprint = Blueprint(self.job)
        self.commands = [each for each in self.commands if each is not steps.spent_command]
        for pod in steps.delete_pods:
            name = pod.metadata.name.removeprefix("train-")
            self.deleted.append(name)
            self.terminate(name) if self.linger else self.pods.pop(name)
        if steps.remove_supplies or steps.ensure_supplies:
            self.supplied = blueprint.edition if steps.ensure_supplies else ""
        if steps.delete_group:
            self.group = None
        if steps.create_group:
            self.groups_made += 1
            self.group = parse(steps.create_group, PodGroup)
            self.group.status.phase = "Inqueue" if self.admitting else "Pending"
        if steps.patch_group:
            self.group.spec = parse(self.plan(group=None).create_group["spec"], PodGroupSpec)
        for slot in steps.create_pods:
            pod = parse(blueprint.pod(self.job, slot, self.job.group_name), Pod)
            pod.metadata.uid, pod.metadata.creation_timestamp = next(self._uids), moment(self.now)
            self.created.append(f"{slot.task}-{slot.ordinal}")
            self.pods[self.created[-1]] = pod
