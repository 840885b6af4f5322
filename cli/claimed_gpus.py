"""The GPUs of dynamic resource allocation, as `gpu list` and `node list` show them."""

from collections import defaultdict
from collections.abc import Sequence

from cli.common import Cluster, warn
from cli.node_survey import GpuView, figure
from pyroclast.api.resource_claims import RESOURCE_CLAIMS
from pyroclast.api.resource_slices import DEVICE_TAINT_RULES, RESOURCE_SLICES
from pyroclast.client.claimed_devices import list_if_allowed
from pyroclast.gpus.claimed_cards import Card, Holder, cards_in, holders


def views_by_node(cluster: Cluster) -> dict[str, list[GpuView]]:
    """Those that several nodes can use are under the empty name."""
    found: defaultdict[str, list[GpuView]] = defaultdict(list)
    slices = list_if_allowed(cluster.client, RESOURCE_SLICES)
    if slices is None:
        warn("you may not list ResourceSlices, so GPUs that come through DRA are not shown", "Note")
    if not (cards := cards_in(slices or ())):
        return found
    if (claims := list_if_allowed(cluster.client, RESOURCE_CLAIMS)) is None:
        warn("you may not list all ResourceClaims, so what they hold is not shown")
    rules = list_if_allowed(cluster.client, DEVICE_TAINT_RULES) or ()
    held = holders(cards, claims or ())
    for card in cards:
        found[card.node].append(
            _view(card, card.taint(rules), None if claims is None else held[card.id])
        )
    return found


def _view(card: Card, taint: str, held: Sequence[Holder] | None) -> GpuView:
    pods = (f"{each.claim.metadata.namespace}/{pod}" for each in held or () for pod in each.pods)
    return GpuView(
        id=card.id,
        node=card.node,
        model=card.short_model,
        memory=card.memory,
        state="Tainted" if taint else "Ready",
        reason=taint,
        in_use=None if held is None else figure(min(1, sum(each.part for each in held))),
        pods=list(dict.fromkeys(pods)),
        failures=0,
        last_failure=None,
    )
