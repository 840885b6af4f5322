"""The same cluster, as Volcano's metrics and then Pyroclast's show it."""

import re
from collections import defaultdict

import pytest
from prometheus_client.parser import text_string_to_metric_families

from manifests import FOLDER
from pyroclast.api.job import JOBS
from sandbox import volcano
from tests.e2e.harness.builders import job, task, vgpu
from tests.e2e.harness.cluster import Cluster
from tests.scheduler.world import conf

GPU = "nvidia.com/gpu"
STATE = ("volcano_queue_", "volcano_vgpu_", "volcano_unschedule_", "volcano_job_share")
ABSENT = re.search(
    "that are absent\n(.*?)\n## ",
    (FOLDER.parent / "docs/reference/compatibility.md").read_text(),
    re.DOTALL,
)[1]


def scrape(sandbox, *processes):
    """By name, and then by labels, the value of each of Volcano's kind of series."""
    found = defaultdict(dict)
    for process in processes:
        for family in text_string_to_metric_families(sandbox.fetch(process, "/metrics") or ""):
            for sample in family.samples:
                # The parser adds the suffix to those of Volcano's counters that lack it.
                name = sample.name.removesuffix("_total")
                if name.startswith("volcano_"):
                    found[name][frozenset(sample.labels.items())] = sample.value
    return dict(found)


def state(found):
    """What is not zero about the two queues, the cards, and the Jobs that have not ended."""
    return {
        (name, labels): value
        for name, series in found.items()
        for labels, value in series.items()
        if name.startswith(STATE)
        and 0 < value < 1e300  # which is Volcano's figure for no limit
        and name != "volcano_queue_weight"  # which Volcano has only under proportion
        and "_inqueue_" not in name  # after v1.15.1, Volcano counts what Inqueue groups reserve
        and dict(labels).get("queue_name") not in ("root", "default")
        and not dict(labels).get("job_id", "").startswith("ends")
    }


def end_two_jobs(cluster, suffix):
    for code, phase in enumerate(("Completed", "Failed")):
        cluster.create(job(f"ends-{code}-{suffix}", task(run_for="0s", exit_code=code)))
        cluster.await_phase(JOBS, f"ends-{code}-{suffix}", phase)


@pytest.fixture(scope="module")
def both(stage):
    """The cluster, Volcano's series, and a function that scrapes ours."""
    volcano.stop(stage.sandbox)
    stage.start_volcano(scheduler_conf=conf("capacity", without=["proportion"]))
    cluster = Cluster(stage.sandbox)
    cluster.add_node("whole", cpu=16, resources={GPU: 16, "hugepages-2Mi": "1Gi"})
    cluster.add_node("shared", cpu=16, cards=2)
    cluster.add_queue("team", deserved={"cpu": 8, GPU: 8}, capability={"cpu": 24, GPU: 12})
    owed = {"cpu": 4, GPU: 2}
    cluster.add_queue("other", deserved=owed, guarantee={"resource": owed})
    whole = task(replicas=2, cpu=2, memory="1Gi", limits={GPU: 4, "ephemeral-storage": "1Gi"})
    cluster.create(job("train", whole, queue="team"))
    cluster.create(job("slice", task(cpu=1, limits=vgpu(3000, cores=30)), queue="team"))
    cluster.create(job("stuck", task(replicas=2, cpu=1, nodeSelector={"a": "b"}), queue="other"))
    for name in ("train", "slice"):
        cluster.await_phase(JOBS, name, "Running")
    end_two_jobs(cluster, "before")

    def theirs():
        return scrape(stage.sandbox, volcano.SCHEDULER, volcano.CONTROLLERS)

    def sessions():
        return theirs()["volcano_e2e_scheduling_latency_milliseconds_count"][frozenset()]

    settled = sessions() + 3
    cluster.eventually(lambda: sessions() >= settled)
    before = theirs()
    stage.take_over()
    end_two_jobs(cluster, "after")
    return cluster, before, lambda: scrape(stage.sandbox, "scheduler", "controllers")


def test_queues_cards_and_groups_read_the_same(both):
    cluster, theirs, ours = both
    gpus = frozenset({"queue_name": "team", "resource": GPU}.items())
    assert theirs["volcano_queue_allocated_scalar_resources"][gpus] == 8000
    cluster.eventually(lambda: state(ours()), state(theirs))


def test_each_metric_has_the_same_labels_or_is_listed_as_absent(both):
    def labels(series):
        return {name for each in series for name, _ in each}

    _, theirs, ours = both
    found = ours()
    for name, series in theirs.items():
        if f"`{re.sub('_(bucket|sum|count)$', '', name)}`" in ABSENT:
            assert name not in found
        else:
            assert labels(found[name]) == labels(series), name


def test_histograms_have_volcanos_buckets(both):
    def bounds(series):
        return {f"{float(dict(labels)['le']):.9g}" for labels in series}

    _, theirs, ours = both
    found = ours()
    shared = [name for name in theirs if name.endswith("_bucket") and name in found]
    assert len(shared) == 4
    assert all(bounds(theirs[name]) <= bounds(found[name]) for name in shared)
