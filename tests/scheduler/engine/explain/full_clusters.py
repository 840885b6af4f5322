"""Seeded random clusters that are full and have a varied backlog, and whose users take advice."""

import json
from dataclasses import dataclass, field, replace
from itertools import count
from random import Random

from msgspec import structs

from pyroclast.api import names
from pyroclast.api.core import NODES, RESOURCE_QUOTAS, NodeSpec, Taint
from pyroclast.api.gpu_models import PRODUCT_LABEL
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.policy import GPU_QUOTA, PER_USER
from pyroclast.api.quantity import format_amount
from pyroclast.api.queue import MAX_RUNNING_JOBS, NODE_GROUP_LIMITS
from pyroclast.api.requests import quota_usage
from pyroclast.api.wording import RUNNING_JOBS
from pyroclast.gpus.annotations import HAMI
from scheduler.plugins.nodegroup import NODE_GROUP
from tests.e2e.harness import builders
from tests.scheduler.engine.outages import Outages
from tests.scheduler.world import World, conf

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
LEAVES = ("a", "b", "default")
CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
NOT_READY = Taint("node.kubernetes.io/not-ready", effect="NoSchedule")
SPECIAL = Taint("special", "yes", "NoSchedule")


@dataclass
class Spec:
    """What a user submits."""

    queue: str = "default"
    replicas: int = 1
    minimum: int | None = None
    priority: int = 0
    cpu: int = 1000
    limits: dict = field(default_factory=dict)
    model: str = ""
    zone: str = ""
    tolerates: bool = False
    cool_down: bool = False
    estimate: int | None = None
    apart: bool = False
    """Whether each pod needs a node of its own."""
    launcher: int = 0
    """The millicores of one further pod, of another task."""
    user: str | None = None

    def template(self, name):
        pod = {"cpu": f"{self.cpu}m", "limits": self.limits, "labels": {"job": name}}
        pod["annotations"] = {"nvidia.com/use-gputype": self.model} if self.model else {}
        pod["annotations"] |= {names.COOLDOWN_TIME: "200s"} if self.cool_down else {}
        pod["nodeSelector"] = {"zone": self.zone} if self.zone else {}
        pod["tolerations"] = [{"key": "special", "operator": "Exists"}] if self.tolerates else []
        if self.apart:
            term = {"topologyKey": "kubernetes.io/hostname"}
            term["labelSelector"] = {"matchLabels": {"job": name}}
            pod["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
        return pod


class QuotaWorld(World):
    """It also plays the controller that keeps a ResourceQuota's `used` up to date."""

    hard = None

    def _step(self):
        if self.hard:
            pods = (p for p in self.pods() if p.metadata.namespace == "default" and not p.finished)
            used = sum(quota_usage(pod.spec).get("requests.cpu", 0) for pod in pods)
            status = {"hard": {"requests.cpu": f"{self.hard}m"}}
            status["used"] = {"requests.cpu": f"{used}m"}
            old = self.objects[RESOURCE_QUOTAS].get("default/budget")
            if not old or (old.status.hard, old.status.used) != tuple(status.values()):
                self.put(RESOURCE_QUOTAS, {"metadata": {"name": "budget"}, "status": status})
        return super()._step()


class FullCluster:
    """Each turns on only some features, so that no reason is always hidden by another."""

    def __init__(self, seed):
        self.rng = rng = Random(seed)
        self.odds, self.specs, self.queues, self.serial = {}, {}, {}, count()
        self.node_groups = rng.random() < 0.35
        actions = rng.choice(["", "", "preempt", "preempt, reclaim"])
        plugins = ["nodegroup"] if self.node_groups else []
        self.world = QuotaWorld(conf(*plugins, actions=actions))
        self.gpus = rng.choice(["none", "plain", "volcano", "volcano", "hami"])
        for index in range(rng.randint(3, 6)):
            gpus = rng.choice([0, 1, 2, 4])
            self.add_node(rng.choice([4, 8]), gpus, rng.choice(["T4", "H100"]), "xy"[index % 2])
        for name in ("org", *LEAVES):
            self.queues[name] = self.random_queue(name)
            self.put_queue(name)
        for _ in range(12):
            self.submit_anything(services=True)
            self.world.run(rng.choice([0, 1]))
        outages = Outages(seed, self.world)
        for name in list(self.world.objects[NODES]):
            self.trouble(name)
            for _ in range(2):
                outages.perhaps(starts=(0, 1000, 4000), lengths=(3000,))
        if self.sometimes("resource quota"):
            self.world.hard = rng.choice([6, 30, 60]) * 1000
        for _ in range(rng.randint(6, 12)):
            self.submit_anything(services=False)
        self.world.run(rng.choice([5, 45]))

    def sometimes(self, feature):
        if feature not in self.odds:
            self.odds[feature] = self.rng.choice([0, 0.2, 0.5])
        return self.rng.random() < self.odds[feature]

    def add_node(self, cpu, gpus, model, zone, group=None):
        options = {"cpu": cpu, "labels": {"zone": zone, NODE_GROUP: group or zone}}
        if self.gpus == "plain":
            options["resources"] = {HAMI.number: gpus}
            options["labels"][PRODUCT_LABEL] = model
        elif self.gpus != "none":
            options |= {"cards": gpus, "card_type": f"NVIDIA-{model}", "protocol": self.gpus}
            options["card_memory"] = 16384 if model == "T4" and not group else 81920
        self.world.node(f"n{next(self.serial)}", **options)

    def trouble(self, name):
        taints = [CORDON] if self.sometimes("cordons") else []
        taints += [NOT_READY] if self.sometimes("unready nodes") else []
        self.set_taints(name, [*taints, SPECIAL] if self.sometimes("taints") else taints)

    def set_taints(self, name, taints):
        spec = NodeSpec(unschedulable=CORDON in taints, taints=taints)
        self.world.put(NODES, structs.replace(self.world.objects[NODES][name], spec=spec))

    def random_queue(self, name):
        rng, sometimes = self.rng, self.sometimes
        queue = {"limits": {}, "groups": ["x", "y"], "group limits": {}, "state": "Open"}
        queue["fifo"] = name != "org" and sometimes("fifo") and rng.random() < 0.5
        queue["guarantee"] = {"cpu": 3} if name != "org" and sometimes("guarantees") else {}
        if sometimes("cpu limits"):
            queue["limits"]["cpu"] = rng.choice([3, 7, 12]) * 1000
        if sometimes("other limits"):
            gpu_memory = {"volcano": names.VGPU_MEMORY, "hami": HAMI.memory}.get(self.gpus)
            choices = [("pods", 5), (RUNNING_JOBS, 2), (gpu_memory or HAMI.number, 50_000)]
            queue["limits"] |= [rng.choice(choices)]
        if self.node_groups and rng.random() < 0.4:
            queue["groups"] = [rng.choice("xy")]
        if self.node_groups and rng.random() < 0.6:
            queue["group limits"] = {rng.choice("xy"): rng.choice([2, 4, 6]) * 1000}
        return queue

    def put_queue(self, name):
        queue = self.queues[name]
        limits = dict(queue["limits"])
        annotations = {}
        if jobs := limits.pop(RUNNING_JOBS, None):
            annotations[MAX_RUNNING_JOBS] = str(jobs)
        for key in (GPU_QUOTA, PER_USER):
            if entries := queue.get(key):
                annotations[key] = ",".join(f"{name}={value}" for name, value in entries.items())
        if by_group := queue["group limits"]:
            written = {group: {"cpu": f"{cpu}m"} for group, cpu in by_group.items()}
            annotations[NODE_GROUP_LIMITS] = json.dumps(written)
        self.world.queue(
            name,
            state=queue["state"],
            annotations=annotations,
            guarantee={"resource": queue["guarantee"]},
            capability={each: format_amount(each, value) for each, value in limits.items()},
            affinity={"nodeGroupAffinity": {REQUIRED: queue["groups"]}},
            **({"parent": "org"} if name in ("a", "b") else {}),
            **({"dequeueStrategy": "fifo"} if queue["fifo"] else {}),
        )

    def random_spec(self):
        rng, sometimes = self.rng, self.sometimes
        spec = Spec(rng.choice(LEAVES), rng.choice([1, 1, 2, 3]), cpu=rng.choice([1, 2, 3]) * 1000)
        spec.cpu *= 3 if sometimes("large pods") and rng.random() < 0.4 else 1
        spec.minimum = 1 if sometimes("elastic") else None
        spec.priority = rng.choice([1, 2]) if sometimes("priorities") else 0
        spec.zone = rng.choice("xxyyz") if sometimes("selectors") else ""
        spec.tolerates, spec.cool_down = sometimes("tolerations"), sometimes("cool-downs")
        spec.estimate = 3000 if sometimes("run times") else None
        spec.apart = sometimes("anti-affinity") and rng.random() < 0.5
        spec.launcher = 500 if sometimes("unlike pods") and not spec.minimum else 0
        if self.gpus != "none" and rng.random() < 0.6:
            number, memory = rng.choice([1, 1, 2]), rng.choice([None, None, 4000, 10_000, 30_000])
            spec.limits = {HAMI.number: number}
            if self.gpus == "volcano":
                spec.limits = builders.vgpu(memory, cards=number, cores=rng.choice([None, 40]))
            elif self.gpus == "hami" and memory:
                spec.limits[HAMI.memory] = memory
            if self.gpus != "plain" and sometimes("models"):
                spec.model = rng.choice(["T4", "H100"])
        return spec

    def submit_anything(self, *, services):
        spec = self.random_spec()
        if services and self.sometimes("services"):
            self.submit_pods(replace(spec, replicas=1), self.sometimes("tenants"), "Always")
        elif self.sometimes("tenants"):
            self.submit_pods(spec, True, "Never")
        else:
            for _ in range(6 if self.sometimes("equal jobs") and self.rng.random() < 0.3 else 1):
                self.submit(spec)

    def submit(self, spec):
        name = f"j{next(self.serial)}"
        self.specs[name] = spec
        # Equal jobs must have equal templates.
        tasks = {"w": (spec.replicas, spec.template(name if spec.apart else "any"))}
        if spec.launcher:
            tasks["l"] = (1, replace(spec, cpu=spec.launcher, limits={}, apart=False).template("l"))
        options = {"minimum": spec.minimum, "priority": spec.priority, "estimate": spec.estimate}
        self.world.job(name, tasks=tasks, queue=spec.queue, user=spec.user, **options)
        return name

    def submit_pods(self, spec, private, restart):
        """A PodGroup with its pods. All that is of the other namespace is called `secret`."""
        name = f"{'secret' if private else 'web'}-{next(self.serial)}"
        options = spec.template(name) | {"group": name, "restartPolicy": restart}
        bodies = [(POD_GROUPS, builders.pod_group(name, spec.replicas, queue=spec.queue))]
        bodies += [(PODS, builders.pod(f"{name}-{n}", **options)) for n in range(spec.replicas)]
        for resource, body in bodies:
            body["metadata"]["namespace"] = "secret-space" if private else "default"
            self.world.put(resource, body)

    def withdraw(self, key):
        world, name = self.world, key.partition("/")[2]
        if self.specs.pop(name, None):
            world.jobs[name].templates = {}
        for pod in world.pods():
            if pod.group_key == key:
                world.delete(pod)
        if key in world.objects[POD_GROUPS]:
            world.remove(POD_GROUPS, key)

    def running(self):
        pods = self.world.pods()
        return [p for p in pods if p.spec.node_name and not (p.finished or p.terminating)]

    def waiting(self):
        """The jobs of the namespace `default` that have a pod yet to start."""
        world, bound = self.world, {pod.metadata.name for pod in self.running()}
        jobs = (world.jobs[name] for name in self.specs)
        return [job.name for job in jobs if job.templates.keys() - job.done - bound]


class LimitedCluster(FullCluster):
    """Its queues have GPU quotas and per-user limits, and little else."""

    def sometimes(self, feature):
        self.odds.setdefault(feature, self.rng.choice([0, 0, 0, 0.3]))
        return super().sometimes(feature)

    def random_queue(self, name):
        quotas = [{}, {"H100": 1}, {"H100": 1.5, "T4": 1}, {"T4": 0}, {"gpus": 2}]
        per_user = [{}, {}, {"running": 1}, {"gpus": 1.5}, {"cpu": 4}]
        policy = {GPU_QUOTA: self.rng.choice(quotas), PER_USER: self.rng.choice(per_user)}
        return super().random_queue(name) | policy

    def random_spec(self):
        return replace(super().random_spec(), user=self.rng.choice(["secret-a", "secret-b", None]))
