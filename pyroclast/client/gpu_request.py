"""Turns the GPUs that a user wants into what the cluster's device plugin reads from a pod."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from pyroclast.api import wording
from pyroclast.api.gpu_models import PRODUCT_LABEL, is_model, short_name
from pyroclast.api.gpu_pools import GpuPool, GpuResources, PluginKind
from pyroclast.api.meta import Json
from pyroclast.client.errors import InvalidError
from pyroclast.client.gpu_claims import claim_template
from pyroclast.gpus import nvidia
from pyroclast.gpus.annotations import AVOID_MODELS, USE_MODELS

_NVIDIA = GpuResources(PluginKind.NVIDIA, nvidia.COUNTS[0])
_MOST_IN_A_CLAIM = 32
_AS_A_LABEL = "For nodes that do not exist yet, give their label, as KEY=VALUE"


@dataclass(frozen=True)
class GpuWish:
    """The GPUs of one pod."""

    amount: Fraction
    """A whole number, or a part of one GPU."""
    memory: int = 0
    """The MiB wanted on each; 0 for as much as `amount` gives."""
    models: tuple[str, ...] = ()
    """Any of these will do."""
    node_label: tuple[str, str] | None = None
    """Instead of `models`."""

    @property
    def count(self) -> int:
        return math.ceil(self.amount)


@dataclass(frozen=True)
class GpuRequest:
    limits: dict[str, int]
    annotations: dict[str, str] = field(default_factory=dict)
    node_terms: list[Json] = field(default_factory=list)
    """Requirements that the pod's node must meet."""
    claim_template: Json | None = None
    """It must exist in the pod's namespace."""


def gpu_request(wish: GpuWish, pools: Sequence[GpuPool]) -> GpuRequest:
    """A pod can name only one device plugin's resources, so this chooses among them.

    A wish for more GPUs than any node has is not refused: a larger node may come, and until then
    the Job says why it waits.
    """
    suitable = _with_memory(wish, _of_type(wish, _able_to_share(wish, pools)))
    resources, chosen = _best_plugin(wish, suitable)
    others = [p for p in pools if p.gpus and p.resources == resources and p not in chosen]
    if resources.plugin is PluginKind.DRA:
        return _by_claim(wish, chosen)
    annotations, terms, by_memory = {}, [], resources.plugin is PluginKind.GPU_SHARE
    if wish.node_label:
        terms = _label_terms(wish)
    elif by_memory:
        terms = (
            [_term(PRODUCT_LABEL, "In", sorted({p.type for p in chosen}))] if wish.models else []
        )
    elif not resources.shares:
        terms = _product_terms(wish, chosen, others)
    elif wish.models:
        annotations = _type_annotation(wish, chosen, others)
    limits = _memory_only(wish, chosen) if by_memory else _limits(wish, resources)
    return GpuRequest(limits, annotations, terms)


def _by_claim(wish: GpuWish, chosen: list[GpuPool]) -> GpuRequest:
    if wish.count > _MOST_IN_A_CLAIM:
        raise InvalidError("gpus", f"a ResourceClaim holds at most {_MOST_IN_A_CLAIM} GPUs")
    models = sorted({pool.type for pool in chosen}) if wish.models else []
    template = claim_template(chosen[0].resources, wish.count, models, wish.memory)
    return GpuRequest({}, {}, _label_terms(wish), template)


def _label_terms(wish: GpuWish) -> list[Json]:
    return [_term(wish.node_label[0], "In", [wish.node_label[1]])] if wish.node_label else []


def _able_to_share(wish: GpuWish, pools: Sequence[GpuPool]) -> list[GpuPool]:
    """Pools with nodes if any will do, and otherwise the device plugins that have none yet."""
    present, absent = [p for p in pools if p.gpus], [p for p in pools if not p.gpus]
    if wish.amount >= 1:
        return present or absent or [GpuPool(_NVIDIA)]
    able = [p for p in present if p.resources.shares or 1 < p.replicas <= 1 / wish.amount]
    if not able and not absent:
        why = "NVIDIA's own device plugin gives out whole ones" if present else "it has none"
        if present and all(pool.resources.plugin is PluginKind.DRA for pool in present):
            why = "only a ResourceClaim of your own can ask its DRA driver for a part"
        if slices := [pool.replicas for pool in present if pool.replicas > 1]:
            why = f"its largest time slice is 1/{min(slices)} of a GPU"
        problem = f"this cluster cannot give {float(wish.amount):g} of a GPU: {why}"
        raise InvalidError("gpus", f"{problem}. Ask for a whole number")
    return able or absent


def _of_type(wish: GpuWish, pools: list[GpuPool]) -> list[GpuPool]:
    if not wish.models or (not pools[0].gpus and pools[0].resources.shares):
        return pools
    found = [pool for pool in pools if any(is_model(pool.type, each) for each in wish.models)]
    known = sorted({short_name(pool.type) for pool in pools if pool.type})
    for model in wish.models:
        if not any(is_model(pool.type, model) for pool in found):
            which = "GPU that can be shared" if wish.amount < 1 else "GPU"
            there = f"there are: {', '.join(known)}" if known else "no node names its type"
            problem = f"no {which} is of the type {model[:60]!r}; {there}"
            raise InvalidError("gpu_type", f"{problem}. {_AS_A_LABEL}")
    return found


def _with_memory(wish: GpuWish, pools: list[GpuPool]) -> list[GpuPool]:
    if not wish.memory or (not pools[0].gpus and pools[0].resources.shares):
        return pools
    if found := [pool for pool in pools if _mib(pool) >= wish.memory]:
        return found
    if all(pool.resources.plugin is PluginKind.GPU_SHARE for pool in pools):
        problem = "gpu-share does not tell the unit of its memory; ask for a part of a GPU instead"
    elif not all(pool.resources.memory_unit for pool in pools):
        problem = "only the scheduler knows the unit of GPU memory here, and it does not answer"
    elif largest := max(map(_mib, pools)):
        problem = f"{wish.memory}Mi is more than any such GPU has; the largest has {largest}Mi"
    else:
        problem = "no node says how much memory its GPUs have; ask for whole GPUs without it"
    raise InvalidError("gpu_memory", problem)


def _mib(pool: GpuPool) -> int:
    return pool.memory * pool.resources.memory_unit // pool.replicas


def _best_plugin(wish: GpuWish, pools: list[GpuPool]) -> tuple[GpuResources, list[GpuPool]]:
    """One with a large enough node, that gives no more than is wanted, and can start it now."""
    if wish.amount >= 1:  # a time slice stands in for a GPU only where there is nothing else
        pools = [pool for pool in pools if pool.replicas == 1] or pools
    if wish.count > 1:
        pools = [p for p in pools if p.resources.plugin is not PluginKind.GPU_SHARE] or pools
    by_plugin: dict[GpuResources, list[GpuPool]] = defaultdict(list)
    for pool in pools:
        by_plugin[pool.resources].append(pool)

    def merit(resources: GpuResources) -> tuple[bool, bool, bool, int]:
        large = [pool for pool in by_plugin[resources] if pool.most_on_a_node >= wish.count]
        exact = resources.shares or not (wish.memory or wish.amount < 1)
        idle = sum(pool.idle for pool in large) >= wish.count
        return bool(large), exact, idle, sum(pool.gpus for pool in large)

    best = max(by_plugin, key=merit)
    return best, by_plugin[best]


def _limits(wish: GpuWish, resources: GpuResources) -> dict[str, int]:
    limits = {resources.number: wish.count}
    if not resources.shares:
        return limits
    percent = min(100, math.floor(wish.amount * 100))  # rounded down, so that three thirds fit
    if wish.memory:
        limits[resources.memory] = math.ceil(wish.memory / resources.memory_unit)
    elif percent < 100 or wish.models:
        # HAMi's count alone would also fit a node of NVIDIA's own plugin, of any type.
        limits[resources.percentage] = percent
    return limits | ({resources.cores: percent} if percent < 100 else {})


def _memory_only(wish: GpuWish, chosen: list[GpuPool]) -> dict[str, int]:
    """Under gpu-share: that part of the largest GPU, which is enough on any other too."""
    if wish.count > 1:
        raise InvalidError("gpus", "gpu-share gives a pod at most one GPU")
    largest = max(pool.memory for pool in chosen)
    return {chosen[0].resources.memory: max(1, math.floor(wish.amount * largest))}


def _product_terms(wish: GpuWish, chosen: list[GpuPool], others: list[GpuPool]) -> list[Json]:
    terms = []
    if wish.models:
        terms.append(_term(PRODUCT_LABEL, "In", sorted({pool.type for pool in chosen})))
    if wish.memory:
        terms.append(_term(nvidia.MEMORY_LABEL, "Gt", [str(wish.memory - 1)]))
    if wish.amount < 1:
        terms.append(_term(nvidia.REPLICAS_LABEL, "In", sorted({str(p.replicas) for p in chosen})))
    elif sliced := {str(pool.replicas) for pool in others if pool.replicas > 1}:
        terms.append(_term(nvidia.REPLICAS_LABEL, "NotIn", sorted(sliced)))
    return terms


def _type_annotation(wish: GpuWish, chosen: list[GpuPool], others: list[GpuPool]) -> dict[str, str]:
    """The annotations match any part of a type, so `A10` would take an A100 too.

    Where that would happen, the unwanted types are named instead.
    """
    wanted = sorted({pool.type for pool in chosen if pool.type} or wish.models)
    unwanted = sorted({pool.type for pool in others if pool.type} - {*wanted})
    if not _any_within(wanted, unwanted):
        return {USE_MODELS: ",".join(wanted)}
    if not _any_within(unwanted, wanted):
        return {AVOID_MODELS: ",".join(unwanted)}
    problem = f"the device plugin cannot tell {wording.listed(wanted)} from the other types"
    raise InvalidError("gpu_type", f"{problem}; give a label of their nodes, as KEY=VALUE")


def _any_within(parts: list[str], types: list[str]) -> bool:
    return any(part.upper() in whole.upper() for part in parts for whole in types)


def _term(key: str, operator: str, values: list[str]) -> Json:
    return {"key": key, "operator": operator, "values": values}
