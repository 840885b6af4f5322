"""What the test of each tool does and checks."""

import os
import subprocess
import sys
from pathlib import Path

from pyroclast.api.job import JOBS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.quantity import parse_quantity
from pyroclast.api.queue import QUEUES
from pyroclast.api.waits import Cause

QUEUE = "tools"


def environment(cluster, home):
    """A user's, with the sandbox's kubeconfig, and with `home/bin` and vcctl on the path."""
    folders = [home / "bin", Path(sys.executable).parent, os.environ["PATH"]]
    return os.environ | {
        "HOME": str(home),
        "KUBECONFIG": str(cluster.sandbox.kubeconfig),
        "PATH": os.pathsep.join(map(str, folders)),
    }


def run(cluster, home, *command):
    """The output of a command, which must succeed."""
    env = environment(cluster, home)
    done = subprocess.run(command, env=env, cwd=home, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def await_waiting_whole(cluster, name):
    """Until the Job says that the nodes are too small. None of its pods may have one."""
    cluster.eventually(lambda: cluster.get(JOBS, name).status.state.reason, Cause.NEVER_FITS)
    assert [pod for pod in cluster.pods(name) if pod.spec.node_name] == []
    assert Cause.NEVER_FITS in cluster.pyroclast("why", "-n", cluster.namespace, name).stdout


def await_allocated(cluster, cpu):
    cluster.eventually(
        lambda: parse_quantity(cluster.get(QUEUES, QUEUE).status.allocated.get("cpu", 0)),
        parse_quantity(cpu),
    )


def await_quota_freed(cluster):
    await_allocated(cluster, 0)
    cluster.eventually(lambda: cluster.list(POD_GROUPS), [])
    cluster.eventually(lambda: {"Pending", "Running"} & set(cluster.phases().values()), set())


def finish_all(cluster, name, exit_code=0):
    for pod in cluster.pods(name):
        cluster.finish(pod, exit_code)
