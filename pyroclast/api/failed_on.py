"""Where a pod's Job has failed before. The scheduler prefers other nodes and GPUs for the pod."""

from collections.abc import Iterable
from typing import NamedTuple

FAILED_ON = "pyroclast.io/failed-on"
"""On a pod. One word for each failure: its node, and then its GPUs, as `node-a,GPU-1 node-b`."""
MOST_PLACES = 32


class Place(NamedTuple):
    node: str
    gpus: tuple[str, ...] = ()


def encode_places(places: Iterable[Place]) -> str:
    """Only the last ones are kept."""
    return " ".join(",".join((node, *gpus)) for node, gpus in list(places)[-MOST_PLACES:])


def decode_places(text: str) -> tuple[Place, ...]:
    words = (word.split(",") for word in text.split()[-MOST_PLACES:])
    return tuple(Place(node, tuple(gpus)) for node, *gpus in words)
