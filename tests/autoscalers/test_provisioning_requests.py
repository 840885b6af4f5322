"""With a provisioning class, cluster-autoscaler gives a gang all its nodes or none."""

from collections import Counter

import pytest

from pyroclast.api.provisioning import ATOMIC_SCALE_UP, PROVISIONING_REQUESTS
from tests.autoscalers.cluster_autoscaler import ClusterAutoscaler
from tests.autoscalers.pool import gpu_job


@pytest.fixture
def pool(cluster, tmp_path):
    made = ClusterAutoscaler(cluster, tmp_path)
    made.start(most=4)
    cluster.add_queue("atomic")
    done = cluster.pyroclast("queue", "set", "atomic", "--provisioning-class", ATOMIC_SCALE_UP)
    assert done.returncode == 0, done.stderr
    return made


def why(cluster, name):
    return cluster.pyroclast("why", "-n", cluster.namespace, name).stdout


def test_a_gang_larger_than_the_pool_gets_no_node_and_says_so(cluster, pool):
    cluster.create(gpu_job("gang", 6, queue="atomic"))
    pool.eventually(lambda: "is not granted yet (CapacityIsNotFound" in why(cluster, "gang"))
    assert pool.nodes() == []
    assert pool.grows_by_only_one_more()


def test_a_gang_gets_all_its_nodes_although_smaller_jobs_wait_for_them(cluster, pool):
    cluster.create(gpu_job("gang", 4, queue="atomic"))
    pool.await_size(4)
    pool.eventually(lambda: "is granted" in why(cluster, "gang"))
    for index in range(3):
        cluster.create(gpu_job(f"small-{index}"))
    pool.eventually(lambda: len(cluster.pods()), 7)
    pool.boot()
    pool.eventually(lambda: Counter(p.status.phase for p in cluster.pods("gang")), {"Running": 4})
    pool.eventually(lambda: cluster.list(PROVISIONING_REQUESTS), [])
    pool.eventually(lambda: cluster.kubectl("get", "podtemplates", "-o", "name").stdout, "")
    assert len(pool.nodes()) == 4
