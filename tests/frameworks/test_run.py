"""Each framework's usual command under `pyroclast run`, and the page that introduces it."""

import os
import shlex
import subprocess
import sys

import pytest

from pyroclast.api.core import NODES
from pyroclast.api.job import JOBS
from tests.e2e.harness.researcher import ROOT, Researcher, blocks, steps
from tests.frameworks.images import RECIPES

_PATIENCE = 600
SMALL = ("--cpu", "600m", "--memory", "3G")
ALL_REDUCE = (ROOT / "examples/all_reduce.py").read_text()
MPI = """
import os, sys
from mpi4py import MPI
world = MPI.COMM_WORLD
said = world.gather(f"{MPI.Get_processor_name()}={os.environ['WORD']}")
if world.rank == 0: print(*said)
sys.exit(int(sys.argv[1]))
"""
RAY = """
import socket, sys, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On
ray.init()
name = ray.remote(num_cpus=0)(lambda: socket.gethostname())
calls = [name.options(scheduling_strategy=On(n["NodeID"], False)).remote() for n in ray.nodes()]
print(*sorted(ray.get(calls)), sys.argv[2])
sys.exit(int(sys.argv[1]))
"""
TENSORFLOW = """
import tensorflow as tf
strategy = tf.distribute.MultiWorkerMirroredStrategy()
mine = strategy.run(lambda: tf.constant(10.0 ** strategy.cluster_resolver.task_id))
print("sum:", strategy.reduce("SUM", mine, axis=None).numpy())
"""


@pytest.fixture(scope="module")
def user(runner, tmp_path_factory):
    made = Researcher(runner.cluster.sandbox, "default", tmp_path_factory.mktemp("user"))
    yield made
    made.close()


@pytest.fixture(autouse=True)
def no_jobs_left(runner):
    yield
    runner.cluster.kubectl("delete", "vcjob", "--all", "--cascade=foreground", "--timeout=3m")


def on_two_nodes(runner, user, framework, *arguments, image=None):
    """The exit code, the lines of output, standard error, and the Job's last phase."""
    runner.load(image or framework)
    flags = ("--image", RECIPES[image or framework].tag, *SMALL, "--framework", framework)
    started = user.start("run", "--name", "two", "--nodes", 2, *flags, *arguments)
    code = started.wait(_PATIENCE)
    phase = runner.cluster.client.get(JOBS, "default", "two").phase
    return code, started.out.decode().splitlines(), started.err.decode(), phase


def test_plain_python_joins_a_pytorch_group(runner, user):
    code, lines, _, phase = on_two_nodes(runner, user, "pytorch", "python", "-c", ALL_REDUCE)

    assert (code, phase) == (0, "Completed")
    assert "[two-master-0] rank 0 of 2: the ranks add up to 1" in lines
    assert "[two-worker-0] rank 1 of 2: the ranks add up to 1" in lines


def test_tensorflow_workers_reduce_together(runner, user):
    code, lines, said, phase = on_two_nodes(runner, user, "tensorflow", "python", "-c", TENSORFLOW)

    assert (code, phase) == (0, "Completed"), (lines, said)
    assert {"[two-worker-0] sum: 11.0", "[two-worker-1] sum: 11.0"} <= set(lines)


@pytest.mark.parametrize(("exits", "ends"), [(0, "Completed"), (5, "Terminated")])
def test_mpirun_needs_no_flags_and_its_ranks_have_the_variables(runner, user, exits, ends):
    command = ("mpirun", "python3", "-c", MPI, exits)

    code, lines, _, phase = on_two_nodes(runner, user, "mpi", "--env", "WORD=it's $(so)", *command)

    assert (code, phase) == (exits, ends)
    assert "two-worker-0=it's $(so) two-worker-1=it's $(so)" in lines


def test_an_image_without_sshd_fails_an_mpi_job_and_says_so(runner, user):
    code, _, said, _ = on_two_nodes(runner, user, "mpi", "mpirun", "true", image="pytorch")

    assert (code, "needs an image with sshd" in said) == (127, True)


@pytest.mark.parametrize(("exits", "ends"), [(0, "Completed"), (5, "Terminated")])
def test_a_ray_driver_finds_every_node(runner, user, exits, ends):
    code, lines, _, phase = on_two_nodes(runner, user, "ray", "python", "-c", RAY, exits, "$a 'b'")

    assert (code, phase) == (exits, ends)
    assert "two-head-0 two-worker-0 $a 'b'" in lines


def test_the_page_works_from_start_to_end(runner, user):
    """The node offers GPUs that it does not have, and the pods ask for little enough to fit."""
    cluster = runner.cluster
    runner.load("pytorch")
    (node,) = cluster.client.list(NODES)
    gpus = {"nvidia.com/gpu": "2"}
    offered = {"status": {"capacity": gpus, "allocatable": gpus}}
    cluster.client.patch(NODES, node, offered, sub="status")
    for command, shown in steps():
        program, verb, *arguments = shlex.split(command)
        if program == "kubectl":
            cluster.kubectl(verb, *(a.replace("examples/", f"{ROOT}/examples/") for a in arguments))
            continue
        small = SMALL if verb == "run" else ()
        started = user.start(verb, *small, *arguments, terminal="-it" in arguments)
        if "-it" in arguments:
            started.expect("# ")
            started.type("exit\r")
        assert started.wait(_PATIENCE) == 0, started
        assert set(shown) <= set(started.out.decode().splitlines()), started

    script = blocks("python")[0].replace("gpus=1", "gpus=1, cpu=0.6, memory='3G'")
    env = os.environ | {"KUBECONFIG": str(user.kubeconfig)}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, cwd=ROOT) == b"42\n\n"
