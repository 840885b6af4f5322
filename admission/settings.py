"""The webhook's settings."""

from dataclasses import dataclass
from pathlib import Path

from pyroclast.api import limits, names


@dataclass(frozen=True)
class Settings:
    scheduler_names: tuple[str, ...] = (names.SCHEDULER_NAME,)
    """The values of `schedulerName` that this installation serves. Jobs default to the first."""
    namespace: str = names.SYSTEM_NAMESPACE
    """Where Pyroclast is installed."""
    enabled: tuple[str, ...] | None = None
    """The paths whose rules apply; None for all."""
    admission_conf: Path | None = None
    max_queue_depth: int = limits.DEFAULT_QUEUE_DEPTH
    protect_root_queue: bool = True
    check_allocated_pods: bool = False
    """Whether a queue whose pods hold resources is kept from deletion."""
    queue_gate: bool = False
    """Whether a pod that asks for its queue's scheduling gate gets it."""

    @property
    def controllers_user(self) -> str:
        return f"system:serviceaccount:{self.namespace}:volcano-controllers"
