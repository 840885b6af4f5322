import io

import pytest

from pyroclast.api.core import NODES
from pyroclast.api.job import JOBS
from tests.e2e.cli import kubelet_logs
from tests.e2e.harness import builders


@pytest.fixture
def kubelet(cluster, tmp_path):
    with kubelet_logs.serve(tmp_path) as server:
        host, port = server.server_address
        status = {
            "addresses": [{"type": "InternalIP", "address": host}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        cluster.client.patch(NODES, cluster.add_node(), {"status": status}, sub="status")
        yield server


def test_logs_by_task_and_index(cluster, call, kubelet):
    cluster.create(builders.job("j", builders.task("master"), builders.task("worker", 2)))
    cluster.await_phase(JOBS, "j", "Running")
    kubelet.logs |= {"j-master-0": b"[red]one\nno end", "j-worker-1": "é\n".encode()}

    everything = call("pyroclast job logs j", check=False)
    assert everything.out == "[j-master-0] [red]one\n[j-master-0] no end\n[j-worker-1] é\n"
    assert everything.error.startswith("cannot read the log of j-worker-0: ")

    assert call("pyroclast job logs j -t master").out == "[red]one\nno end"
    assert call("pyroclast job logs j -i 1 --prefix --tail 0 --timestamps").code == 0
    assert kubelet.queries[-1] == {"tailLines": "0", "timestamps": "true"}
    assert "no matching container" in call("pyroclast job logs j -c absent", check=False).error


def test_following_takes_in_later_pods_and_ends_with_the_job(cluster, call, kubelet, background):
    kubelet.logs |= {"j-main-0": b"first\n", "j-main-1": b"late\n"}
    later = kubelet.later["j-main-0"]
    kubelet.later["j-main-1"].put(None)
    cluster.create(builders.job("j"))
    out = io.TextIOWrapper(io.BytesIO())
    following = background(call, "pyroclast job logs j --follow --prefix", out=out)

    cluster.eventually(out.buffer.getvalue, b"[j-main-0] first\n")
    later.put(b"second\n")
    cluster.eventually(lambda: out.buffer.getvalue().endswith(b"second\n"))
    later.put(None)
    grow = [{"op": "replace", "path": "/spec/tasks/0/replicas", "value": 2}]
    cluster.client.patch(JOBS, cluster.get(JOBS, "j"), grow, kind="json")
    cluster.finish("j-main-1")
    cluster.finish("j-main-0")
    assert following.result(60).out == "[j-main-0] first\n[j-main-0] second\n[j-main-1] late\n"
