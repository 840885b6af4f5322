"""Watching the webhook's certificate change, while Jobs are being submitted."""

import contextlib
import itertools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from certs import secret
from pyroclast.api.core import SECRETS
from pyroclast.api.job import JOBS
from pyroclast.api.names import SYSTEM_NAMESPACE
from sandbox.real import node
from tests.e2e.harness.builders import job, task

WEBHOOK = ("pods", "-l", "app=volcano-admission")
_FETCH = "import ssl, sys\nfor a in sys.argv[1:]: print(ssl.get_server_certificate((a, 8443)))"


def stored(installed):
    return installed.client.get(SECRETS, SYSTEM_NAMESPACE, secret.SECRET)


def replicas_serving(installed, certificate):
    addresses = installed.system("get", *WEBHOOK, "-o", "jsonpath={.items[*].status.podIP}").split()
    command = node.in_network(installed.sandbox, [sys.executable, "-c", _FETCH, *addresses])
    return subprocess.run(command, capture_output=True).stdout.count(certificate)


@contextlib.contextmanager
def submitting(installed, at_least):
    """Submit Jobs that can never start, throughout the block. One refusal fails it."""
    done = threading.Event()

    def submit():
        for number in itertools.count():
            if done.wait(0.3) and number >= at_least:
                return
            body = job(f"during-{number}", task(cpu=1000))
            body["metadata"]["namespace"] = "default"
            installed.client.delete(JOBS, installed.client.create(JOBS, body))

    with ThreadPoolExecutor() as pool:
        submitter = pool.submit(submit)
        try:
            yield
        finally:
            done.set()
        submitter.result()
