import json

from pyroclast.api import arrays
from pyroclast.api.job import JOBS
from tests.cli.invoke import invoke
from tests.e2e.harness.builders import job, task


def test_a_snapshot_carries_an_array_on_from_where_it_is(cluster, tmp_path):
    cluster.add_node()
    cluster.create(job("a", task(cpu=1), annotations={arrays.ARRAY: "0-3%1"}))
    cluster.finish("a-0-main-0")
    cluster.eventually(lambda: str(arrays.progress(cluster.get(JOBS, "a"))), "1/4 done, 1 running")
    file = tmp_path / "snapshot.json"
    invoke("pyroclast", "snapshot", file, "--kubeconfig", cluster.sandbox.kubeconfig)
    done = invoke("pyroclast", "simulate", file, "--run-time", "1h", "--json", "-")
    (setup,) = json.loads(done.out)["setups"]
    assert [work["name"] for work in setup["jobs"]] == ["a-1", "a-2", "a-3"]
    assert len({work["finished"] for work in setup["jobs"]}) == 3
