"""The cluster at one point of its history, and the sums that the checker needs.

It imports nothing of Pyroclast, so that a wrong sum there cannot excuse itself here.
"""

import copy
import json
import re
from collections import Counter, defaultdict
from fractions import Fraction
from typing import NamedTuple

from kubernetes.utils import parse_quantity

ENDS = ("Completed", "Failed", "Terminated")
_ASSIGNED = ("volcano.sh/vgpu-ids-new", "hami.io/vgpu-devices-allocated")
_GIVEN = "sandbox.pyroclast.io/devices"


def name(each):
    return each["metadata"]["name"]


def uid(each):
    return each["metadata"]["uid"]


def note(each, key, default=None):
    return each["metadata"].get("annotations", {}).get(key, default)


def owner(each):
    """The UID of its controller."""
    references = each["metadata"].get("ownerReferences", ())
    return next((one["uid"] for one in references if one.get("controller")), None)


def leaving(each):
    return "deletionTimestamp" in each["metadata"]


def phase(each):
    status = each.get("status", {})
    return status.get("phase") or status.get("state", {}).get("phase", "")


def retries(job):
    return job.get("status", {}).get("retryCount", 0)


def node_of(pod):
    return pod["spec"].get("nodeName")


def newly_bound(old, new):
    return bool(node_of(new)) and not (old and node_of(old))


def scheduler_of(pod):
    return pod["spec"].get("schedulerName")


def group_of(pod):
    return note(pod, "scheduling.k8s.io/group-name")


def nodes_in_use(shard):
    return set((shard or {}).get("status", {}).get("nodesInUse", ()))


def finished(pod):
    return phase(pod) in ("Succeeded", "Failed")


def amounts(quantities):
    return Counter({key: parse_quantity(value) for key, value in quantities.items()})


def request(pod):
    total = Counter(pods=1)
    for container in pod["spec"]["containers"]:
        total += amounts(container.get("resources", {}).get("requests", {}))
    return total


def assigned(pod):
    """The (card, memory, cores) that the scheduler wrote."""
    text = "".join(note(pod, key, "") for key in _ASSIGNED)
    entries = [entry.split(",") for entry in text.replace(";", ":").split(":") if entry]
    return sorted((card, int(memory), int(cores)) for card, _, memory, cores in entries)


def given(pod):
    """The (card, memory, cores) that the node handed out."""
    containers = json.loads(note(pod, _GIVEN, "{}")).values()
    slices = (one for each in containers for one in each if "memory" in one)  # not from claims
    return sorted((one["card"], one["memory"], one["cores"]) for one in slices)


def allocated(claim):
    """Its devices, as `driver/pool/name`."""
    allocation = (claim or {}).get("status", {}).get("allocation", {})
    results = allocation.get("devices", {}).get("results", ())
    return {f"{each['driver']}/{each['pool']}/{each['device']}" for each in results}


class Device(NamedTuple):
    node: str | None
    """None if every node reaches it."""
    model: str
    """Empty unless it is a GPU."""


def published(resource_slice):
    spec = resource_slice["spec"]
    return {
        f"{spec['driver']}/{spec['pool']['name']}/{each['name']}": Device(
            spec.get("nodeName"),
            each.get("attributes", {}).get("productName", {}).get("string", "").split(" ")[-1],
        )
        for each in spec["devices"]
    }


def user_of(each):
    return note(each, "pyroclast.io/submitted-by")


def _settings(queue, key):
    parts = (part.split("=") for part in note(queue, f"pyroclast.io/{key}", "").split(",") if part)
    return {limited: Fraction(most) for limited, most in parts}


def _kinds_of_card(node):
    """The model and the memory of each card. The workload's types end in the model."""
    entries = note(node, "volcano.sh/node-vgpu-register", "").split(":")
    listed = [(f[0], f[3], f[2]) for f in (e.split(",") for e in entries if e)]
    for card in json.loads(note(node, "hami.io/node-nvidia-register", "[]")):
        listed.append((card["id"], card["type"], card["devmem"]))
    return {card: (re.split("[- ]", kind)[-1], int(memory)) for card, kind, memory in listed}


def cards(node):
    """What each healthy card offers."""
    entries = note(node, "volcano.sh/node-vgpu-register", "").split(":")
    listed = [(f[0], f[1], f[2], f[4] == "true") for f in (e.split(",") for e in entries if e)]
    for card in json.loads(note(node, "hami.io/node-nvidia-register", "[]")):
        listed.append((card["id"], card["count"], card["devmem"], card.get("health")))
    return {
        card: Counter(slots=int(slots), memory=int(memory), cores=100)
        for card, slots, memory, healthy in listed
        if healthy
    }


def excess(used, limits):
    return {key: (used[key], most) for key, most in limits.items() if used[key] > most}


class World:
    def __init__(self):
        self._stored = {}
        self._kinds = defaultdict(dict)
        self._cards = {}
        self._users = {}
        """By the UID of a Job. Its pods may outlast it."""
        self.devices = {}
        """All that a ResourceSlice has ever listed."""
        self._claimed = {}
        """By the UID of a pod, the devices that its claims had when it was bound."""

    def apply(self, change):
        """Returns the object before and after."""
        key, new = change["key"], change["object"]
        old = self._stored.pop(key, None)
        if new:
            self._stored[key] = self._kinds[new["kind"]][name(new)] = new
            if new["kind"] == "Node":
                self._cards |= _kinds_of_card(new)
            elif new["kind"] == "Job":
                self._users[uid(new)] = user_of(new)
            elif new["kind"] == "ResourceSlice":
                self.devices |= published(new)
            elif new["kind"] == "Pod" and newly_bound(old, new):
                self._claimed[uid(new)] = set().union(*map(allocated, self.claims_of(new)))
        elif old:
            self._kinds[old["kind"]].pop(name(old), None)
        return old, new

    def get(self, kind, called):
        """The workload keeps to one namespace, so a name is enough."""
        return self._kinds[kind].get(called)

    def all(self, kind):
        return list(self._kinds[kind].values())

    def children(self, kind, parent):
        return [each for each in self.all(kind) if owner(each) == uid(parent)]

    def holders(self):
        """The pods that hold room."""
        return [pod for pod in self.all("Pod") if node_of(pod) and not finished(pod)]

    def claims_of(self, pod):
        """The workload's claims all come from templates, so each belongs to one pod."""
        made = pod["status"].get("resourceClaimStatuses", ())
        return list(filter(None, (self.get("ResourceClaim", e["resourceClaimName"]) for e in made)))

    def claimed_by(self, pod):
        return self._claimed.get(uid(pod), set())

    def queues_over(self, pod):
        """The pod's queue and its ancestors."""
        return self.path_of(note(pod, "volcano.sh/queue-name"))

    def path_of(self, called):
        queue = self.get("Queue", called)
        while queue:
            yield queue
            queue = self.get("Queue", queue["spec"].get("parent"))

    def user_behind(self, pod):
        return self._users.get(owner(pod))

    def limits_over(self, pod):
        """By account, the limits that the pod's queues put on it."""
        limits = {}
        for queue in self.queues_over(pod):
            limits["queue", name(queue)] = amounts(queue["spec"].get("capability", {}))
            limits["GPUs of queue", name(queue)] = _settings(queue, "gpu-quota")
            limits["user", (self.user_behind(pod), name(queue))] = _settings(queue, "per-user")
        return limits

    def usage(self):
        """What is held of each node, card, queue and user's part of a queue."""
        used = defaultdict(Counter)
        for pod in self.holders():
            self.charge(used, pod, node_of(pod), assigned(pod))
        return used

    def charge(self, used, pod, node, slices):
        used["node", node] += request(pod)
        gpus = Counter()
        for card, memory, cores in slices:
            model, whole = self._cards.get(card, ("", memory))
            gpus += dict.fromkeys((model, "gpus"), 1 if cores == 100 else Fraction(memory, whole))
        for device in self.claimed_by(pod):
            if model := self.devices[device].model:
                gpus += {model: 1, "gpus": 1}
        for queue in self.queues_over(pod):
            used["queue", name(queue)] += request(pod)
            used["GPUs of queue", name(queue)] += gpus
            own = used["user", (self.user_behind(pod), name(queue))]
            first_of_its_job = not own[owner(pod)]
            own += gpus + Counter({"running": first_of_its_job, owner(pod): 1})
        for card, memory, cores in slices:
            used["card", card] += Counter(slots=1, memory=memory, cores=cores)

    def would_fit(self, pods):
        """Whether first fit finds room for them all. Each may want a slice of one card.

        It does not look for devices to claim, so it never finds room for pods that want those.
        """
        used = self.usage()
        for pod in pods:
            places = (p for node in self.all("Node") for p in self._places(used, pod, node))
            if (place := next((p for p in places if self._allows(used, pod, p)), None)) is None:
                return False
            self.charge(used, pod, *place)
        return True

    def _allows(self, used, pod, place):
        after = copy.deepcopy(used)
        self.charge(after, pod, *place)
        return not any(excess(after[key], most) for key, most in self.limits_over(pod).items())

    def _suits(self, pod, node):
        spec, shard = pod["spec"], self.get("NodeShard", scheduler_of(pod))
        tolerated = {each.get("key") for each in spec.get("tolerations", ())}
        return (
            not spec.get("resourceClaims")
            and (shard is None or name(node) in nodes_in_use(shard))
            and spec.get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()
            and all(each["key"] in tolerated for each in node["spec"].get("taints", ()))
        )

    def _places(self, used, pod, node):
        asked = request(pod)
        offered = amounts(node["status"]["allocatable"])
        if not self._suits(pod, node) or excess(used["node", name(node)] + asked, offered):
            return
        number = next((k for k in ("volcano.sh/vgpu-number", "nvidia.com/gpu") if asked[k]), None)
        if number is None:
            yield name(node), []
        elif offered[number]:
            memory = int(asked["volcano.sh/vgpu-memory"] + asked["nvidia.com/gpumem"])
            cores = int(asked["volcano.sh/vgpu-cores"] + asked["nvidia.com/gpucores"])
            wanted = Counter(slots=1, memory=memory, cores=cores)
            for card, most in cards(node).items():
                if not excess(used["card", card] + wanted, most):
                    yield name(node), [(card, memory, cores)]
