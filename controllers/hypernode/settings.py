"""What the controllers' ConfigMap says about discovering the network."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from pyroclast.api.documents import DocumentError, read_documents
from pyroclast.api.meta import Json, Model, parse

CONFIG_MAP = "volcano-controller-configmap"
CONFIG_KEY = "volcano-controller.conf"
LABEL_SOURCE = "label"

_LONGEST_NAME = 20
_LABEL_KEY = re.compile(
    r"([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII
)


class SettingsError(ValueError):
    """A configuration that is refused whole, so that a typo deletes no HyperNode."""


class _Source(Model):
    source: str = ""
    enabled: bool = False
    config: Json = {}


class _File(Model):
    network_topology_discovery: list[_Source] = []


class _Level(Model, forbid_unknown_fields=True):
    node_label: str = ""


class _LabelConfig(Model):
    network_topology_types: dict[str, list[_Level]] = {}


@dataclass(frozen=True)
class Settings:
    layouts: dict[str, list[str]] = field(default_factory=dict)
    """For each named network, its label keys from tier 1 up. Empty while discovery is off."""
    unsupported: tuple[str, ...] = ()
    """The enabled sources that are not built."""


def read_settings(text: str) -> Settings:
    try:
        documents = read_documents(text)
        file = parse(documents[0] if documents else {}, _File)
        enabled = [each for each in file.network_topology_discovery if each.enabled]
        configs = [
            parse(each.config, _LabelConfig) for each in enabled if each.source == LABEL_SOURCE
        ]
    except (DocumentError, msgspec.ValidationError) as error:
        raise SettingsError(str(error)) from None
    return Settings(
        layouts={name: keys for config in configs for name, keys in _layouts(config)},
        unsupported=tuple(each.source for each in enabled if each.source != LABEL_SOURCE),
    )


def _layouts(config: _LabelConfig) -> Iterator[tuple[str, list[str]]]:
    if not config.network_topology_types:
        raise SettingsError("the label source needs config.networkTopologyTypes")
    for name, levels in config.network_topology_types.items():
        keys = [level.node_label for level in levels]
        if problem := _problem(name, keys):
            raise SettingsError(f"networkTopologyTypes.{name}: {problem}")
        yield name, keys[-2::-1]


def _problem(name: str, keys: list[str]) -> str:
    if not 0 < len(name) <= _LONGEST_NAME:
        return f"its name must have 1 to {_LONGEST_NAME} characters"
    if len(keys) < 2:
        return "needs at least two nodeLabel entries, of which the last is the host's"
    if len(set(keys)) < len(keys):
        return "lists a nodeLabel twice"
    bad = [key for key in keys if not _LABEL_KEY.fullmatch(key)]
    return f"nodeLabel {bad[0]!r} is not a label key" if bad else ""
