"""The HyperNodes that node labels describe, and how the stored ones differ from them.

A discovered HyperNode is known by its tier and its label, not by its name, so those that Volcano
made under random names are kept. Only HyperNodes that carry this source's label are ever touched.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from controllers.hypernode.settings import LABEL_SOURCE
from pyroclast.api.hypernode import ExactMatch, HyperNode, HyperNodeSpec, Member, MemberSelector
from pyroclast.api.membership import Labels
from pyroclast.api.meta import ObjectMeta

SOURCE = "volcano.sh/network-topology-source"


class _Switch(NamedTuple):
    tier: int
    key: str
    value: str


def plan(
    layouts: Mapping[str, list[str]], nodes: Mapping[str, Labels], stored: Mapping[str, HyperNode]
) -> dict[str, HyperNode | None]:
    """By name, the HyperNodes to create or correct, and None for each one to delete.

    With no layouts discovery is off, and what it once made is left alone.
    """
    if not layouts:
        return {}
    ours = {name: each for name, each in sorted(stored.items()) if discovered(each)}
    known = _by_switch(ours.values())
    members, networks = _survey(layouts, nodes)
    names: dict[_Switch, str] = {}
    changes: dict[str, HyperNode | None] = {}
    for switch in sorted(members):
        old = known.get(switch)
        name = names[switch] = old.key if old else _new_name(networks[switch], switch, stored)
        spec = _spec(
            switch, (each if isinstance(each, str) else names[each] for each in members[switch])
        )
        if old is None or old.spec != spec:
            labels = {SOURCE: LABEL_SOURCE, switch.key: switch.value}
            changes[name] = HyperNode(ObjectMeta(name=name, labels=labels), spec)
    return changes | dict.fromkeys(sorted(ours.keys() - names.values()))


def _survey(
    layouts: Mapping[str, list[str]], nodes: Mapping[str, Labels]
) -> tuple[dict[_Switch, set[_Switch | str]], dict[_Switch, str]]:
    """The nodes or switches directly under each switch, and the first network that has it."""
    members: defaultdict[_Switch, set[_Switch | str]] = defaultdict(set)
    networks: dict[_Switch, str] = {}
    for network, keys in sorted(layouts.items()):
        for name, labels in nodes.items():
            below: _Switch | str = name
            for tier, key in enumerate(keys, start=1):
                if key not in labels:
                    break
                switch = _Switch(tier, key, labels[key])
                members[switch].add(below)
                networks.setdefault(switch, network)
                below = switch
    return members, networks


def discovered(hypernode: HyperNode) -> bool:
    return hypernode.metadata.labels.get(SOURCE) == LABEL_SOURCE


def _by_switch(hypernodes: Iterable[HyperNode]) -> dict[_Switch, HyperNode]:
    """The first HyperNode for each switch. One without a tierName matches on any of its labels."""
    known: dict[_Switch, HyperNode] = {}
    for each in hypernodes:
        for key, value in each.metadata.labels.items():
            if each.spec.tier_name in (key, ""):
                known.setdefault(_Switch(each.spec.tier, key, value), each)
    return known


def _new_name(network: str, switch: _Switch, taken: Mapping[str, HyperNode]) -> str:
    """A deterministic name, so that a create that is repeated after a restart is harmless."""
    stem = f"hypernode-{re.sub('[^a-z0-9]', '-', network.lower())}-tier{switch.tier}"
    digest = hashlib.sha256(f"{switch.key}={switch.value}".encode()).hexdigest()[:10]
    name, attempt = f"{stem}-{digest}", 1
    while name in taken:
        attempt += 1
        name = f"{stem}-{digest}-{attempt}"
    return name


def _spec(switch: _Switch, members: Iterable[str]) -> HyperNodeSpec:
    kind = "Node" if switch.tier == 1 else "HyperNode"
    listed = [Member(kind, MemberSelector(ExactMatch(name))) for name in sorted(members)]
    return HyperNodeSpec(switch.tier, switch.key, listed)
