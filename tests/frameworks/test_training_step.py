"""In each of these examples two workers pull one weight towards 1 and 2.

A worker ends with 1.5 only if it got the other's gradient.
"""

import pytest

from tests.frameworks.runner import container, example

WORKERS = {
    "tensorflow": ("worker-0", "worker-1"),
    "paddlepaddle": ("trainer-0", "trainer-1"),
    "mxnet": ("worker-0", "worker-1"),
    "mindspore": ("node-0", "node-1"),
}
MPICH = {"HYDRA_IFACE": "eth0", "UCX_TLS": "tcp,self", "FI_PROVIDER": "tcp"}
"""Horovod's own image has Open MPI, and the stand-in MPICH. That would dial the launcher by a name
which only its own pod resolves, and may try to share memory between pods."""


@pytest.mark.parametrize("framework", WORKERS)
def test_both_workers_end_with_the_mean(runner, framework):
    first, second = runner.run(framework, example(framework), *WORKERS[framework])

    assert "weight: 1.5" in first
    assert "weight: 1.5" in second


def test_horovod_reports_the_mean_from_both_workers(runner):
    job = example("horovod")
    container(job, "launcher")["env"] = [{"name": k, "value": v} for k, v in MPICH.items()]

    (said,) = runner.run("horovod", job, "launcher-0")

    for rank in range(2):
        assert f"rank {rank} weight: 1.5" in "\n".join(said)
