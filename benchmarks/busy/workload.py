"""The scenarios, and the gangs that each one draws."""

import random
from itertools import count
from typing import NamedTuple

GPUS_PER_NODE = 8
GPU_MEMORY = 16384
NODES_PER_QUEUE = 10
NODES_PER_RACK = 16
PRIORITIES = (10, 20, 30)
SLICES = range(5 * 256, GPU_MEMORY + 1, 256)
"""The 60 sizes of a vGPU slice, in MiB."""
FINISH_EVERY = 0.2
"""The seconds from one finished job to the next."""

_NODES_PER_USER = 5
_LARGEST_GANG = 16
_MOST_CPUS_PER_GPU = 12
_MEAN_GPUS_PER_GANG = 14


class Scenario(NamedTuple):
    vgpu: bool = False
    run_times: bool = False
    eviction: bool = False
    anti_affinity: bool = False
    topology: bool = False
    exact_run_times: bool = False
    """Whether jobs declare their true run times. With `run_times`, they declare over twice that."""
    limits: bool = False
    """Whether there are users with limits, and two models of GPU with quotas."""
    claims: bool = False
    """Whether whole GPUs come by ResourceClaim."""
    varied_claims: bool = False
    """Whether selectors differ, some nodes offer partitions, and a gang's pods share a channel."""


SCENARIOS = {
    "whole": Scenario(),
    "vgpu": Scenario(vgpu=True),
    "run-times": Scenario(run_times=True),
    "eviction": Scenario(eviction=True),
    "anti-affinity": Scenario(anti_affinity=True),
    "topology": Scenario(topology=True),
    "limits": Scenario(limits=True),
    "dra": Scenario(claims=True),
    "dra-varied": Scenario(claims=True, varied_claims=True),
}


class Gang(NamedTuple):
    """Equal pods that start together."""

    name: str
    queue: str
    pods: int
    gpus: int
    """For each pod."""
    gpu_memory: int = GPU_MEMORY
    """On each of a pod's GPUs."""
    cpus_per_gpu: int = 1
    priority: int = PRIORITIES[0]
    run_time: float = 0
    user: str = ""

    @property
    def pod_gpus(self) -> float:
        """What one pod holds, with a slice counted as its share of a GPU."""
        return self.gpus * self.gpu_memory / GPU_MEMORY

    @property
    def total_gpus(self) -> float:
        return self.pods * self.pod_gpus


class Workload:
    """A seeded stream of gangs for a cluster of some size."""

    def __init__(self, scenario: Scenario, nodes: int, seed: int) -> None:
        self.scenario = scenario
        self.nodes = nodes
        self.queues = [f"queue-{at}" for at in range(max(1, nodes // NODES_PER_QUEUE))]
        self.chance = random.Random(seed)
        self._largest_gang = min(_LARGEST_GANG, nodes)
        self._serial = count()
        self._users = random.Random(seed)  # of its own, so that the gangs are those of `whole`
        # About as long as a job lasts, given how many run at once and how often one finishes.
        self._mean_run_time = FINISH_EVERY * nodes * GPUS_PER_NODE / _MEAN_GPUS_PER_GANG

    def gang(self) -> Gang:
        chance, scenario = self.chance, self.scenario
        return Gang(
            name=f"job-{next(self._serial)}",
            queue=chance.choice(self.queues),
            pods=self._mostly_small(self._largest_gang),
            gpus=self._mostly_small(GPUS_PER_NODE),
            gpu_memory=chance.choice(SLICES) if scenario.vgpu else GPU_MEMORY,
            cpus_per_gpu=chance.randint(1, _MOST_CPUS_PER_GPU),
            priority=chance.choice(PRIORITIES) if scenario.eviction else PRIORITIES[0],
            run_time=self._mean_run_time * chance.uniform(0.25, 1.75),
            user=self._user() if scenario.limits else "",
        )

    def backlog(self, length: int) -> list[Gang]:
        """Nineteen in twenty have the lowest priority, since most others would have preempted."""
        gangs = (self.gang() for _ in range(length))
        return [
            gang._replace(priority=PRIORITIES[0]) if at % 20 else gang
            for at, gang in enumerate(gangs)
        ]

    def _user(self) -> str:
        """A tenth of the users submit about a third of the gangs."""
        users = max(10, self.nodes // _NODES_PER_USER)
        return f"user-{int(users * self._users.random() ** 2)}"

    def _mostly_small(self, most: int) -> int:
        """From 1 to `most`, where 1 is n times as likely as n."""
        sizes = range(1, most + 1)
        return self.chance.choices(sizes, [1 / size for size in sizes])[0]
