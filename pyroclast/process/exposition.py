"""The text of `/metrics`, written in slices so that a large scrape holds up no other work."""

import asyncio
import copy
from collections.abc import Iterator

from prometheus_client import REGISTRY, generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

_SAMPLES_AT_ONCE = 500


class _Slice(Collector):
    def __init__(self, family: Metric, start: int, size: int) -> None:
        self._family = copy.copy(family)
        self._family.samples = family.samples[start : start + size]

    def collect(self) -> Iterator[Metric]:
        yield self._family


async def render(registry: Collector = REGISTRY) -> bytes:
    """What `generate_latest` gives. All values are read first, so they are of one moment."""
    parts = []
    for family in list(registry.collect()):
        count = len(family.samples) or 1
        size = _SAMPLES_AT_ONCE if family.type == "gauge" else count
        for start in range(0, count, size):
            text = generate_latest(_Slice(family, start, size))
            parts.append(text.split(b"\n", 2)[2] if start else text)  # HELP and TYPE go once
            if count > size:
                await asyncio.sleep(0)
    return b"".join(parts)
