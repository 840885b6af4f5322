"""PyTorch's processes find each other from what the pytorch plugin sets."""

from pyroclast.api.job_plugins import PytorchArguments
from tests.frameworks.runner import example, task


def test_the_example_adds_up_three_ranks(runner):
    said = runner.run("pytorch", example("pytorch"), "master-0", "worker-0", "worker-1")

    for rank, lines in enumerate(said):
        assert f"rank {rank}: the ranks add up to 3" in lines


def test_two_ranks_meet_on_another_port_once_the_worker_has_waited_for_the_master(runner):
    runner.load_busybox(PytorchArguments().wait_master_image)
    job = example("pytorch")
    task(job, "worker")["replicas"] = 1
    job["spec"]["plugins"]["pytorch"] = ["--port=29500", "--wait-master-enabled"]

    master, worker = runner.run("pytorch", job, "master-0", "worker-0")

    assert "rank 0: the ranks add up to 1" in master
    assert "rank 1: the ranks add up to 1" in worker
