"""What to write on a Node: its failures, and any quarantine. There is no I/O here."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from controllers.hardware.evidence import Finding
from controllers.hardware.settings import Rule
from controllers.hardware.suspicion import Suspect
from pyroclast.api import cordons, wording
from pyroclast.api.core import Node
from pyroclast.api.meta import rfc3339
from pyroclast.api.node_failures import (
    FAILURES,
    Failure,
    digest,
    read_failures,
    recent,
    write_failures,
)
from pyroclast.gpus.registered import registered_ids


class Quarantine(NamedTuple):
    annotations: dict[str, str | None]
    reason: str
    """This and `message` are its event's."""
    message: str


def with_findings(node: Node, findings: Iterable[Finding], now: float) -> list[Failure]:
    """The node's failures. A finding that is among them already changes nothing."""
    failures = {each.id: each for each in read_failures(node, now)}
    out_of_use = set(map(digest, cordons.gpu_cordons(node)))
    quarantined = cordons.quarantine_of(node) is not None
    for _, failure, counts in findings:
        if not counts:
            failures.pop(failure.id, None)
        elif failure.at >= node.metadata.created:
            settled = quarantined or not out_of_use.isdisjoint(failure.gpus)
            failures.setdefault(failure.id, replace(failure, settled=settled))
    return recent(failures.values(), now)


def quarantine(
    node: Node, suspect: Suspect, nodes: Collection[Node], rule: Rule, now: float
) -> Quarantine:
    """It has no annotations if too much of the cluster would then be in quarantine."""
    name, gpus = node.metadata.name, suspect.gpus
    what = f"GPU{'s' * (len(gpus) > 1)} {wording.listed(gpus)}" if gpus else f"node {name}"
    why = f"{suspect.jobs} different Jobs failed on it within {wording.period(rule.within)}"
    others = sum(_quarantined_part(each) for each in nodes if each.key != node.key)
    after = others + (_quarantined_part(node, len(gpus)) if gpus else 1)
    if after > max(1, len(nodes) * rule.max_percent / 100) or after >= len(nodes):
        message = f"Jobs keep failing on {what}, but it stays in use: no more of the cluster may "
        return Quarantine({}, "QuarantineWithheld", f"{message}be in quarantine.")
    stored, digests = f"{why}, as of {rfc3339(now)}", set(map(digest, gpus))
    failures = [
        replace(each, settled=True) if not gpus or digests.intersection(each.gpus) else each
        for each in read_failures(node, now)
    ]
    annotations = {FAILURES: write_failures(failures)}
    if gpus:
        earlier = cordons.read_gpu_list(node.metadata.annotations.get(cordons.QUARANTINED_GPUS, ""))
        listed = earlier | dict.fromkeys(gpus, stored)
        annotations[cordons.QUARANTINED_GPUS] = cordons.write_gpu_list(listed)
    else:
        annotations[cordons.QUARANTINED] = stored
    message = f"No new pod gets {what}: {why}. To end that: pyroclast node release {name}"
    return Quarantine(annotations, "Quarantined", message)


def _quarantined_part(node: Node, more_gpus: int = 0) -> float:
    """1 for a whole node. A GPU counts as its share of the node's GPUs."""
    if cordons.quarantine_of(node) is not None:
        return 1
    listed = cordons.read_gpu_list(node.metadata.annotations.get(cordons.QUARANTINED_GPUS, ""))
    ids = registered_ids(node) if listed or more_gpus else []
    return (len(listed.keys() & ids) + more_gpus) / len(ids) if ids else 0
