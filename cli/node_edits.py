"""Finding Nodes, and changing their annotations so that no concurrent change is lost."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

import typer

from cli.common import CliError, Cluster, Names
from pyroclast.api.core import NODES, Node
from pyroclast.kube.errors import ConflictError
from pyroclast.spelling import did_you_mean

_TRIES = 50

NodeNames = Annotated[
    list[str] | None,
    typer.Argument(metavar="NODE...", help="Nodes' names.", autocompletion=Names(NODES).complete),
]
Selector = Annotated[
    str, typer.Option("--selector", "-l", help="Select nodes by label, such as rack=r1.")
]


def find_nodes(cluster: Cluster, names: Sequence[str] | None, selector: str = "") -> list[Node]:
    """With neither names nor a selector, all of them."""
    if names and selector:
        raise CliError("give either nodes' names or --selector, not both")
    nodes = {node.key: node for node in cluster.client.list(NODES, labelSelector=selector)}
    for name in names or ():
        if name not in nodes:
            raise CliError(f"there is no node {name[:253]!r}{did_you_mean(name, nodes)}")
    return [nodes[name] for name in dict.fromkeys(names or nodes)]


def annotate(
    cluster: Cluster, node: Node, change: Callable[[Node], Mapping[str, str | None]]
) -> bool:
    """Returns whether anything changed. `change` is asked again if the Node has been written."""
    for tries in range(_TRIES):
        wanted = dict(change(node))
        if all(node.metadata.annotations.get(key) == text for key, text in wanted.items()):
            return False
        try:
            cluster.client.patch(NODES, node, {"metadata": {"annotations": wanted}}, unchanged=True)
        except ConflictError:
            time.sleep(random.uniform(0, 0.01 * tries))
            if (latest := cluster.client.get(NODES, "", node.key)) is None:
                raise CliError(f"node {node.key} has been deleted") from None
            node = latest
        else:
            return True
    raise CliError(f"node {node.key} keeps changing; try again")
