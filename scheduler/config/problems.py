"""What can be wrong with a configuration, and what the scheduler does about it."""

from dataclasses import dataclass
from enum import Enum, auto


class Effect(Enum):
    REFUSED = auto()
    """Nothing in the file is used. Volcano refuses such a file too."""
    IGNORED = auto()
    """A mistake. The scheduler runs as if that part of the file were not there."""
    UNSUPPORTED = auto()
    """Pods would wait, or go where Volcano would not put them. The cause says which."""
    HARMLESS = auto()
    """It has no effect, and no pod is the worse for that."""


@dataclass(frozen=True)
class Problem:
    effect: Effect
    line: int
    name: str
    """What it is about: `gang`, or `binpack/binpack.cpu` for a part of a plugin or action."""
    cause: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.cause}"

    @property
    def warning(self) -> str:
        """As a scheduler that runs in spite of it puts it."""
        if self.effect is Effect.IGNORED:
            return f"line {self.line}: ignored: {self.cause}"
        return str(self)


class ConfigurationError(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line = line
        self.cause = cause
