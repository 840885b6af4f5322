"""What the scheduler's command line turns on, besides its configuration file."""

from dataclasses import dataclass
from enum import StrEnum


class ShardingMode(StrEnum):
    NONE = "none"
    SOFT = "soft"
    HARD = "hard"


@dataclass(frozen=True)
class Flags:
    sharding_mode: ShardingMode = ShardingMode.NONE
    shard_name: str = ""
    queue_gates: bool = False
    agent: bool = False
    """Whether it is the agent scheduler, which knows no PodGroups and no queues."""


NO_FLAGS = Flags()
