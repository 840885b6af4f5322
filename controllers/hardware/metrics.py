"""Recent failures and quarantines, read from the Nodes at each scrape."""

import time
from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from pyroclast.api.cordons import gpu_cordons, quarantine_of
from pyroclast.api.core import Node
from pyroclast.api.node_failures import FAILURES, on_gpu, read_failures
from pyroclast.gpus.registered import registered_ids


class HardwareCollector(Collector):
    """Only nodes and GPUs with something to tell have a series."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes

    def collect(self) -> Iterator[GaugeMetricFamily]:
        now, recently = time.time(), "in the last 24 hours"
        by_node = GaugeMetricFamily(
            "pyroclast_node_failures", f"Jobs' failures on the node {recently}.", labels=["node"]
        )
        by_gpu = GaugeMetricFamily(
            "pyroclast_gpu_failures",
            f"Jobs' failures on the GPU {recently}.",
            labels=["node", "gpu"],
        )
        closed = GaugeMetricFamily(
            "pyroclast_hardware_out_of_use",
            "1 for a cordoned or quarantined GPU, and for a quarantined node.",
            labels=["node", "gpu", "state"],
        )
        for name, node in list(self._nodes.items()):
            if FAILURES in node.metadata.annotations and (failures := read_failures(node, now)):
                by_node.add_metric([name], len(failures))
                for gpu in registered_ids(node):
                    if count := len(on_gpu(failures, gpu)):
                        by_gpu.add_metric([name, gpu], count)
            if quarantine_of(node) is not None:
                closed.add_metric([name, "", "quarantined"], 1)
            cordons = gpu_cordons(node)
            for gpu in cordons.keys() & registered_ids(node) if cordons else ():
                closed.add_metric([name, gpu, cordons[gpu].state], 1)
        yield from (by_node, by_gpu, closed)
