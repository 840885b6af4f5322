"""The shapes of the pods that a group will start with, read from its PodGroup's annotation."""

from collections import Counter
from functools import lru_cache

from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup
from pyroclast.api.stages import FIRST_STAGE, LONGEST_FIRST_STAGE, decode_stages
from scheduler.engine.state.shapes import Shape, Shapes


class FirstShapes:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self._read = lru_cache(maxsize=256)(self._decode)

    def __call__(self, podgroup: PodGroup) -> Counter[Shape] | None:
        """Do not change the result: equal groups share it."""
        text = podgroup.metadata.annotations.get(FIRST_STAGE, "")
        if not 0 < len(text) <= LONGEST_FIRST_STAGE:
            return None
        return self._read(text, podgroup.spec.min_member)

    def _decode(self, text: str, min_member: int) -> Counter[Shape] | None:
        """Of a large gang, the annotation lists only one pod of each task."""
        try:
            stages = decode_stages(text)
        except ValueError:
            return None
        found: Counter[Shape] = Counter()
        for stage in stages:
            pod = Pod(metadata=stage.template.metadata, spec=stage.template.spec)
            found[self._shapes.of(pod)] += min_member if len(stages) == 1 else stage.pods
        return found if found.total() <= min_member else None
