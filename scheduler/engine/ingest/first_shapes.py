"""The shapes of the pods that a group will start with, read from its PodGroup's annotation."""

from collections import Counter
from functools import lru_cache

from msgspec.structs import replace

from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup
from pyroclast.api.stages import (
    FIRST_STAGE,
    LONGEST_FIRST_STAGE,
    MOST_IN_FIRST_STAGE,
    decode_stages,
)
from scheduler.engine.state.shapes import Shape, Shapes


class FirstShapes:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self._read = lru_cache(maxsize=256)(self._decode)

    def __call__(self, podgroup: PodGroup) -> Counter[Shape] | None:
        text = podgroup.metadata.annotations.get(FIRST_STAGE, "")
        if not 0 < len(text) <= LONGEST_FIRST_STAGE:
            return None
        spec, found = podgroup.spec, Counter[Shape]()
        for task, shape, pods in self._read(text, podgroup.metadata.namespace):
            # Of a large gang, the annotation lists only one pod of each task.
            listed = spec.min_member <= MOST_IN_FIRST_STAGE
            found[shape] += pods if listed else spec.min_task_member.get(task, pods)
        return found if 0 < found.total() <= spec.min_member else None

    def _decode(self, text: str, namespace: str) -> list[tuple[str, Shape, int]]:
        try:
            stages = decode_stages(text)
        except ValueError:
            return []
        templates = (each.template for each in stages)
        pods = (Pod(replace(each.metadata, namespace=namespace), each.spec) for each in templates)
        return [(s.task, self._shapes.of(pod), s.pods) for s, pod in zip(stages, pods, strict=True)]
