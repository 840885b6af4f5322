"""The recent failures of Jobs' pods on one node. The controllers keep them on the Node.

Jobs and GPUs appear as short digests. That keeps the annotation small, and shows nothing of a
namespace to those who may read only Nodes.
"""

import hashlib
from collections.abc import Iterable

import msgspec

from pyroclast.api.core import Node

FAILURES = "pyroclast.io/failures"
KEPT_FOR = 24 * 3600
MOST_FAILURES = 50


class Failure(msgspec.Struct, frozen=True, order=True, array_like=True):
    at: int
    id: str
    """Equal only for the same run of the same pod."""
    job: str
    work: str
    """Equal for Jobs that one user submitted with the same images, such as a sweep's."""
    gpus: tuple[str, ...] = ()
    settled: bool = False
    """Its node or GPU has been taken out of use for it, so it leads to no further quarantine."""


_DECODER = msgspec.json.Decoder(list[Failure])


def digest(*parts: object) -> str:
    return hashlib.blake2s(repr(parts).encode(errors="replace"), digest_size=5).hexdigest()


def read_failures(node: Node, now: float) -> list[Failure]:
    """Earliest first. A damaged annotation counts as empty."""
    try:
        return recent(_DECODER.decode(node.metadata.annotations.get(FAILURES, "[]")), now)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return []


def recent(failures: Iterable[Failure], now: float) -> list[Failure]:
    return sorted(each for each in failures if each.at > now - KEPT_FOR)[-MOST_FAILURES:]


def write_failures(failures: list[Failure]) -> str | None:
    """None for an empty list, so that a merge patch removes the annotation."""
    return msgspec.json.encode(failures).decode() if failures else None


def on_gpu(failures: Iterable[Failure], gpu_id: str) -> list[Failure]:
    wanted = digest(gpu_id)
    return [each for each in failures if wanted in each.gpus]
