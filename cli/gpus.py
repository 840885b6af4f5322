"""`pyroclast gpu`."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

import typer

from cli import claimed_gpus, output
from cli.common import CliError, Cluster, name_option, say, warn, with_cluster
from cli.node_edits import Selector, annotate, find_nodes
from cli.node_survey import GpuView, gpu_views, gpus_of, plain_gpus, pods_by_node
from cli.nodes import Columns, known, show
from pyroclast.api import cordons, wording
from pyroclast.api.core import NODES, Node
from pyroclast.gpus.claimed import is_gpu_driver
from pyroclast.spelling import did_you_mean

app = typer.Typer(no_args_is_help=True, help="List GPUs, and take single ones out of use.")

Ids = Annotated[
    list[str], typer.Argument(metavar="ID...", help="The GPUs' IDs, as `gpu list` shows them.")
]
OnNode = Annotated[str, name_option(NODES, "--node", help="Only the GPUs of this node.")]

_COLUMNS: Columns[GpuView] = {
    "ID": lambda view: view.id,
    "Node": lambda view: view.node,
    "Model": lambda view: view.model,
    "State": lambda view: view.state,
    "InUse": lambda view: known(view.in_use),
    "Failures": lambda view: str(view.failures),
}
_WIDE: Columns[GpuView] = {
    "Memory": lambda view: str(view.memory),
    "LastFailure": lambda view: view.last_failure or "",
    "Pods": lambda view: ",".join(view.pods),
    "Reason": lambda view: view.reason,
}


@app.command("list")
@with_cluster
def list_gpus(
    cluster: Cluster, node: OnNode = "", selector: Selector = "", form: output.Output = None
) -> None:
    """List the GPUs of Volcano's and HAMi's device plugins and of DRA drivers, and their use."""
    nodes = find_nodes(cluster, [node] if node else None, selector)
    pods, now = pods_by_node(cluster), time.time()
    views = (gpu_views(each, None if pods is None else pods[each.key], now) for each in nodes)
    claimed = claimed_gpus.views_by_node(cluster)
    listed = [
        view
        for each, own in zip(nodes, views, strict=True)
        for view in (*own, *claimed.get(each.key, ()))
    ]
    show(listed + ([] if node or selector else claimed.get("", [])), _COLUMNS, _WIDE, form)
    for each in nodes:
        if problem := gpus_of(each)[1]:
            warn(f"node {each.key}: {problem}")
    if note := _without_ids(nodes):
        warn(note, "Note")


@app.command()
@with_cluster
def cordon(
    cluster: Cluster,
    ids: Ids,
    reason: Annotated[str, typer.Option(help="A note, which `gpu list -o wide` shows.")] = "",
    node: OnNode = "",
) -> None:
    """Keep new pods off these GPUs. Running pods stay."""
    reason = checked_reason(reason)
    for gpu, holder in _locate(cluster, ids, node, _registered):
        changed = annotate(cluster, holder, partial(_cordoned, gpu, reason))
        say(f"GPU {gpu} of node {holder.key} {'is now' if changed else 'was already'} cordoned.")


@app.command()
@with_cluster
def uncordon(cluster: Cluster, ids: Ids, node: OnNode = "") -> None:
    """Put cordoned or quarantined GPUs back into use."""
    for gpu, holder in _locate(cluster, ids, node, _registered_or_cordoned):
        changed = annotate(cluster, holder, partial(_uncordoned, gpu))
        say(f"GPU {gpu} of node {holder.key} {'is no longer' if changed else 'was not'} cordoned.")


def checked_reason(reason: str) -> str:
    if len(reason := cordons.one_line(reason)) > cordons.LONGEST_REASON:
        raise CliError(f"--reason may have at most {cordons.LONGEST_REASON} characters")
    return reason


def _cordoned(gpu: str, reason: str, node: Node) -> dict[str, str | None]:
    listed = cordons.read_gpu_list(node.metadata.annotations.get(cordons.CORDONED_GPUS, ""))
    if gpu in listed and reason in ("", listed[gpu]):
        return {}
    return {cordons.CORDONED_GPUS: cordons.write_gpu_list(listed | {gpu: reason})}


def _uncordoned(gpu: str, node: Node) -> dict[str, str | None]:
    changes = {}
    for key in (cordons.CORDONED_GPUS, cordons.QUARANTINED_GPUS):
        listed = cordons.read_gpu_list(node.metadata.annotations.get(key, ""))
        if listed.pop(gpu, None) is not None:
            changes[key] = cordons.write_gpu_list(listed)
    return changes


def _registered(node: Node) -> list[str]:
    return [gpu.uuid for gpu in gpus_of(node)[0]]


def _registered_or_cordoned(node: Node) -> list[str]:
    """A GPU that has been replaced is still named by its cordon."""
    return list(dict.fromkeys([*_registered(node), *cordons.gpu_cordons(node)]))


def _locate(
    cluster: Cluster, ids: Sequence[str], only: str, ids_of: Callable[[Node], list[str]]
) -> list[tuple[str, Node]]:
    """Each GPU's node. Every ID is checked before anything is changed."""
    nodes = find_nodes(cluster, [only] if only else None)
    holders: dict[str, list[Node]] = {}
    for node in nodes:
        for gpu in ids_of(node):
            holders.setdefault(gpu, []).append(node)
    for gpu in ids:
        if gpu not in holders and gpu.count("/") > 1 and is_gpu_driver(gpu):
            raise CliError(
                f"{gpu[:200]} is a DRA driver's GPU, which cannot be cordoned. A DeviceTaintRule"
                " keeps new claims off it, and `kubectl cordon` keeps pods off its node."
            )
        if gpu not in holders:
            raise CliError(_unknown(gpu, nodes, list(holders)))
        if len(holders[gpu]) > 1:
            both = wording.listed([node.key for node in holders[gpu][:5]])
            raise CliError(f"nodes {both} each have a GPU {gpu}; choose one with --node")
    return [(gpu, holders[gpu][0]) for gpu in dict.fromkeys(ids)]


def _unknown(gpu: str, nodes: Sequence[Node], ids: list[str]) -> str:
    opening = f"there is no GPU {gpu[:80]!r}"
    if named := next((node for node in nodes if node.key == gpu), None):
        its_gpus = f"see `pyroclast gpu list --node {gpu}`, or use `kubectl cordon {gpu}`"
        return f"{gpu} is a node, not a GPU. {_without_ids([named]) or f'For its GPUs {its_gpus}'}"
    hint = did_you_mean(gpu, [each for each in ids if each.startswith(gpu)] or ids)
    return f"{opening}{hint or '; `pyroclast gpu list` shows the IDs.'} {_without_ids(nodes)}"


def _without_ids(nodes: Sequence[Node]) -> str:
    if not (plain := [node.key for node in nodes if plain_gpus(node)]):
        return ""
    where = f"node {plain[0]}" if len(plain) == 1 else f"{len(plain)} nodes, such as {plain[0]}"
    return (
        f"On {where}, NVIDIA's own device plugin chooses each pod's GPUs and the scheduler cannot, "
        "so single GPUs there cannot be listed or cordoned. Cordon the whole node with "
        f"`kubectl cordon {plain[0] if len(plain) == 1 else 'NODE'}`."
    )
