from pyroclast.api.job import JOBS
from pyroclast.api.queue import QUEUES
from tests.e2e.controllers.steps import order, start, uids
from tests.e2e.harness.builders import job


def states(cluster, *queues):
    return [cluster.get(QUEUES, name).status.state for name in queues]


def test_q1_a_queue_closes_once_its_group_is_gone(cluster):
    cluster.add_node()
    queue = cluster.add_queue("team")
    start(cluster, job("a", queue="team"))
    before = uids(cluster, "a")
    cluster.eventually(lambda: cluster.get(QUEUES, "team").status.running, 1)
    assert 'pod_group_running_count{queue_name="team"} 1.0' in cluster.metrics("controllers")
    order(cluster, QUEUES, queue, "CloseQueue", namespace="default")
    assert (states(cluster, "team"), uids(cluster, "a")) == (["Closing"], before)
    cluster.finish("a-main-0")
    cluster.await_phase(JOBS, "a", "Completed")
    cluster.eventually(lambda: states(cluster, "team"), ["Closed"])
    assert cluster.get(QUEUES, "team").status.running == 0


def test_closing_cascades_and_only_what_it_closed_reopens(cluster):
    top = cluster.add_queue("top")
    cluster.add_queue("middle", parent="top")
    leaf, own = cluster.add_queue("leaf", parent="middle"), cluster.add_queue("own", parent="top")
    cluster.eventually(lambda: cluster.get(QUEUES, "top").spec.parent, "root")
    for queue in (own, top):
        order(cluster, QUEUES, queue, "CloseQueue", namespace="default")
    tree = "top", "middle", "leaf", "own"
    cluster.eventually(lambda: states(cluster, *tree), ["Closed"] * 4)
    order(cluster, QUEUES, leaf, "OpenQueue", namespace="default")
    assert states(cluster, "leaf") == ["Closed"]
    order(cluster, QUEUES, top, "OpenQueue", namespace="default")
    cluster.eventually(lambda: states(cluster, *tree), ["Open", "Open", "Open", "Closed"])


def test_a_tenants_namespace_cannot_close_a_queue(cluster):
    order(cluster, QUEUES, cluster.add_queue("team"), "CloseQueue")
    assert states(cluster, "root", "default", "team") == ["Open"] * 3
