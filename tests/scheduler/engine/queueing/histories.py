"""Seeded random histories that use every rule by which a group can be made to wait."""

from random import Random

from msgspec.structs import replace

from pyroclast.api import names
from pyroclast.api.core import NODES, RESOURCE_QUOTAS, NodeSpec, Taint
from pyroclast.api.hypernode import HYPER_NODES
from pyroclast.api.meta import parse
from pyroclast.api.pod import PodTemplate
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.policy import GPU_QUOTA, PER_USER
from pyroclast.api.queue import HIERARCHY, HIERARCHY_WEIGHTS, MAX_RUNNING_JOBS
from pyroclast.api.stages import FIRST_STAGE, LATER_STAGES, Stage, encode_stages
from pyroclast.gpus.annotations import HAMI
from sandbox.nodes import builder
from scheduler.devices.vgpu.settings import read_device_config
from scheduler.engine.actions.oversized import FIRST_PODS
from scheduler.plugins.nodegroup import NODE_GROUP
from scheduler.plugins.pdb import BUDGETS
from tests.e2e.harness.builders import template, vgpu
from tests.scheduler.engine.outages import Outages
from tests.scheduler.plugins.placement import parts
from tests.scheduler.world import conf

HOSTNAME = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
QUEUES = ("a", "b", "c", "default")
ONE_RACK = {"mode": "hard", "highestTierAllowed": 1}
DRF = {"name": "drf", "enableHierarchy": True}
MIG = read_device_config("""
nvidia:
  knownMigGeometries:
    - models: [A100]
      allowedGeometries:
        - {group: quarters, geometries: [{memory: 2048, count: 4}]}
        - {group: whole, geometries: [{memory: 8192, count: 1}]}
""")


def first_stage(tasks):
    """The annotation in which a Job's PodGroup describes its pods."""
    stages = [
        Stage(role, count, parse(template(**options), PodTemplate))
        for role, (count, options) in tasks.items()
    ]
    return {FIRST_STAGE: encode_stages(stages)}


class History:
    """Each history turns on only some features, so that no rule is always hidden by another."""

    def __init__(self, seed, world_class):
        self.rng = rng = Random(seed)
        self.odds = {}
        actions = rng.choice(["", "", "preempt", "reclaim", "preempt, reclaim"])
        plugins = rng.choice(
            [[], [], [], ["capacity"], ["overcommit"], ["fairshare"], ["nodegroup"], ["sla"], [DRF]]
        )
        settings = {"firstInLine": rng.choice([1, 2, 4]), "strictShares": rng.random() < 0.15}
        settings |= {"claimAfter": rng.choice(["5s", "30s"]), "claimPatience": "100s"}
        without = ["proportion"] if plugins in (["capacity"], [DRF]) else []
        self.world = world_class(conf(*plugins, actions=actions, without=without, **settings), MIG)
        self.outages = Outages(seed, self.world)
        parts.storage_class(self.world)
        self.nodes = [f"n{index}" for index in range(rng.randint(2, 6))]
        for name in self.nodes:
            self.put_node(name)
        for name in ("r0", "r1"):
            self.put_rack(name)
        for name in ("org", *QUEUES):
            self.put_queue(name)

    def sometimes(self, feature):
        if feature not in self.odds:
            self.odds[feature] = self.rng.choice([0, 0, 0.15, 0.5])
        return self.rng.random() < self.odds[feature]

    def play(self, turns):
        happenings = {
            self.submit: 12,
            self.finish: 4,
            self.lose_a_pod: 1,
            self.withdraw: 1,
            self.change_a_node: 2,
            self.change_a_queue: 1,
            self.change_a_rack: 0.3,
            self.change_the_resource_quota: 1,
            self.other_schedulers_pod: 2,
            self.change_a_podgroup: 1,
            self.refuse_a_write: 0.5,
            self.change_the_disruption_budget: 1,
            self.change_a_volume: 1,
            self.trouble_a_kubelet: 0.5,
            self.submit_a_large_gang: 0.3,
            self.world.restart: 0.2,
        }
        for _ in range(turns):
            self.rng.choices(list(happenings), list(happenings.values()))[0]()
            self.outages.perhaps()
            if self.rng.random() < 0.7:
                self.world.run(self.rng.choice([0, 0, 0.5, 3, 12, 40]))
        self.world.run(300)

    def put_node(self, name):
        rng, rack = self.rng, self.rng.choice(["r0", "r1"])
        self.world.node(
            name,
            cpu=rng.choice([4, 8]),
            cards=rng.randint(0, 3),
            card_memory=rng.choice([8192, 16384]),
            card_type=rng.choice(["T4", "A100"]),
            card_mode="mig" if self.sometimes("mig") else "hami-core",
            protocol="hami" if self.sometimes("hami") else "volcano",
            labels={"rack": rack, NODE_GROUP: rack},
            taints=["special=yes:NoSchedule"] if self.sometimes("taints") else [],
        )

    def put_rack(self, name, nodes_of=None):
        selector = {"labelMatch": {"matchLabels": {"rack": nodes_of or name}}}
        spec = {"tier": 1, "members": [{"type": "Node", "selector": selector}]}
        self.world.put(HYPER_NODES, {"metadata": {"name": name}, "spec": spec})

    def put_queue(self, name):
        rng, sometimes = self.rng, self.sometimes
        spec = {"weight": rng.randint(1, 3), "deserved": {"cpu": rng.choice([2, 6, 10])}}
        spec |= {"parent": "org"} if name in "ab" else {}
        spec |= {"capability": {"cpu": rng.choice([4, 7, 12])}} if sometimes("limits") else {}
        spec |= {"guarantee": {"resource": {"cpu": 3}}} if sometimes("guarantees") else {}
        spec |= {"dequeueStrategy": "fifo"} if sometimes("fifo") else {}
        spec |= {"priority": 1} if sometimes("queue priority") else {}
        spec |= {"reclaimable": False} if sometimes("unreclaimable") else {}
        if sometimes("node groups"):
            spec["affinity"] = {"nodeGroupAffinity": {REQUIRED: [rng.choice(["r0", "r1"])]}}
        annotations = {MAX_RUNNING_JOBS: "2"} if sometimes("running jobs") else {}
        branch = "org" if name in "ab" else "rest"
        annotations[HIERARCHY] = f"root/{branch}/{name}"
        annotations[HIERARCHY_WEIGHTS] = f"1/1/{spec['weight']}"
        state = "Closed" if sometimes("closed") and rng.random() < 0.3 else "Open"
        self.world.queue(name, state=state, annotations=annotations | self.policy(), **spec)

    def policy(self):
        return {}

    def submitter(self, tasks, group):
        return None

    def pod_options(self, job):
        rng, sometimes = self.rng, self.sometimes
        pod = {"cpu": rng.choice([1, 1, 2, 3]), "labels": {"job": job, "team": rng.choice("xy")}}
        pod["annotations"] = {}
        if sometimes("vgpu"):
            memory, cores = rng.choice([None, 2000, 5000, 9000]), rng.choice([None, None, 30, 100])
            pod["limits"] = vgpu(memory, cards=rng.choice([1, 1, 2]), cores=cores)
            if sometimes("percent"):
                pod["limits"] = vgpu(percent=rng.choice([25, 60]), cores=cores)
            if sometimes("hami"):
                pod["limits"] = {HAMI.number: 1} | ({HAMI.memory: memory} if memory else {})
            pod["annotations"] |= {"nvidia.com/use-gputype": "A100"} if sometimes("model") else {}
        if sometimes("cool-down"):
            pod["annotations"][names.COOLDOWN_TIME] = "20s"
        if sometimes("services"):
            pod["annotations"][names.PREEMPTABLE] = "false"
        return pod | self.placement_rules(job, pod)

    def placement_rules(self, job, requests):
        rng, sometimes, pod = self.rng, self.sometimes, {}
        if sometimes("selectors"):
            pod["nodeSelector"] = {"rack": "r0"}
        if sometimes("tolerations"):
            pod["tolerations"] = [{"operator": "Exists"}]
        whom = {"matchLabels": rng.choice([{"job": job}, {"job": job}, {"team": "x"}])}
        term = {"topologyKey": rng.choice([HOSTNAME, HOSTNAME, "rack"]), "labelSelector": whom}
        if sometimes("anti-affinity"):
            pod["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
        elif sometimes("affinity"):
            pod["affinity"] = {"podAffinity": {REQUIRED: [term]}}
        elif sometimes("spread"):
            skew = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            pod["topologySpreadConstraints"] = [term | skew]
        if sometimes("volumes"):
            pod["volumes"] = parts.mounts(rng.choice(["data-0", "data-1"]))
        if sometimes("host ports"):
            (container,) = template(**requests)["spec"]["containers"]
            pod["containers"] = [container | {"ports": [{"containerPort": 80, "hostPort": 80}]}]
        return pod

    def submit(self):
        rng, sometimes, name = self.rng, self.sometimes, f"j{len(self.world.jobs)}"
        roles = "xy" if sometimes("unlike pods") else "x"
        tasks = {role: (rng.randint(1, 3), self.pod_options(name)) for role in roles}
        runs_for, group = rng.choice([7, 45, 300, None]), {"annotations": {}}
        if sometimes("subgroups"):
            # The search for places is bounded, and with rules between pods it succeeds by luck.
            pod = self.pod_options(name) | {"affinity": None, "topologySpreadConstraints": []}
            tasks = {
                role: (2, pod | {"labels": pod["labels"] | {"part": role}}) for role in ("x", "y")
            }
            policy = {"name": "parts", "matchLabelKeys": ["part"], "subGroupSize": 2}
            policy |= {"labelSelector": {"matchLabels": {"job": name}}, "networkTopology": ONE_RACK}
            group["subGroupPolicy"] = [policy]
        if sometimes("deadlines"):
            group["annotations"]["sla-waiting-time"] = rng.choice(["2s", "50s"])
        if sometimes("topology"):
            group["networkTopology"] = ONE_RACK
        if sometimes("surplus"):
            group["minResources"] = {"cpu": rng.choice([0, 5, 8])}
        if sometimes("stages"):
            launcher = Stage("launcher", 1, parse(template(cpu=1), PodTemplate))
            group["annotations"][LATER_STAGES] = encode_stages([launcher])
        job = self.world.job(
            name,
            tasks=tasks,
            minimum=1 if sometimes("elastic") else None,
            queue=rng.choice(QUEUES),
            priority=rng.choice([1, 2]) if sometimes("priorities") else 0,
            runs_for=runs_for,
            estimate=runs_for if sometimes("run times") else None,
            user=self.submitter(tasks, group),
            group=group,
        )
        if sometimes("pods first"):
            self.world._make_pods(job, None)
        elif sometimes("no pods"):
            job.templates = {}

    def submit_a_large_gang(self):
        """So many pods that, while they cannot fit, their Job may create only some of them."""
        if self.sometimes("large gangs"):
            name, cpu = f"j{len(self.world.jobs)}", self.rng.choice(["50m", "200m"])
            self.world.job(
                name, FIRST_PODS + 2, cpu=cpu, queue=self.rng.choice(QUEUES), runs_for=45
            )

    def finish(self):
        if running := sorted(self.world.running()):
            for pod in self.world.pods(self.rng.choice(running)):
                if pod.status.phase == "Running":
                    self.world.end(pod)

    def lose_a_pod(self):
        if bound := sorted(self.world.bound()):
            self.world.delete(self.rng.choice(bound))

    def withdraw(self):
        if groups := list(self.world.objects[POD_GROUPS].values()):
            name = self.rng.choice(groups).metadata.name
            self.world.jobs[name].templates = {}
            for pod in self.world.pods(name):
                self.world.delete(pod)
            self.world.remove(POD_GROUPS, name)

    def change_a_node(self):
        name = self.rng.choice([*self.nodes, *(f"extra-{index}" for index in range(6))])
        node, what = self.world.objects[NODES].get(name), self.rng.randrange(5)
        if node is None or what == 0:
            self.put_node(name)
        elif what == 1:
            self.world.remove(NODES, name)
        else:
            taints = [Taint("special", "yes", "NoSchedule")] if what == 2 else []
            self.world.put(
                NODES, replace(node, spec=NodeSpec(unschedulable=what == 3, taints=taints))
            )

    def change_a_queue(self):
        self.put_queue(self.rng.choice(["org", *QUEUES]))

    def change_a_rack(self):
        self.put_rack(self.rng.choice(["r0", "r1"]), self.rng.choice(["r0", "r1", "none"]))

    def change_the_resource_quota(self):
        if self.sometimes("resource quota") or self.world.objects[RESOURCE_QUOTAS]:
            status = {
                "hard": {"requests.cpu": 10},
                "used": {"requests.cpu": self.rng.randint(0, 9)},
            }
            self.world.put(RESOURCE_QUOTAS, {"metadata": {"name": "budget"}, "status": status})

    def other_schedulers_pod(self):
        name = f"foreign-{self.rng.randrange(3)}"
        if self.world.get(name):
            self.world.delete(name)
        else:
            node, labels = self.rng.choice(self.nodes), {"team": "x"}
            self.world.pod(name, cpu=1, nodeName=node, schedulerName="other", labels=labels)

    def change_a_podgroup(self):
        if groups := list(self.world.objects[POD_GROUPS].values()):
            group = self.rng.choice(groups)
            change = self.rng.choice(
                [
                    {"queue": self.rng.choice(QUEUES)},
                    {"priority_class_name": ""},
                    {"min_member": 1},
                    {"min_resources": {}},
                ]
            )
            self.world.put(POD_GROUPS, replace(group, spec=replace(group.spec, **change)))

    def refuse_a_write(self):
        if pods := self.world.pods():
            name = self.rng.choice(pods).metadata.name
            self.world.failing_binds[name] += 1
            self.world.unwritable = {name}

    def change_the_disruption_budget(self):
        if self.sometimes("disruption budget") or self.world.objects.get(BUDGETS):
            spec = {"selector": {"matchLabels": {"team": self.rng.choice("xy")}}}
            status = {"disruptionsAllowed": self.rng.choice([0, 0, 1, 5])}
            self.world.put(BUDGETS, {"metadata": {"name": "b"}, "spec": spec, "status": status})

    def change_a_volume(self):
        index = self.rng.randrange(2)
        parts.volume(self.world, f"disk-{index}", self.rng.choice([*self.nodes, None]))
        mode = "ReadWriteOncePod" if index else "ReadWriteOnce"
        parts.claim(self.world, f"data-{index}", bound_to=f"disk-{index}", mode=mode)

    def trouble_a_kubelet(self):
        """It stops admitting pods for a while, or turns one away."""
        world, node = self.world, self.rng.choice(self.nodes)
        if self.sometimes("silent kubelets"):
            world.silent_nodes.add(node)
            world.later(self.rng.choice([20, 90]), lambda: world.silent_nodes.discard(node))
        elif pods := world.pods():
            world.refusals[self.rng.choice(pods).metadata.name] += 1


class Backlog(History):
    """Equal nodes that are always full, and gangs of several nodes that wait for hours."""

    def __init__(self, seed, world_class):
        super().__init__(seed, world_class)
        self.nodes = [f"n{index}" for index in range(self.rng.randint(6, 9))]
        for name in self.nodes:
            self.put_node(name)

    def sometimes(self, feature):
        """Most rules stay off, or no gang would fit."""
        self.odds.setdefault(feature, self.rng.choice([0, 0, 0, 0, 0.15]))
        return super().sometimes(feature)

    def put_node(self, name):
        rack = self.rng.choice(["r0", "r1"])
        cpu = 8 if self.sometimes("larger nodes") else 4
        self.world.node(name, cpu=cpu, labels={"rack": rack, NODE_GROUP: rack})

    def play(self, turns):
        happenings = {
            self.submit_by_size: 14,
            self.submit: 1,
            self.finish: 4,
            self.finish_pod_by_pod: 4,
            self.lose_a_pod: 0.5,
            self.withdraw: 1,
            self.change_a_node: 1,
            self.change_a_queue: 0.5,
            self.change_a_podgroup: 0.5,
            self.world.restart: 0.1,
        }
        for _ in range(12):
            self.submit_by_size()
        for _ in range(turns):
            self.rng.choices(list(happenings), list(happenings.values()))[0]()
            self.world.run(self.rng.choice([0, 3, 12, 40, 40, 40, 400, 400, 4000]))
        self.world.run(300)

    def submit_by_size(self):
        rng, name = self.rng, f"j{len(self.world.jobs)}"
        pods, cpu = rng.choice([(1, 1), (1, 1), (2, "500m"), (1, 4), (2, 4), (3, 4), (5, 4)])
        runs_for = rng.choice([300, 2000, 20_000, None])
        pod = {"cpu": cpu, "labels": {"job": name, "team": rng.choice("xy")}}
        self.world.job(
            name,
            pods,
            queue=rng.choice(QUEUES),
            priority=rng.choice([0, 0, 0, 1]),
            runs_for=runs_for,
            estimate=runs_for if self.sometimes("run times") else None,
            group={"networkTopology": ONE_RACK} if self.sometimes("topology") else None,
            **pod | self.placement_rules(name, pod),
        )

    def finish_pod_by_pod(self):
        world, apart = self.world, self.rng.choice([2, 20, 100])
        if gangs := sorted(name for name, pods in world.running().items() if pods > 1):
            for index, pod in enumerate(world.pods(self.rng.choice(gangs))):
                world.later(index * apart, lambda pod=pod: world.end(pod))


class Sliced(Backlog):
    """A backlog of vGPU Jobs, on GPUs whose free memory is in small pieces."""

    def put_node(self, name):
        rack = self.rng.choice(["r0", "r1"])
        labels = {"rack": rack, NODE_GROUP: rack}
        self.world.node(name, cpu=8, cards=2, card_memory=16384, labels=labels)

    def submit_by_size(self):
        rng = self.rng
        for _ in range(2):
            limits = vgpu(rng.choice([3000, 9000, 9500, 11000]), cards=rng.choice([1, 1, 2]))
            tasks = {"x": (rng.choice([1, 1, 2, 4]), {"cpu": 1, "limits": limits})}
            runs_for = rng.choice([300, 2000, 20_000])
            self.world.job(
                f"j{len(self.world.jobs)}",
                tasks=tasks,
                queue=rng.choice(QUEUES),
                priority=rng.choice([0, 0, 0, 1]),
                runs_for=runs_for,
                estimate=runs_for if self.sometimes("run times") else None,
                group={"annotations": first_stage(tasks)},
            )


class Limited(History):
    """Users under personal limits, and GPU quotas on nodes of every kind."""

    def sometimes(self, feature):
        if feature == "vgpu":
            return self.rng.random() < 0.75
        self.odds.setdefault(feature, self.rng.choice([0, 0, 0, 0.15, 0.4]))
        return super().sometimes(feature)

    def put_node(self, name):
        rng, rack = self.rng, self.rng.choice(["r0", "r1"])
        protocol = "hami" if self.sometimes("hami") else "volcano"
        protocol = "nvidia" if self.sometimes("plain GPUs") else protocol
        body = builder.node(
            name,
            cpu=rng.choice([8, 16]),
            cards=rng.randint(1, 4),
            card_memory=rng.choice([8192, 16384]),
            card_type=rng.choice(["T4", "A100", "A10"]),
            card_mode="mig" if self.sometimes("mig") else "hami-core",
            protocol=protocol,
            labels={"rack": rack, NODE_GROUP: rack},
            taints=["special=yes:NoSchedule"] if self.sometimes("taints") else [],
        )
        annotations = body["metadata"].get("annotations", {})
        if self.sometimes("mixed nodes") and protocol == "volcano":
            listed = annotations[names.VGPU_REGISTER]
            annotations[names.VGPU_REGISTER] = listed.replace(",T4,", ",A10,", 1)
        self.world.put(NODES, body)

    def policy(self):
        rng, policy = self.rng, {}
        if rng.random() < 0.5:
            limits = ["running=1", "running=2", "gpus=1.5", "gpus=3,cpu=6", "cpu=4,running=3"]
            policy[PER_USER] = rng.choice(limits)
        if rng.random() < 0.6:
            quotas = ["A100=2", "A100=1.5,T4=1,A10=2", "gpus=3", "T4=0,A10=1", "A10=2,T4=2,gpus=4"]
            policy[GPU_QUOTA] = rng.choice(quotas)
        return policy

    def pod_options(self, job):
        pod = super().pod_options(job)
        if "limits" in pod and self.sometimes("plain GPUs"):
            pod["limits"] = {HAMI.number: self.rng.choice([1, 2])}
        return pod

    def submitter(self, tasks, group):
        if self.sometimes("first stages"):
            group["annotations"] |= first_stage(tasks)
        return self.rng.choice(["ann", "ann", "bob", "cy", None])
