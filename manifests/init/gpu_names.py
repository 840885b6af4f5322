"""The names that the device plugins' ConfigMaps give to the resource that counts GPUs."""

import re
from collections.abc import Iterator
from typing import Any

from manifests.source.workloads import SCHEDULER_CONFIG_KEY, SCHEDULER_CONFIG_MAP
from pyroclast.api import gpu_rules, names
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.documents import DocumentError, read_settings
from pyroclast.kube.blocking import BlockingClient

_VOLCANO_CONFIG_MAP = "volcano-vgpu-device-config"
_HAMI_SELECTOR = "app.kubernetes.io/component=hami-scheduler"
_KEY = "device-config.yaml"
_EXTENDED_RESOURCE = re.compile(r"[a-z0-9.-]+/[A-Za-z0-9_.-]+")


def renamed(client: BlockingClient, namespace: str) -> list[str]:
    """Any tenant could make such a ConfigMap, so this looks only where the scheduler does."""
    stored = client.get(CONFIG_MAPS, namespace, SCHEDULER_CONFIG_MAP)
    settings = _load(stored.data.get(SCHEDULER_CONFIG_KEY, "") if stored else "")

    def chosen(argument: str, *usual: str) -> set[str]:
        return {*usual, *_values(settings, f"deviceshare.{argument}")}

    found = [
        each
        for place in chosen("KnownGeometriesCMNamespace", "kube-system", names.SYSTEM_NAMESPACE)
        for name in chosen("KnownGeometriesCMName", _VOLCANO_CONFIG_MAP)
        if (each := client.get(CONFIG_MAPS, place, name))
    ]
    for place in chosen("HAMiNamespace", "kube-system", "hami-system"):
        found += client.list(CONFIG_MAPS, place, labelSelector=_HAMI_SELECTOR)
    sections = [_field(_load(each.data.get(_KEY, "")), "nvidia") for each in found]
    given = {str(_field(each, "resourceCountName")) for each in sections}
    return sorted(filter(_EXTENDED_RESOURCE.fullmatch, given - {*gpu_rules.COUNT_RESOURCES}))


def _values(settings: Any, argument: str) -> Iterator[str]:
    for tier in _items(settings, "tiers"):
        for plugin in _items(tier, "plugins"):
            value = _field(_field(plugin, "arguments"), argument)
            if isinstance(value, str) and re.fullmatch("[a-z0-9][a-z0-9.-]*", value):
                yield value


def _load(text: str) -> Any:
    """The scheduler is the one to report a file that cannot be read."""
    try:
        return read_settings(text)
    except DocumentError:
        return None


def _field(data: Any, key: str) -> Any:
    return data.get(key) if isinstance(data, dict) else None


def _items(data: Any, key: str) -> list[Any]:
    value = _field(data, key)
    return value if isinstance(value, list) else []
