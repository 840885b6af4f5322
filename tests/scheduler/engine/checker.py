"""A naive judge of a world. It reads stored objects, and shares no code with the engine."""

from collections import Counter, defaultdict
from itertools import combinations

from pyroclast.api import names
from pyroclast.api.core import NODES
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.quantity import amounts
from pyroclast.api.queue import QUEUES

SLOTS = 10


def asked(pod):
    resources = pod.spec.containers[0].resources
    return amounts(resources.limits | resources.requests)


def slices(pod):
    entries = pod.metadata.annotations.get(names.VGPU_ASSIGNED, "").replace(";", "").split(":")
    fields = (entry.split(",") for entry in entries if entry)
    return [(card, int(memory), int(cores)) for card, _, memory, cores in fields]


def holding(world):
    return [pod for pod in world.pods() if pod.spec.node_name and not pod.finished]


def free_room(world):
    """CPU by node, and (memory, cores, slots) by node and GPU."""
    cpu, cards = {}, {}
    for name, node in world.objects[NODES].items():
        cpu[name] = amounts(node.status.allocatable)["cpu"]
        listed = node.metadata.annotations.get(names.VGPU_REGISTER, "").split(":")
        cards[name] = {e.split(",")[0]: (int(e.split(",")[2]), 100, SLOTS) for e in listed if e}
    for pod in holding(world):
        node = pod.spec.node_name
        cpu[node] -= asked(pod).get("cpu", 0)
        for card, memory, cores in slices(pod):
            left = cards[node][card]
            cards[node][card] = (left[0] - memory, left[1] - cores, left[2] - 1)
    return cpu, cards


def check_nothing_overcommitted(world):
    cpu, cards = free_room(world)
    assert min(cpu.values(), default=0) >= 0, cpu
    assert all(min(left) >= 0 for node in cards.values() for left in node.values()), cards
    used = Counter()
    for pod in holding(world):
        assert len({card for card, _, _ in slices(pod)}) == asked(pod).get(names.VGPU_NUMBER, 0)
        group = world.objects[POD_GROUPS].get(pod.group_key)
        queue = group and group.queue
        while queue in world.objects[QUEUES]:
            used[queue] += asked(pod).get("cpu", 0)
            queue = world.objects[QUEUES][queue].spec.parent
    for name, total in used.items():
        assert total <= amounts(world.objects[QUEUES][name].spec.capability).get("cpu", total), name


def check_one_unacknowledged_pod_a_node(world):
    waiting = Counter(
        pod.spec.node_name
        for pod in world.pods()
        if pod.metadata.annotations.get("volcano.sh/devices-to-allocate") and not pod.finished
    )
    assert max(waiting.values(), default=0) <= 1, waiting


def check_no_partial_gang(world):
    for name, count in world.running().items():
        minimum = world.objects[POD_GROUPS][f"default/{name}"].spec.min_member
        assert count + len(world.jobs[name].done) >= minimum, name


def check_within_racks(world):
    """A group with a hard topology of tier 1 stays within one value of the label `rack`."""
    racks = defaultdict(set)
    for pod in holding(world):
        group = world.objects[POD_GROUPS].get(pod.group_key)
        if group and group.spec.network_topology and not pod.terminating:
            racks[group.key].add(world.objects[NODES][pod.spec.node_name].metadata.labels["rack"])
    assert all(len(each) == 1 for each in racks.values()), racks


def can_place(world, name, allowed=lambda places: True):
    """By trying everything: whether the job's pods fit beside what is bound.

    `allowed` judges some of the pods, each given with its node and its slices.
    """
    group = world.objects[POD_GROUPS][f"default/{name}"]
    pods = world.wanted_pods(name)[: group.spec.min_member]
    cpu, cards = free_room(world)
    nodes = world.objects[NODES]
    if group.spec.network_topology:
        racks = {node.metadata.labels["rack"] for node in nodes.values()}
        domains = [[n for n in nodes if nodes[n].metadata.labels["rack"] == rack] for rack in racks]
    else:
        domains = [list(nodes)]
    return any(_fit(pods, [nodes[n] for n in domain], cpu, cards, allowed) for domain in domains)


def _fit(pods, nodes, cpu, cards, allowed, places=()):
    if not (within := allowed(places)) or not pods:
        return within
    ask = asked(pods[0])
    for node in nodes:
        name = node.metadata.name
        selected = pods[0].spec.node_selector.items() <= node.metadata.labels.items()
        if not selected or cpu[name] < ask.get("cpu", 0):
            continue
        size = amounts(node.status.allocatable).get(names.VGPU_MEMORY, 0) // max(
            1, len(cards[name])
        )
        memory, cores = ask.get(names.VGPU_MEMORY, size), ask.get(names.VGPU_CORES, 0)
        fitting = [
            card
            for card, (m, c, s) in cards[name].items()
            if m >= memory and c >= max(cores, 1) and s >= (SLOTS if cores == 100 else 1)
        ]
        for chosen in combinations(fitting, ask.get(names.VGPU_NUMBER, 0)):
            left = {
                card: (m - memory, c - cores, s - 1) if card in chosen else (m, c, s)
                for card, (m, c, s) in cards[name].items()
            }
            place = pods[0], name, [(card, memory, cores) for card in chosen]
            cpu_left = cpu | {name: cpu[name] - ask.get("cpu", 0)}
            if _fit(pods[1:], nodes, cpu_left, cards | {name: left}, allowed, (*places, place)):
                return True
    return False
