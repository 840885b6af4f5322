"""Writes the batch resources and the state of each feature to the Node, and to the metrics."""

import msgspec
from prometheus_client import Gauge

from colocation.options import Feature
from colocation.plan.features import STOPPING
from colocation.plan.oversubscription import Estimate
from colocation.view import View
from pyroclast.api import agent
from pyroclast.api.core import NODES
from pyroclast.api.meta import Json
from pyroclast.api.quantity import amount

_OFFERED = Gauge(
    "volcano_agent_oversubscription_resource_quantity",
    "Millicores or bytes that the colocation agent offers to offline pods.",
    ["node", "resource"],
)
_IN_FORCE = Gauge(
    "pyroclast_agent_feature", "1 for each colocation feature that is active.", ["feature"]
)


class Reporter:
    def __init__(self, view: View) -> None:
        self._view = view
        self._estimate = Estimate(view.options.ratio)

    def sampled(self) -> None:
        self._estimate.add(self._view.usage)

    async def apply(self) -> None:
        """The features go first: by them a later run knows that the resources are its own."""
        await self._write_features()
        if Feature.OVERSUBSCRIPTION in self._view.on:
            await self._offer()
        elif Feature.OVERSUBSCRIPTION in self._view.stopping and not self._view.withdrawn:
            await self._withdraw()

    async def _write_features(self) -> None:
        view = self._view
        states = {}
        for feature, state in view.states.items():
            _IN_FORCE.labels(feature).set(feature in view.on)
            states[feature] = str(
                state._replace(word=STOPPING) if feature in view.stopping else state
            )
        wanted: Json = {agent.FEATURES: states}
        wanted |= {agent.APPLIED_CONFIG: view.last_good} if view.last_good else {}
        annotations = {key: msgspec.json.encode(value).decode() for key, value in wanted.items()}
        if not annotations.items() <= view.node.metadata.annotations.items():
            await self._patch({"metadata": {"annotations": annotations}})

    async def _offer(self) -> None:
        view = self._view
        view.withdrawn = False
        batch, capacity = view.options.batch, view.node.status.capacity
        reported = {
            name: amount(each, capacity[each]) for name, each in batch.items() if each in capacity
        }
        offer = self._estimate.offer(view.config.over_subscription_config.types)
        for name, value in offer.items():
            _OFFERED.labels(view.options.node, name).set(value)
        if self._estimate.worth_writing(offer, reported):
            await self._write_resources({batch[name]: str(value) for name, value in offer.items()})

    async def _withdraw(self) -> None:
        _OFFERED.clear()
        await self._write_resources(dict.fromkeys(self._view.options.batch.values()))
        self._view.withdrawn = True

    async def _write_resources(self, change: Json) -> None:
        await self._patch({"status": {"capacity": change, "allocatable": change}}, "status")

    async def _patch(self, body: Json, sub: str = "") -> None:
        view = self._view
        view.nodes.remember(await view.client.patch(NODES, view.node, body, sub=sub))
