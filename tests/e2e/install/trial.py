"""`manifests/trial.yaml` in a sandbox, with a local process in place of its pod."""

import contextlib
import sys

from manifests import FOLDER
from manifests.source.trial import NAME, POOL, SCHEDULER_NAME
from sandbox import control_plane, install
from sandbox.process import Process
from tests.e2e.harness.accounts import token_of
from tests.e2e.harness.builders import job, task

FILE = FOLDER / "trial.yaml"
ON_POOL = {"tolerations": [{"key": POOL, "operator": "Exists"}]}
IMPATIENT = """
configurations:
  - {name: allocate, arguments: {slowAcknowledgement: 3s, lostAcknowledgement: 6s}}
"""


def trial_job(name, replicas=1, queue=NAME, **options):
    pods = task("main", replicas, **ON_POOL, **options)
    return job(name, pods, queue=queue, schedulerName=SCHEDULER_NAME)


@contextlib.contextmanager
def scheduler(sandbox, more_configuration=""):
    """Once the file is applied: run its Deployment's command under its ServiceAccount."""
    *_, settings, deployment = install.installed_objects(FILE)
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    kubeconfig, configuration = sandbox.state / "trial.kubeconfig", sandbox.state / "trial.conf"
    token = token_of(sandbox, NAME, NAME)
    control_plane.write_kubeconfig(sandbox, kubeconfig, token)
    configuration.write_text("".join(settings["data"].values()) + more_configuration)
    local = ["--healthz-address=", "--listen-address=", f"--scheduler-conf={configuration}"]
    process = Process("trial", sandbox.state, sandbox.logs)
    command = [sys.executable, "-P", "-m", "cli", *container["args"], *local]
    process.define([*command, f"--kubeconfig={kubeconfig}"])
    process.start()
    try:
        yield process
    finally:
        process.stop()
    log = process.log.read_text()
    assert "traceback" not in log.lower(), log
    assert "is forbidden" not in log, log
