"""Seeded random clusters, each with pods to ask about.

A cluster has its own nodes, namespaces and topology labels, so that many share a control plane.
"""

import random
from dataclasses import dataclass, field

from pyroclast.api.core import NAMESPACES, NODES
from pyroclast.api.pod import PODS
from sandbox.nodes import builder
from tests.e2e.placement.storage_cases import ZONE, Storage

SCHEDULER = "compared"
GPU = "example.com/gpu"
_APPS = ("web", "db", "cache")
_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")


@dataclass
class Entry:
    """An object to create, and what to do to it afterwards."""

    resource: object
    body: dict
    status: dict | None = None
    deleted: bool = False
    owned_claims: list = field(default_factory=list)


class Dice(random.Random):
    def chance(self, odds):
        return self.random() < odds

    def some(self, options, least=1, most=2):
        return self.sample(list(options), self.randint(least, min(most, len(options))))


class RandomCluster:
    def __init__(self, seed, probes):
        self.dice = dice = Dice(seed)
        self.name = f"c{seed}"
        self.namespaces = [f"{self.name}-{each}" for each in "abc"]
        self.zone, self.host, self.rack = (f"{self.name}/{k}" for k in ("zone", "host", "rack"))
        self.nodes = [f"{self.name}-n{index}" for index in range(dice.randint(3, 6))]
        self.entries = []
        for name in self.namespaces:
            labels = {"team": dice.choice(("red", "blue")), "cluster": self.name}
            self.add(NAMESPACES, {"metadata": {"name": name, "labels": labels}})
        for name in self.nodes:
            self.add(NODES, self._node(name))
        self.storage = Storage(self)
        for index in range(dice.randint(4, 12)):
            self._resident(f"resident-{index}")
        for index in range(probes):
            self._probe(f"probe-{index}")

    def add(self, resource, body, **after):
        self.entries.append(entry := Entry(resource, body, **after))
        return entry

    def _node(self, name):
        dice = self.dice
        labels = {"cluster": self.name, self.host: name, "size": dice.choice("1248")}
        optional = {self.zone: "xyz", self.rack: "pq", "disk": ("ssd", "hdd"), ZONE: "uv"}
        labels |= {
            key: dice.choice(values) for key, values in optional.items() if dice.chance(0.85)
        }
        taints = [
            f"{key}={dice.choice('ab')}:{dice.choice(_EFFECTS)}"
            for key in ("dedicated", "special")
            if dice.chance(0.12)
        ]
        body = builder.node(
            name,
            cpu=dice.choice(("2", "3500m", "4", "8")),
            memory=dice.choice(("4Gi", "8Gi")),
            pods=dice.choice((3, 110, 110, 110, 110)),
            resources={GPU: dice.randint(1, 2)} if dice.chance(0.5) else {},
            labels=labels,
            taints=taints,
            simulated=False,
        )
        body["spec"]["unschedulable"] = dice.chance(0.08)
        return body

    def _pod(self, name):
        dice = self.dice
        labels = {"app": dice.choice(_APPS)}
        labels |= {"version": dice.choice("12")} if dice.chance(0.6) else {}
        namespace = dice.choices(self.namespaces, (6, 2, 1))[0]
        spec = {"containers": [_container("main")], "automountServiceAccountToken": False}
        return {"metadata": {"name": name, "namespace": namespace, "labels": labels}, "spec": spec}

    def _resident(self, name):
        dice, pod = self.dice, self._pod(name)
        pod["spec"] |= {"nodeName": dice.choice(self.nodes), "schedulerName": "another"}
        entry = self.add(PODS, pod)
        for odds, feature in ((0.4, self._requests), (0.4, self._ports), (0.2, self._repelled)):
            if dice.chance(odds):
                feature(entry)
        self.storage.mount_in_resident(pod)
        entry.status = {"phase": dice.choice(("Succeeded", "Failed"))} if dice.chance(0.1) else None
        entry.deleted = entry.status is None and dice.chance(0.2)

    def _probe(self, name):
        pod = self._pod(name)
        pod["spec"] |= {"schedulerName": SCHEDULER, "nodeSelector": {"cluster": self.name}}
        entry = self.add(PODS, pod)
        features = {
            self._requests: 2,
            self._node_affinity: 2,
            self._tolerations: 2,
            self._ports: 2,
            self._attracted: 3,
            self._repelled: 2,
            self._spread: 4,
            self.storage.mount_in_probe: 6,
        }
        chosen = self.dice.choices(list(features), features.values(), k=self.dice.randint(1, 3))
        for feature in dict.fromkeys(chosen):
            feature(entry)

    def _requests(self, entry):
        dice, spec = self.dice, entry.body["spec"]

        def requests():
            sizes = {"cpu": ("250m", "500m", "1", "2"), "memory": ("512Mi", "1Gi", "3Gi")}
            return {name: dice.choice(each) for name, each in sizes.items() if dice.chance(0.7)}

        limits = {GPU: "1"} if dice.chance(0.2) else {}
        spec["containers"][0]["resources"] = {"requests": requests(), "limits": limits}
        if dice.chance(0.15):
            spec["resources"] = {"requests": {"cpu": dice.choice(("2", "3")), "memory": "3Gi"}}
            return
        for index in range(dice.choice((0, 0, 1, 2))):
            more = _container(f"init-{index}", resources={"requests": requests()})
            more |= {"restartPolicy": "Always"} if dice.chance(0.5) else {}
            spec.setdefault("initContainers", []).append(more)
        if dice.chance(0.2):
            spec["containers"].append(_container("limited", resources={"limits": requests()}))
        if dice.chance(0.2):
            spec["runtimeClassName"] = "heavy"

    def _node_affinity(self, entry):
        dice = self.dice
        tests = (
            {"key": "disk", "operator": dice.choice(("In", "NotIn")), "values": ["ssd"]},
            {"key": self.zone, "operator": "In", "values": dice.some("xyz")},
            {"key": self.rack, "operator": dice.choice(("Exists", "DoesNotExist"))},
            {"key": "size", "operator": dice.choice(("Gt", "Lt")), "values": [dice.choice("24")]},
        )
        terms = [{"matchExpressions": dice.some(tests)} for _ in range(dice.randint(1, 2))]
        if dice.chance(0.2):
            named = {"operator": dice.choice(("In", "NotIn")), "values": [dice.choice(self.nodes)]}
            terms[0] = {"matchFields": [{"key": "metadata.name", **named}]}
        if dice.chance(0.05):
            terms[-1] = {}
        _require(entry, "nodeAffinity", {"nodeSelectorTerms": terms})

    def _tolerations(self, entry):
        dice = self.dice
        options = (
            {"operator": "Exists"},
            {"operator": "Exists", "effect": dice.choice(_EFFECTS)},
            {"key": "dedicated", "operator": "Exists"},
            {"key": "dedicated", "value": dice.choice("ab")},
            {"key": "special", "value": dice.choice("ab"), "effect": dice.choice(_EFFECTS)},
            {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
        )
        entry.body["spec"]["tolerations"] = dice.some(options)

    def _ports(self, entry):
        dice, spec = self.dice, entry.body["spec"]
        port = {
            "containerPort": (number := dice.choice((80, 80, 443))),
            "hostPort": number,
            "protocol": dice.choice(("TCP", "TCP", "TCP", "UDP")),
            "hostIP": dice.choice(("", "", "0.0.0.0", "127.0.0.1", "127.0.0.2")),
        }
        if dice.chance(0.25) and "resources" not in spec:
            policy = {"restartPolicy": "Always"} if dice.chance(0.5) else {}
            spec.setdefault("initContainers", []).append(_container("port", ports=[port], **policy))
            return
        if dice.chance(0.15):
            spec["hostNetwork"] = True
            del port["hostPort"]
        spec["containers"][0]["ports"] = [port]

    def _selector(self):
        dice = self.dice
        options = (
            (8, {"matchLabels": {"app": dice.choice(_APPS)}}),
            (4, _expression("app", "In", dice.some(_APPS))),
            (2, _expression("app", "NotIn", dice.some(_APPS))),
            (1, _expression("app", "Exists")),
            (1, {}),
            (1, None),
        )
        return dice.choices([each for _, each in options], [odds for odds, _ in options])[0]

    def _term(self):
        dice = self.dice
        key = dice.choice((self.zone, self.host, self.host, self.rack))
        term = {"labelSelector": self._selector(), "topologyKey": key}
        if dice.chance(0.2):
            term["namespaces"] = dice.some(self.namespaces)
        if dice.chance(0.25):
            term["namespaceSelector"] = dice.choice(({}, {"matchLabels": {"team": "red"}}))
        if term["labelSelector"] and dice.chance(0.15):
            term[dice.choice(("matchLabelKeys", "mismatchLabelKeys"))] = ["version"]
        return term

    def _attracted(self, entry):
        _require(entry, "podAffinity", [self._term() for _ in range(self.dice.choice((1, 1, 2)))])

    def _repelled(self, entry):
        terms = [self._term() for _ in range(self.dice.choice((1, 1, 2)))]
        _require(entry, "podAntiAffinity", terms)

    def _spread(self, entry):
        dice, constraints = self.dice, []
        for key in dice.some((self.zone, self.host, self.rack)):
            hard = dice.chance(0.9)
            each = {
                "topologyKey": key,
                "maxSkew": dice.choice((1, 1, 1, 2)),
                "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
                "labelSelector": self._selector(),
                "nodeAffinityPolicy": dice.choice((None, "Honor", "Ignore")),
                "nodeTaintsPolicy": dice.choice((None, "Honor", "Ignore")),
                "minDomains": dice.randint(2, 4) if hard and dice.chance(0.3) else None,
            }
            if each["labelSelector"] is not None and dice.chance(0.2):
                each["matchLabelKeys"] = ["version"]
            constraints.append(each)
        entry.body["spec"]["topologySpreadConstraints"] = constraints


def _container(name, **fields):
    return {"name": name, "image": "busybox", **fields}


def _expression(key, operator, values=None):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}


def _require(entry, kind, terms):
    affinity = entry.body["spec"].setdefault("affinity", {})
    affinity[kind] = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
