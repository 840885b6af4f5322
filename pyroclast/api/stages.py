"""A Job's later stages: the tasks that `dependsOn` holds back.

Their pods do not exist when the Job starts, so the Job controller describes them in an annotation
of the PodGroup, and the scheduler keeps room for them.

Another annotation describes the pods that start first, which do not exist until the group is
admitted. The scheduler reads it for what `minResources` cannot say about GPUs.
"""

from typing import Annotated

import msgspec

from pyroclast.api.limits import MAX_REPLICAS
from pyroclast.api.meta import Model
from pyroclast.api.pod import PodTemplate

LATER_STAGES = "pyroclast.io/later-stages"
FIRST_STAGE = "pyroclast.io/first-stage"
MOST_IN_FIRST_STAGE = 128
"""Of a larger gang, it describes only one pod of each task."""
LONGEST_FIRST_STAGE = 2**13
"""A longer annotation is left out."""
_LONGEST = 2**17
"""Half of what the API server allows all of an object's annotations."""


class Stage(Model):
    task: str = ""
    pods: Annotated[int, msgspec.Meta(ge=0)] = 0
    """How many of its pods must be able to start."""
    template: PodTemplate = msgspec.field(default_factory=PodTemplate)
    after: list[str] = []
    """The tasks that it depends on. Stages that depend on the same tasks start as one gang."""
    beside: list[str] = []
    """The tasks that cannot end before it has run, as MPI workers wait for their launcher."""


def encode_stages(stages: list[Stage]) -> str:
    """The annotation's text. It leaves out the last stages if they would make it too long."""
    while len(text := msgspec.json.encode(stages, order="sorted")) > _LONGEST:
        stages = stages[: len(stages) * 3 // 4]
    return text.decode()


def decode_stages(text: str) -> list[Stage]:
    """Raises `ValueError` for text that `encode_stages` would not have made."""
    try:
        stages = msgspec.json.decode(text, type=list[Stage])
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    if sum(stage.pods for stage in stages) > MAX_REPLICAS:
        raise ValueError(f"it lists more than {MAX_REPLICAS} pods")
    return stages
