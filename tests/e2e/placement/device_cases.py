"""Seeded random devices and claims, with pods that use the claims.

A cluster has its own nodes, namespace, drivers and classes, so that many share a control plane.
"""

import uuid

from pyroclast.api.core import NAMESPACES, NODES
from pyroclast.api.pod import PODS
from pyroclast.api.resource_claims import FINALIZER, RESOURCE_CLAIMS
from pyroclast.api.resource_slices import DEVICE_CLASSES, RESOURCE_SLICES
from sandbox.nodes import builder
from tests.e2e.placement.cases import SCHEDULER, Dice, Entry
from tests.scheduler.devices.dra.allocator import objects

_ROOT = "resource.kubernetes.io/pcieRoot"
_POLICIES = (
    None,
    {"default": "2Gi", "validRange": {"min": "2Gi", "step": "2Gi"}},
    {"default": "4Gi", "validRange": {"min": "1Gi", "max": "8Gi"}},
    {"default": "4Gi", "validValues": ["4Gi", "12Gi"]},
)


class RandomDevices:
    def __init__(self, seed, probes, *, newest):
        """`newest` adds the cases for which kube-scheduler 1.34.3 is no reference.

        That version crashes on consumable capacity, allocates from incomplete pools, and tries
        slices in no fixed order. It also loses count of counters and of `All` when it goes back,
        and keeps a device with administrative access from the pod's other claims.
        """
        self._newest = newest
        self.dice = dice = Dice(seed)
        self.name = f"c{seed}"
        self.namespace = f"{self.name}-a"
        self.gpu, self.nic = (f"{kind}.{self.name}.example.com" for kind in ("gpu", "nic"))
        self.nodes = [f"{self.name}-n{index}" for index in range(dice.randint(2, 4))]
        self.entries, self.allocated, self.claims = [], [], 0
        labels = {"resource.kubernetes.io/admin-access": "true"}
        self._add(NAMESPACES, {"metadata": {"name": self.namespace, "labels": labels}})
        for driver in (self.gpu, self.nic):
            spec = {"selectors": objects.selectors(f'device.driver == "{driver}"')}
            self._add(DEVICE_CLASSES, {"metadata": {"name": driver}, "spec": spec})
        for name in self.nodes:
            labels = {"cluster": self.name, "host": name, "rack": dice.choice("pq")}
            self._add(NODES, builder.node(name, labels=labels, simulated=False))
            self._gpus(name)
        self._nics()
        for index in range(probes):
            self._probe(f"probe-{index}")

    def _add(self, resource, body, **after):
        self.entries.append(Entry(resource, body, **after))

    def _device(self, name, **more):
        dice = self.dice
        capacity = {"memory": {"value": dice.choice(("16Gi", "40Gi", "80Gi"))}}
        if self._newest and dice.chance(0.25):
            more["allowMultipleAllocations"] = True
            capacity["memory"] = {"value": "16Gi", "requestPolicy": dice.choice(_POLICIES)}
        if dice.chance(0.12):
            effect = dice.choice(("NoSchedule", "NoExecute"))
            more["taints"] = [{"key": "health", "value": dice.choice("ab"), "effect": effect}]
        if dice.chance(0.1):
            more |= {"bindingConditions": ["attached"], "bindingFailureConditions": ["failed"]}
        optional = {"numa": dice.choice((0, 1, 1, 0, "1")), _ROOT: dice.choice("xy")}
        return objects.device(
            name,
            capacity=capacity,
            more=more,
            model=dice.choice(("A100", "H100")),
            release={"version": dice.choice(("1.9.0", "1.10.0", "1.10.0-rc.1"))},
            **{key: value for key, value in optional.items() if dice.chance(0.85)},
        )

    def _gpus(self, node):
        dice = self.dice
        devices = [self._device(f"gpu-{at}") for at in range(dice.randint(2, 7))]
        spec = {"pool": node, "driver": self.gpu, "generation": 2}
        if dice.chance(0.15):
            stale = spec | {"generation": 1}
            self._slice(f"{node}-stale", [self._device("gpu-9")], **stale)
        if self._newest and dice.chance(0.35):
            for each in devices:
                counters = objects.values({"slices": dice.choice((1, 2, 4))})
                each["consumesCounters"] = [{"counterSet": dice.choice("ab"), "counters": counters}]
            sets = [{"name": name, "counters": objects.values({"slices": 4})} for name in "ab"]
            self._slice(f"{node}-counters", [], sharedCounters=sets, of=2, **spec)
            self._slice(node, devices, of=2, **spec)
        else:
            spec["of"] = 3 if self._newest and node == self.nodes[-1] and dice.chance(0.3) else 2
            self._slice(f"{node}-a", devices[:2], **spec)
            self._slice(f"{node}-b", devices[2:], **spec)
        for each in devices:
            if dice.chance(0.2):
                self._allocate(self.gpu, node, each, self._on("host", node))
                if "consumesCounters" in each:
                    break  # a second might take more than there is

    def _nics(self):
        dice, spec = self.dice, {"pool": "network", "driver": self.nic}
        if dice.chance(0.5):
            rack = self._on("rack", dice.choice("pq"))
            devices = [self._device(f"nic-{at}") for at in range(dice.randint(1, 4))]
            self._slice(f"{self.name}-network", devices, nodeSelector=rack, **spec)
            self._allocate(self.nic, "network", devices[0], rack)
        else:
            places = [{"nodeName": node} for node in self.nodes]
            places += [{"nodeSelector": self._on("rack", rack)} for rack in "pq"]
            devices = [self._device(f"nic-{at}", **dice.choice(places)) for at in range(5)]
            self._slice(f"{self.name}-network", devices, perDeviceNodeSelection=True, **spec)

    def _on(self, label, value):
        tests = [
            {"key": key, "operator": "In", "values": [wanted]}
            for key, wanted in (("cluster", self.name), (label, value))
        ]
        return {"nodeSelectorTerms": [{"matchExpressions": tests}]}

    def _slice(self, name, devices, **spec):
        self._add(RESOURCE_SLICES, objects.resource_slice(name, devices, **spec))

    def _allocate(self, driver, pool, device, nodes):
        """A claim that something else has had allocated, and that a pod may share."""
        result = {"request": "r", "driver": driver, "pool": pool, "device": device["name"]}
        if device.get("allowMultipleAllocations"):
            result["shareID"] = str(uuid.UUID(int=self.dice.getrandbits(128)))
            result["consumedCapacity"] = {"memory": self.dice.choice(("4Gi", "12Gi"))}
        user = {"apiGroup": "example.com", "resource": "others", "name": "other", "uid": "other"}
        status = {
            "allocation": {"devices": {"results": [result]}, "nodeSelector": nodes},
            "reservedFor": [user],
        }
        self.allocated.append(name := f"allocated-{len(self.allocated)}")
        meta = {"name": name, "namespace": self.namespace, "finalizers": [FINALIZER]}
        spec = objects.claim(objects.request("r", of=driver))
        self._add(RESOURCE_CLAIMS, {"metadata": meta, "spec": spec}, status=status)

    def _probe(self, name):
        dice, self._one_node = self.dice, False
        count = dice.choice((1, 1, 1, 2))
        claims = [self._claim(f"{name}-{at}", alone=count == 1) for at in range(count)]
        if self.allocated and dice.chance(0.15):
            claims.append(dice.choice(self.allocated))
        # Only the last node may have an incomplete pool, on which `All` is an error.
        nodes = {"host": dice.choice(self.nodes[:-1])} if self._one_node else {"cluster": self.name}
        spec = {
            "containers": [{"name": "main", "image": "none"}],
            "automountServiceAccountToken": False,
            "schedulerName": SCHEDULER,
            "nodeSelector": nodes,
            "resourceClaims": [{"name": each, "resourceClaimName": each} for each in claims],
        }
        self._add(PODS, {"metadata": {"name": name, "namespace": self.namespace}, "spec": spec})

    def _claim(self, name, *, alone):
        dice, requests = self.dice, []
        names = dice.choice(("r", "r", "rs"))
        any_mode = self._newest or (alone and names == "r")
        for request in names:
            if dice.chance(0.25):
                entries = dice.choice(("ab", "abc"))
                options = [self._option(self._newest) | {"name": each} for each in entries]
                requests.append({"name": request, "firstAvailable": options})
            else:
                admin = {"adminAccess": True} if any_mode and dice.chance(0.08) else {}
                requests.append({"name": request, "exactly": self._option(any_mode) | admin})
        # kube-scheduler gives up when `All` breaks a constraint, even if it has other choices.
        has_choices = len(requests) > 1 or "firstAvailable" in requests[0]
        constrained = dice.chance(0.4) and not (has_choices and "All" in str(requests))
        constraints = [self._constraint(requests)] if constrained else []
        meta = {"name": name, "namespace": self.namespace}
        spec = objects.claim(*requests, constraints=constraints)
        self._add(RESOURCE_CLAIMS, {"metadata": meta, "spec": spec})
        self.claims += 1
        return name

    def _constraint(self, requests):
        dice = self.dice
        names = [each["name"] for each in requests]
        names += [f"{each['name']}/a" for each in requests if "firstAvailable" in each]
        attribute = dice.choice((f"{self.gpu}/numa", f"{self.gpu}/model", _ROOT))
        # kube-scheduler remembers only a request's latest device, so it lets earlier ones repeat.
        options = [o for each in requests for o in each.get("firstAvailable") or [each["exactly"]]]
        judged = all(each.get("count", 3) <= 3 - len(requests) for each in options)
        distinct = self._newest and judged and dice.chance(0.6)
        rule = "distinctAttribute" if distinct else "matchAttribute"
        return {rule: attribute, "requests": dice.some(names) if dice.chance(0.4) else []}

    def _option(self, any_mode):
        dice = self.dice
        driver = self.nic if dice.chance(0.15) else self.gpu
        option = objects.option(
            *[self._selector(driver) for _ in range(dice.choice((0, 0, 1, 1, 2)))],
            of="absent" if dice.chance(0.01) else driver,
        )
        if any_mode and dice.chance(0.1):
            option["allocationMode"], self._one_node = "All", True
        else:
            option["count"] = dice.choice((1, 1, 1, 1, 2, 2, 3))
        if self._newest and dice.chance(0.4):
            memory = dice.choice(("1Gi", "3Gi", "5Gi", "10Gi", "20Gi"))
            option["capacity"] = {"requests": {"cores" if dice.chance(0.04) else "memory": memory}}
        if dice.chance(0.25):
            tolerations = (
                {"operator": "Exists"},
                {"key": "health", "value": "a"},
                {"key": "health", "operator": "Exists", "effect": "NoExecute"},
            )
            option["tolerations"] = [dice.choice(tolerations)]
        return option

    def _selector(self, driver):
        own, memory = f'device.attributes["{driver}"]', f'device.capacity["{driver}"].memory'
        if self.dice.chance(0.06):
            self._one_node = True  # an error on one node would hide the verdicts on the others
            return f"{own}.numa == 0" if self._newest else f"{own}.absent == 0"
        return self.dice.choice(
            (
                f'{own}.model == "H100"',
                f'{own}.model.lowerAscii().startsWith("a")',
                f'{memory}.compareTo(quantity("40960Mi")) >= 0',
                f'{memory}.isLessThan(quantity("80G"))',
                f'{own}.release.isGreaterThan(semver("1.9.5"))',
                f'{own}.release != semver("1.10.0")',
                f"cel.bind(d, {own}, !has(d.numa) || d.numa != 1)",
                'device.attributes["resource.kubernetes.io"].?pcieRoot.orValue("x") == "x"',
                '"resource.kubernetes.io" in device.attributes',
                f'{own}.exists(name, name == "numa")',
                "!device.allowMultipleAllocations" if self._newest else "true",
            )
        )
