"""The metrics that are read from the engine when scraped, so that scheduling pays nothing."""

from collections.abc import Mapping

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.samples import Sample


def gauge(name: str, text: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    return labelled(name, text, (label,), {(key,): value for key, value in values.items()})


def labelled(
    name: str, text: str, labels: tuple[str, ...], values: Mapping[tuple[str, ...], float]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, text)
    family.samples = [
        Sample(name, dict(zip(labels, key, strict=True)), value) for key, value in values.items()
    ]
    return family
