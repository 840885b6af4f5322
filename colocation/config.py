"""One node's configuration: the defaults, then the ConfigMap, then the node's annotations."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, field
from msgspec import inspect as types

from pyroclast.api.documents import DocumentError, read_documents
from pyroclast.api.meta import Json, LabelSelector, M, to_json, without_nulls
from pyroclast.spelling import did_you_mean

Positive = Annotated[int, Meta(ge=1, le=2**53)]
Percent = Annotated[int, Meta(ge=1, le=100)]
Bandwidth = Annotated[int, Meta(ge=1, le=1000)]

_TYPES = "volcano.sh/oversubscription-types"
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_WATERMARKS = {
    f"evicting-{resource.lower()}-{side.lower()}-watermark": f"evicting{resource}{side}Watermark"
    for resource in ("CPU", "Memory")
    for side in ("High", "Low")
}


class ConfigError(ValueError):
    """Its text names the field."""


class _Block(msgspec.Struct, rename="camel", frozen=True):
    pass


class Switch(_Block, frozen=True):
    enable: bool = False


class Oversubscription(_Block, frozen=True):
    enable: bool = True
    over_subscription_types: str = "cpu,memory"

    @property
    def types(self) -> set[str]:
        return {word.strip() for word in self.over_subscription_types.split(",")} - {""}


class Evicting(_Block, frozen=True):
    cpu_high: Positive = field(default=80, name="evictingCPUHighWatermark")
    memory_high: Positive = field(default=60, name="evictingMemoryHighWatermark")
    cpu_low: Positive = field(default=30, name="evictingCPULowWatermark")
    memory_low: Positive = field(default=30, name="evictingMemoryLowWatermark")


class Throttling(Switch, frozen=True):
    cpu_throttling_threshold: Percent = 80
    cpu_jitter_limit_percent: Annotated[int, Meta(ge=0, le=100)] = 1
    cpu_recover_limit_percent: Positive = 10


class Network(Switch, frozen=True):
    online_bandwidth_watermark_percent: Bandwidth = 80
    offline_low_bandwidth_percent: Bandwidth = 10
    offline_high_bandwidth_percent: Bandwidth = 40
    qos_check_interval: Positive = 10_000_000
    """In nanoseconds."""


class Config(_Block, frozen=True):
    over_subscription_config: Oversubscription = Oversubscription()
    evicting_config: Evicting = Evicting()
    cpu_throttling_config: Throttling = Throttling()
    cpu_burst_config: Switch = Switch()
    cpu_qos_config: Switch = Switch()
    memory_qos_config: Switch = Switch()
    memory_qos_v2_config: Switch = Switch()
    network_qos_config: Network = Network()


class _Global(Config, frozen=True):
    node_label_config: Json = {}
    """Volcano writes it, and it has no effect."""


class _ForNodes(_Global, frozen=True):
    selector: LabelSelector | None = None


class _Document(_Block, frozen=True):
    global_config: _Global = _Global()
    nodes_config: list[_ForNodes] = []


def default_text() -> str:
    return msgspec.json.format(msgspec.json.encode({"globalConfig": Config()})).decode() + "\n"


def for_node(text: str, labels: dict[str, str]) -> Config:
    """`globalConfig`, under the last entry of `nodesConfig` that selects these labels."""
    try:
        first, *others = read_documents(text) or [{}]
    except DocumentError as error:
        raise ConfigError(str(error)) from None
    if others:
        raise ConfigError("it must be one JSON object")
    given = _spelt(without_nulls(first), types.type_info(_Document), "")
    chosen: Json = {}
    for number, entry in enumerate(_convert(given, _Document).nodes_config):
        for test in entry.selector.match_expressions if entry.selector else ():
            if test.operator not in _OPERATORS:
                where = f"nodesConfig[{number}].selector.matchExpressions"
                raise ConfigError(f"{where}: the operator must be one of {', '.join(_OPERATORS)}")
        if entry.selector is not None and entry.selector.matches(labels):
            chosen = given["nodesConfig"][number]
    return _overlaid(_overlaid_fields(to_json(Config()), given.get("globalConfig", {})), chosen)


def with_annotations(config: Config, annotations: Mapping[str, str]) -> tuple[Config, list[str]]:
    """The configuration under a node's annotations, and why any of them were passed over."""
    watermarks: dict[str, int | str] = {}
    for suffix, name in _WATERMARKS.items():
        for key in (f"volcano.sh/oversubscription-{suffix}", f"volcano.sh/{suffix}"):
            if text := annotations.get(key, "").strip():
                watermarks[name] = int(text) if re.fullmatch(r"-?[0-9]{1,9}", text) else text
    kinds = {"overSubscriptionTypes": annotations[_TYPES]} if _TYPES in annotations else {}
    problems = []
    for block, fields in (("evictingConfig", watermarks), ("overSubscriptionConfig", kinds)):
        try:
            config = _overlaid(to_json(config), {block: fields}) if fields else config
        except ConfigError as error:
            problems.append(f"The node's annotations for {block} are ignored: {error}")
    return config, problems


def _overlaid_fields(blocks: Json, over: Json) -> Json:
    return {name: fields | over.get(name, {}) for name, fields in blocks.items()}


def _overlaid(blocks: Json, over: Json) -> Config:
    blocks = _overlaid_fields(blocks, over)
    config = _convert(blocks, Config)
    for block, low, high in (
        ("evictingConfig", "evictingCPULowWatermark", "evictingCPUHighWatermark"),
        ("evictingConfig", "evictingMemoryLowWatermark", "evictingMemoryHighWatermark"),
        ("networkQosConfig", "offlineLowBandwidthPercent", "offlineHighBandwidthPercent"),
    ):
        if (values := blocks[block])[low] > values[high]:
            raise ConfigError(f"{block}.{low}: {values[low]} is above {high}, {values[high]}")
    if unknown := config.over_subscription_config.types - {"cpu", "memory"}:
        where = "overSubscriptionConfig.overSubscriptionTypes"
        raise ConfigError(f"{where}: {min(unknown)[:80]!r} is neither cpu nor memory")
    return config


def _convert(data: Json, model: type[M]) -> M:
    try:
        return msgspec.convert(data, model)
    except msgspec.ValidationError as error:
        fault, _, where = str(error).partition(" - at `$.")
        raise ConfigError(f"{where.removesuffix('`')}: {fault.replace('`', '')}") from None


def _spelt(value: Any, kind: types.Type, path: str) -> Any:
    """The value with each key as its model spells it. Volcano ignores their case."""
    if isinstance(kind, types.Metadata):
        return _spelt(value, kind.type, path)
    if isinstance(kind, types.UnionType):
        return _spelt(value, kind.types[0], path)
    if isinstance(kind, types.ListType) and isinstance(value, list):
        return [_spelt(item, kind.item_type, f"{path}[{at}]") for at, item in enumerate(value)]
    if not (isinstance(kind, types.StructType) and isinstance(value, dict)):
        return value
    known = {each.encode_name.lower(): each for each in kind.fields}
    spelt = {}
    for key, part in value.items():
        here = f"{path}.{key[:80]}".removeprefix(".")
        if (found := known.get(key.lower())) is None:
            hint = did_you_mean(key, [each.encode_name for each in kind.fields])
            raise ConfigError(f"{here}: there is no such field{hint}")
        spelt[found.encode_name] = _spelt(part, found.type, here)
    return spelt
