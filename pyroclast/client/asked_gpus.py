"""How many GPUs a Job asks for, read from its pod templates."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec

from pyroclast.api.job import Job
from pyroclast.api.pod import PodTemplate
from pyroclast.api.quantity import Amounts, QuantityError
from pyroclast.api.requests import container_request
from pyroclast.client.gpu_claims import gpus_in
from pyroclast.gpus import gpu_share, nvidia
from pyroclast.gpus.annotations import HAMI, VOLCANO
from pyroclast.kube import nesting


class Asked(NamedTuple):
    gpus: float
    """A percentage of a GPU counts as that fraction. Any other slice counts as 1."""
    sliced: bool = False
    """Whether there are such other slices, whose part of a GPU depends on the node."""
    claims: bool = False
    """Whether it also has ResourceClaims, whose devices the Job itself does not tell."""

    def __str__(self) -> str:
        counted = f"{round(self.gpus, 2):g}{'(sliced)' * self.sliced}"
        return f"{counted}+claims".removeprefix("0+") if self.claims else counted


def asked_gpus(job: Job) -> Asked:
    """For all its pods together; for an array, those of one trial."""
    parts = [
        part._replace(gpus=part.gpus * task.replicas)
        for task in job.spec.tasks
        if task.replicas
        for part in _of_pod(msgspec.json.encode(task.template))
    ]
    sliced, claims = any(part.sliced for part in parts), any(part.claims for part in parts)
    return Asked(sum(part.gpus for part in parts), sliced, claims)


@lru_cache(maxsize=1024)
def _of_pod(template: bytes) -> tuple[Asked, ...]:
    """A template that cannot be read makes no pod, and so asks for nothing."""
    try:
        spec = nesting.decode(template, PodTemplate).spec
        requests = [container_request(container.resources) for container in spec.containers]
    except (msgspec.ValidationError, QuantityError):
        return ()
    counts = (gpus_in(each.resource_claim_template_name) for each in spec.resource_claims)
    claimed = (Asked(count or 0, claims=count is None) for count in counts)
    return *(part for request in requests for part in _of_container(request)), *claimed


def _of_container(request: Amounts) -> Iterator[Asked]:
    for plugin in (VOLCANO, HAMI):
        memory, percent = request.get(plugin.memory), request.get(plugin.percentage)
        number = request.get(plugin.number, 1 if memory or percent else 0)
        if number:
            yield Asked(number, True) if memory else Asked(number * min(percent or 100, 100) / 100)
    for resource, count in request.items():
        if resource == HAMI.number or not count:
            continue
        if resource == gpu_share.MEMORY:
            yield Asked(1, True)
        elif resource == gpu_share.NUMBER:
            yield Asked(0 if request.get(gpu_share.MEMORY) else count)
        elif resource in nvidia.COUNTS or nvidia.mig_memory(resource):
            yield Asked(count, True)
        elif resource.endswith("/gpu"):
            yield Asked(count)
