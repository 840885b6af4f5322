"""The cluster as the forecast sees it: arrays whose last axis is the resource."""

from dataclasses import dataclass
from typing import NamedTuple

from scheduler.arrays import Ints, Mask, Scores
from scheduler.engine.explain.starts.accounts import Charges
from scheduler.engine.explain.starts.maintenance import Windows

NO_QUEUE = -1


class Release(NamedTuple):
    """Resources that come free at a known time, on some nodes and in a queue."""

    at: float
    rows: list[int]
    amounts: Scores
    """By entry of `rows`."""
    queue: int
    charge: Scores
    accounts: Charges = ()


class WaitingJob(NamedTuple):
    """A gang, taken as so many pods of one shape."""

    queue: int
    shape: int
    pods: int
    charge: Scores
    run_time: float
    """Infinite if it is not declared."""
    accounts: Charges = ()


@dataclass
class Queues:
    """Each is indexed by queue. The last entry stands for no queue, and has no limit."""

    paths: Ints
    """The queue and its ancestors, padded with `NO_QUEUE`."""
    limits: Scores
    used: Scores
    priorities: Ints
    weights: Ints
    fifo: Mask
    reserved_until: Scores
    """When the gang that has the queue's reservation will start."""


@dataclass
class Model:
    now: float
    capacity: Scores
    free: Scores
    """By node. It is negative where a reservation waits for pods to end."""
    needs: Scores
    """By shape, what one pod needs."""
    suitable: Mask
    """By shape and node."""
    devices_full: Mask
    """By shape and node: no device has room now, whatever the node's totals say. That holds until
    a pod gives some back there."""
    of_devices: Mask
    """By resource, whether it is a total over a node's devices."""
    queues: Queues
    releases: list[Release]
    jobs: list[WaitingJob]
    """Those of one queue are in the order of its line."""
    accounts_left: Scores
    """What is left under each GPU quota and per-user limit."""
    windows: Windows | None = None
    """The maintenance to come, which `suitable` leaves out."""
