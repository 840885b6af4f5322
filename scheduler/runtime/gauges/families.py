"""Gauge families whose samples are made only when they are read."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import cast, overload

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.samples import Sample

Series = dict[tuple[str, ...], float]
"""Each series' value, by its label values."""


class _LazySamples(Sequence[Sample]):
    def __init__(self, name: str, labels: tuple[str, ...], series: Callable[[], Series]) -> None:
        self._name = name
        self._labels = labels
        self._series = series

    @cached_property
    def _items(self) -> list[tuple[tuple[str, ...], float]]:
        return list(self._series().items())

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> list[Sample]: ...
    def __getitem__(self, index: int | slice) -> Sample | list[Sample]:
        if isinstance(index, slice):
            return [self._sample(*item) for item in self._items[index]]
        return self._sample(*self._items[index])

    def _sample(self, key: tuple[str, ...], value: float) -> Sample:
        return Sample(self._name, dict(zip(self._labels, key, strict=True)), value)


def lazy_gauge(
    name: str, text: str, labels: tuple[str, ...], series: Callable[[], Series]
) -> GaugeMetricFamily:
    """`series` is called later, when the engine may have moved on, so it must read only copies."""
    family = GaugeMetricFamily(name, text, labels=labels)
    family.samples = cast("list[Sample]", _LazySamples(name, labels, series))
    return family


def gauge(name: str, text: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    """A family with one label. `values` must not change afterwards."""
    return lazy_gauge(name, text, (label,), lambda: {(key,): each for key, each in values.items()})
