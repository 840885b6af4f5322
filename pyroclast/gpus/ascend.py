"""The protocol of HAMi's ascend-device-plugin, and the `vnpus` settings that describe its chips."""

import json
from dataclasses import dataclass
from itertools import chain
from typing import Annotated

import msgspec

from pyroclast.api.meta import Model
from pyroclast.gpus.annotations import HAMI, Assignment, DevicePlugin, Gpu

REGISTER_PREFIX = "hami.io/node-register-"
MODE = "huawei.com/vnpu-mode"
SOFT = "hami-core"
"""The mode in which software limits a slice, so that it need not be one of the chip's templates."""
NODE_HAS_SOFT = "hami-vnpu-core"
BIND_PHASE = "hami.io/bind-phase"
SETTLED = "allocated"
"""A bind phase that the plugin ignores, for a pod that it has served."""

_Size = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
_Name = Annotated[str, msgspec.Meta(min_length=1)]
_Word = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9]([-A-Za-z0-9_.]{0,40}[A-Za-z0-9])?\Z")]


class Template(msgspec.Struct, frozen=True, rename="camel"):
    name: _Name
    memory: _Size


class Chip(msgspec.Struct, frozen=True, rename="camel"):
    common_word: _Word
    resource_name: _Name
    resource_memory_name: _Name
    memory_allocatable: _Size
    memory_capacity: int = 0
    resource_core_name: str = ""
    templates: tuple[Template, ...] = ()

    @property
    def most_asked(self) -> int:
        """A request for up to this much memory can be served, by the whole card."""
        return max(self.memory_capacity, self.memory_allocatable)

    def template_for(self, memory: int) -> Template | None:
        """The smallest that is large enough."""
        large = (each for each in self.templates if each.memory >= memory)
        return min(large, key=lambda each: each.memory, default=None)


class Vnpus(Model):
    hami_vnpu_core: bool = False
    """Whether a node that does not say has the mode `hami-core`."""
    configs: Annotated[list[Chip], msgspec.Meta(max_length=64)] = []


ASCEND_310P = Chip(
    "Ascend310P",
    "huawei.com/Ascend310P",
    "huawei.com/Ascend310P-memory",
    memory_allocatable=21527,
    memory_capacity=24576,
    templates=(Template("vir01", 3072), Template("vir02", 6144), Template("vir04", 12288)),
)
"""The chip that is known without any settings."""


class _Network(msgspec.Struct):
    id: Annotated[int, msgspec.Meta(ge=0, le=10**9)] | None = msgspec.field(
        default=None, name="NetworkID"
    )


class _Card(msgspec.Struct):
    custominfo: _Network | None = None


@dataclass(frozen=True)
class AscendPlugin(DevicePlugin):
    """The plugin as it runs for one chip."""

    chip: Chip = ASCEND_310P

    def cards_on(self, annotations: dict[str, str], *, soft: bool) -> tuple[Gpu, ...]:
        """`soft` holds for a node that does not say. Raises `AnnotationError`."""
        soft = annotations.get(NODE_HAS_SOFT, str(soft).lower()) == "true"
        most, mode = self.chip.memory_allocatable, SOFT if soft else ""
        return tuple(
            card._replace(memory=min(card.memory, most), model=self.vendor, mode=mode)
            for card in self.cards(annotations[self.register])
        )

    def networks(self, annotations: dict[str, str]) -> tuple[int, ...]:
        """Each card's group of directly linked cards. Empty unless every card names one."""
        try:
            cards = msgspec.json.decode(annotations[self.register], type=list[_Card])
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return ()
        found = [c.custominfo.id for c in cards if c.custominfo and c.custominfo.id is not None]
        return tuple(found) if len(found) == len(cards) else ()

    def runtime_annotations(
        self, assignment: Assignment, now: float, *, soft: bool
    ) -> dict[str, str]:
        """What the plugin reads to set up each card: a template, or else limits."""
        cards = []
        for part in chain(*assignment):
            whole = part.memory >= self.chip.memory_allocatable
            template = None if whole else self.chip.template_for(part.memory)
            limits = {"memory": part.memory, "core": part.cores}
            given = limits if soft else {"temp": template and template.name}
            cards.append({"UUID": part.uuid} | {key: it for key, it in given.items() if it})
        text = json.dumps(cards, separators=(",", ":"))
        return {f"huawei.com/{self.vendor}": text, "predicate-time": str(int(now))}

    def answered(self, annotations: dict[str, str]) -> bool:
        """It reports success after the first container, whether or not others remain."""
        served = annotations.get(BIND_PHASE) in ("success", SETTLED)
        return served and not self.lure(annotations)


def plugin_for(chip: Chip, position: int) -> AscendPlugin:
    word = chip.common_word
    return AscendPlugin(
        position,
        hami=True,
        number=chip.resource_name,
        memory=chip.resource_memory_name,
        cores=chip.resource_core_name or f"{chip.resource_name}-core",
        prefix=HAMI.prefix,
        register=REGISTER_PREFIX + word,
        assigned=f"hami.io/{word}-devices-allocated",
        to_allocate=f"hami.io/{word}-devices-to-allocate",
        use_ids=f"hami.io/use-{word}-uuid",
        avoid_ids=f"hami.io/no-use-{word}-uuid",
        mode=MODE,
        lock=HAMI.lock,
        vendor=word,
        device="NPU",
        chip=chip,
    )


def registered_words(annotations: dict[str, str]) -> list[str]:
    """The `commonWord` of each Ascend chip that a node's annotations register."""
    ours = f"{REGISTER_PREFIX}Ascend"
    return [key.removeprefix(REGISTER_PREFIX) for key in annotations if key.startswith(ours)]


def node_annotations(annotations: dict[str, str]) -> dict[str, str]:
    """Those of a node's annotations that describe its NPUs."""
    keys = NODE_HAS_SOFT, *(REGISTER_PREFIX + word for word in registered_words(annotations))
    return {key: annotations[key] for key in keys if key in annotations}
