"""GPUs and nodes that are kept out of use, as a Node's annotations say.

A reason is a user's own text, so escape it for the page or terminal that shows it.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pyroclast.api.core import Node
from pyroclast.spelling import did_you_mean

CORDONED_GPUS = "pyroclast.io/cordoned-gpus"
"""On a Node. Each line has IDs of GPUs, separated by commas, and may go on with `: reason`."""
QUARANTINED_GPUS = "pyroclast.io/quarantined-gpus"
"""The same, for GPUs that the controllers took out of use because Jobs failed on them."""
QUARANTINED = "pyroclast.io/quarantined"
"""On a Node that takes no new pods because Jobs failed on it. Its value is the reason."""

LONGEST_REASON = 200
_ID = re.compile(r"""[^\s,;\[\]"']+""")


class Cordon(NamedTuple):
    reason: str
    quarantined: bool = False

    @property
    def state(self) -> str:
        return "quarantined" if self.quarantined else "cordoned"


def gpu_cordons(node: Node) -> dict[str, Cordon]:
    """By GPU ID, both kinds. The node may have no such GPU."""
    annotations = node.metadata.annotations
    return {
        gpu: Cordon(reason, key == QUARANTINED_GPUS)
        for key in (QUARANTINED_GPUS, CORDONED_GPUS)
        for gpu, reason in read_gpu_list(annotations.get(key, "")).items()
    }


def cordon_without_gpu(gpu: str, ids: Iterable[str]) -> str:
    """The warning for a cordon that names none of the node's GPUs, which have these IDs."""
    hint = did_you_mean(gpu, ids) or "."
    return f"It shares no GPU {gpu[:80]!r}, so that cordon has no effect{hint}"


def read_gpu_list(text: str) -> dict[str, str]:
    """By GPU ID, the reason."""
    found: dict[str, str] = {}
    for line in text.splitlines():
        ids, _, reason = line.partition(":")
        found |= dict.fromkeys(_ID.findall(ids), reason.strip()[:LONGEST_REASON])
    return found


def write_gpu_list(reasons: Mapping[str, str]) -> str | None:
    """None for an empty list, so that a merge patch removes the annotation."""
    lines = (f"{gpu}: {one_line(why)}" if why else gpu for gpu, why in reasons.items())
    return "\n".join(lines) or None


def quarantine_of(node: Node) -> str | None:
    """Why the whole node is quarantined, if it is."""
    return node.metadata.annotations.get(QUARANTINED)


def one_line(reason: str) -> str:
    return " ".join(reason.split())
