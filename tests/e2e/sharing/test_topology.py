"""HyperNodes on a real control plane, from the manual's own examples."""

import pytest

from controllers.hypernode.settings import CONFIG_KEY, CONFIG_MAP
from pyroclast.api.core import CONFIG_MAPS, NODES
from pyroclast.api.hypernode import HYPER_NODES
from pyroclast.api.job import JOBS
from tests.e2e.harness.builders import job
from tests.e2e.sharing.manual import examples, reason

PAGE = "docs/administrators/topology.md"
RACK, ROW = "example.com/rack", "example.com/row"


@pytest.fixture
def cluster(cluster):
    yield cluster
    if stored := cluster.client.get(CONFIG_MAPS, "volcano-system", CONFIG_MAP):
        cluster.client.patch(CONFIG_MAPS, stored, {"data": None})

    def sweep():
        return [cluster.client.delete(HYPER_NODES, each) for each in cluster.list(HYPER_NODES)]

    cluster.eventually(sweep, [])


def add_racks(cluster, **rows):
    for row, racks in rows.items():
        for rack, size in racks.items():
            for index in range(size):
                cluster.add_node(f"{rack}-{index}", cpu=8, labels={RACK: rack, ROW: row})


def counts(cluster):
    """By the label value that each stands for, or else by name."""
    return {
        each.metadata.labels.get(each.spec.tier_name, each.key): each.status.node_count
        for each in cluster.list(HYPER_NODES)
    }


def warnings(cluster):
    listed = ("get", "events", "--field-selector", f"involvedObject.name={CONFIG_MAP}")
    return cluster.kubectl(*listed, "-n", "volcano-system").stdout


def test_a_partitioned_job_takes_a_rack_for_each_partition_within_one_row(cluster):
    add_racks(cluster, east={"r1": 2, "r2": 2}, west={"r3": 3, "r4": 1})
    shown = examples(PAGE)
    cluster.create(job("lost", networkTopology={"highestTierName": "hall"}))
    cluster.kubectl("apply", "-f", "-", stdin=shown["HyperNode"])
    cluster.eventually(lambda: counts(cluster), {"rack-1": 2, "rack-2": 2, "row-east": 4})
    cluster.kubectl("apply", "-f", "-", stdin=shown["Job"])
    cluster.await_phase(JOBS, "pretrain", "Running")
    pods = sorted(cluster.pods("pretrain"), key=lambda pod: pod.key)
    assert [pod.spec.node_name[:2] for pod in pods] == ["r1", "r1", "r2", "r2"]
    cluster.eventually(lambda: "names the tier hall" in reason(cluster, "lost"))


def test_discovery_follows_labels_and_outlasts_a_bad_configuration(cluster):
    add_racks(cluster, east={"r1": 2, "r2": 1})
    cluster.kubectl("apply", "-n", "volcano-system", "-f", "-", stdin=examples(PAGE)["ConfigMap"])
    cluster.eventually(lambda: counts(cluster), {"r1": 2, "r2": 1, "east": 3})
    stored = cluster.client.get(CONFIG_MAPS, "volcano-system", CONFIG_MAP)
    with_ufm = stored.data[CONFIG_KEY] + "  - {source: ufm, enabled: true}\n"
    for text, words in ((with_ufm, "'ufm' is not supported"), ("a: [", "last good one stays")):
        cluster.client.patch(CONFIG_MAPS, stored, {"data": {CONFIG_KEY: text}})
        cluster.eventually(lambda words=words: words in warnings(cluster))
    cluster.client.patch(NODES, cluster.get(NODES, "r2-0"), {"metadata": {"labels": {RACK: "r1"}}})
    cluster.eventually(lambda: counts(cluster), {"r1": 3, "east": 3})
