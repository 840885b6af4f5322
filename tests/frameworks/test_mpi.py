"""Open MPI starts its ranks through the ssh plugin's keys, on the mpi plugin's hosts."""

from tests.frameworks.runner import container, example

WORKERS = ["mpi-hosts-worker-0", "mpi-hosts-worker-1"]
ALL_REDUCE = """
from mpi4py import MPI
world = MPI.COMM_WORLD
hosts, total = world.gather(MPI.Get_processor_name()), world.allreduce(world.rank + 1)
if world.rank == 0: print(*hosts, total)
"""


def rewrite(job, task, old, new):
    command = container(job, task)["command"]
    assert old in command[-1]
    command[-1] = command[-1].replace(old, new)


def test_the_example_runs_a_process_on_each_worker(runner):
    (said,) = runner.run("mpi", example("mpi"), "master-0")

    assert sorted(line for line in said if line in WORKERS) == WORKERS


def test_ranks_started_over_another_ssh_port_reduce_together(runner):
    job = example("mpi")
    job["spec"]["plugins"] = {"mpi": ["--port=2222"], "ssh": ["--ssh-port=2222"]}
    rewrite(job, "worker", "sshd -De", "sshd -De -p 2222")
    rewrite(job, "master", " hostname", f" python3 -c '{ALL_REDUCE}'")

    (said,) = runner.run("mpi", job, "master-0")

    assert " ".join([*WORKERS, "3"]) in said
