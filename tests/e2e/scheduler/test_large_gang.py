"""A gang so large that the engine pauses while it places it, on the real control plane."""

from prometheus_client.parser import text_string_to_metric_families

from pyroclast.api.quantity import amounts
from pyroclast.api.queue import QUEUES
from tests.e2e.harness.builders import job, task
from tests.e2e.scheduler.looking import bound
from tests.scheduler.engine.test_paused_step import PODS_IN_GANG

ALL_ITS_CPU = PODS_IN_GANG * 100


def scraped_cpu(cluster):
    return next(
        (
            sample.value
            for family in text_string_to_metric_families(cluster.metrics("scheduler"))
            for sample in family.samples
            if sample.name == "volcano_queue_allocated_milli_cpu"
            and sample.labels["queue_name"] == "large"
        ),
        0,
    )


def stored_cpu(queue):
    return amounts(queue.status.allocated).get("cpu", 0)


def test_it_is_bound_whole_and_neither_metrics_nor_its_queue_ever_show_a_part(cluster):
    for index in range(3):
        cluster.add_node(f"node-{index}", cpu=10, simulated=False)
    cluster.add_queue("large")
    queues, scrapes = cluster.watch(QUEUES), []
    cluster.create(job("gang", task("main", PODS_IN_GANG, cpu="100m"), queue="large"))
    cluster.eventually(lambda: scrapes.append(scraped_cpu(cluster)) or scrapes[-1], ALL_ITS_CPU)
    cluster.eventually(lambda: bound(cluster), {"gang": PODS_IN_GANG})
    cluster.eventually(lambda: stored_cpu(cluster.get(QUEUES, "large")), ALL_ITS_CPU)
    stored = {stored_cpu(queue) for _, queue in queues.changes if queue.key == "large"}
    assert {*scrapes, *stored} <= {0, ALL_ITS_CPU}
    assert scraped_cpu(cluster) == ALL_ITS_CPU
