"""What a simulation found. This is also the JSON format. Times are seconds from the start."""

from enum import StrEnum

from pyroclast.api.meta import Model
from pyroclast.usage.rows import Row

FORMAT_VERSION = 1


class Fate(StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"
    RUNNING = "running"
    STALLED = "stalled"
    """It ran, lost or finished some pods, and waits at the end with none running."""
    WAITING = "waiting"
    """It had not started when `until` cut the run short."""
    NEVER_STARTS = "never starts"
    REFUSED = "refused"


class Record(Model, omit_defaults=False):
    """Every field is written, so that a script need not know the defaults."""


class Reason(Record):
    cause: str
    message: str
    advice: str = ""


class Placement(Record):
    node: str
    cards: list[str]


class Work(Record):
    """A Job, or a PodGroup that belongs to none."""

    name: str
    namespace: str
    queue: str
    submitted: float
    fate: Fate = Fate.WAITING
    started: float | None = None
    finished: float | None = None
    waited: float | None = None
    """Seconds until its first start. None if it never started, or started before the simulation."""
    runs: list[tuple[float, float]] = []
    """When it had pods on nodes."""
    evictions: int = 0
    reason: Reason | None = None
    """Its pending reason at the end, or else the one that lasted longest."""
    placements: dict[str, Placement] = {}
    """By pod name, where each last ran."""


class Summary(Record):
    jobs: int
    started: int
    completed: int
    unstarted: int
    evictions: int
    mean_wait: float | None
    median_wait: float | None
    p95_wait: float | None
    longest_wait: float | None


class Timeline(Record):
    """Means over equal steps from the start to the end."""

    step: float
    waiting: list[float]
    running: list[float]
    fragmentation: list[float]
    use: dict[str, list[float]]


class Result(Record):
    name: str
    nodes: int
    cards: int
    duration: float
    cut_short: bool
    summary: Summary
    queues: dict[str, Summary]
    use: dict[str, float]
    """For each resource, the mean share that was allocated to pods."""
    fragmentation: float
    """The mean share of the resource `fragmented` that was free on partly used GPUs or nodes."""
    fragmented: str
    timeline: Timeline
    jobs: list[Work]
    notes: list[str]
    usage: list[Row] = []
    """As `pyroclast usage --by queue,user,model -o json` prints it."""
