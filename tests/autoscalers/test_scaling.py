"""Both autoscalers add the nodes that work may use, and leave those that a gang is about to."""

from collections import Counter

from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from tests.autoscalers.pool import GPU, gpu_job
from tests.e2e.harness import builders


def running(cluster):
    return Counter(cluster.phases(POD_GROUPS).values())["Running"]


def with_one_node(cluster, pool, **options):
    """A small pod has called for the node, and keeps it."""
    pool.start(**options)
    cluster.create(builders.job("first", builders.task("main", 1, cpu=1)))
    pool.await_size(1)
    pool.boot()
    pool.eventually(lambda: running(cluster), 1)


def test_fifty_jobs_get_their_nodes_in_two_scale_ups(cluster, pool):
    for index in range(50):
        cluster.create(gpu_job(f"job-{index}"))
    pool.eventually(lambda: len(cluster.pods()), 4)
    pool.start()
    pool.eventually(lambda: len(pool.nodes()) >= 4)
    pool.boot()
    pool.await_size(50)
    pool.boot()
    pool.eventually(lambda: running(cluster), 50)
    assert pool.grows_by_only_one_more()


def test_a_pool_at_its_limit_gets_no_flood_of_pods(cluster, pool):
    pool.start(most=10)
    for index in range(50):
        cluster.create(gpu_job(f"job-{index}"))
    pool.eventually(lambda: len(pool.nodes()) >= 4)
    pool.boot()
    pool.await_size(10)
    pool.boot()
    pool.eventually(lambda: running(cluster), 10)
    assert len(cluster.pods()) <= 20


def test_work_beyond_its_queues_limit_gets_no_node(cluster, pool):
    pool.start()
    cluster.add_queue("team", capability={GPU: 16})
    for index in range(10):
        cluster.create(gpu_job(f"job-{index}", queue="team"))
    pool.await_size(2)
    pool.boot()
    pool.eventually(lambda: running(cluster), 2)
    assert pool.grows_by_only_one_more()


def test_min_resources_beyond_the_cluster_make_it_grow(cluster, pool):
    with_one_node(cluster, pool)
    cluster.create(builders.pod_group("spark", minResources={"cpu": 80}))
    cluster.create(builders.pod("driver", group="spark", cpu=1))
    pool.await_size(3)
    pool.boot()
    pool.eventually(lambda: cluster.phases()["driver"], "Running")
    pool.eventually(lambda: cluster.client.list(PODS, "volcano-system"), [])
    assert len(pool.nodes()) == 3


def test_a_queue_that_waits_for_an_idle_guarantee_makes_it_grow(cluster, pool):
    with_one_node(cluster, pool)
    cluster.add_queue("production", deserved={GPU: 8}, guarantee={"resource": {GPU: 8}})
    cluster.create(gpu_job("train"))
    pool.await_size(2)
    pool.boot()
    pool.eventually(lambda: running(cluster), 2)
    assert len(pool.nodes()) == 2


def test_scale_down_leaves_the_nodes_of_a_starting_gang(cluster, pool):
    """Each of the gang's small pods is alone on a node, from which it could be moved."""
    pool.start(scale_down=True)
    cluster.create(gpu_job("filler", 3))
    pool.await_size(3)
    pool.boot()
    pool.eventually(lambda: running(cluster), 1)
    cluster.create(builders.job("gang", builders.task("main", 2, cpu=1, start_after="1h")))
    pool.eventually(lambda: sum(bool(pod.spec.node_name) for pod in cluster.pods("gang")), 2)
    before = {pod.metadata.uid: pod.spec.node_name for pod in cluster.pods("gang")}
    assert len(set(before.values())) == 2

    cluster.kubectl("delete", "vcjob", "filler")
    pool.eventually(lambda: {node.key for node in pool.nodes()}, set(before.values()))
    pool.eventually(lambda: all(map(pool.has_spared, before.values())))
    assert {pod.metadata.uid: pod.spec.node_name for pod in cluster.pods("gang")} == before

    cluster.kubectl("delete", "vcjob", "gang")
    pool.await_size(0)


def test_scale_down_leaves_the_idle_nodes_of_a_gang_that_waits_for_its_last(cluster, pool):
    """Once it has removed a tainted node that went idle with them, it has considered them too."""
    pool.start(most=4, scale_down=True)
    cluster.create(gpu_job("filler", 3))
    pool.await_size(3)
    pool.boot()
    pool.eventually(lambda: running(cluster), 1)
    tainted, *idle = (node.key for node in pool.nodes())
    cluster.kubectl("taint", "node", tainted, "closed=true:NoSchedule")
    cluster.create(gpu_job("gang", 3))
    pool.await_size(4)
    cluster.kubectl("delete", "vcjob", "filler")
    pool.eventually(lambda: tainted not in {node.key for node in pool.nodes()})
    assert {node.key for node in pool.nodes()} >= set(idle)
    pool.boot()
    pool.eventually(lambda: Counter(cluster.phases().values()), {"Running": 3})
