"""The certificate is renewed under load, through the real Service and mounted Secret."""

import contextlib
import itertools
import subprocess
import sys
import threading
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from certs import secret
from certs.issue import issue
from pyroclast.api.core import SECRETS
from pyroclast.api.job import JOBS
from pyroclast.api.names import SYSTEM_NAMESPACE
from sandbox.real import node
from tests.e2e.harness.builders import job, task

WEBHOOK = ("pods", "-l", "app=volcano-admission")
INIT, INIT_PODS = "deployment/volcano-admission-init", "app=volcano-admission-init"
_FETCH = "import ssl, sys\nfor a in sys.argv[1:]: print(ssl.get_server_certificate((a, 8443)))"


def stored(installed):
    return installed.client.get(SECRETS, SYSTEM_NAMESPACE, secret.SECRET)


def replicas_serving(installed, certificate):
    addresses = installed.system("get", *WEBHOOK, "-o", "jsonpath={.items[*].status.podIP}").split()
    command = node.in_network(installed.sandbox, [sys.executable, "-c", _FETCH, *addresses])
    return subprocess.run(command, capture_output=True).stdout.count(certificate)


def plant_an_ageing_certificate(installed):
    """One with a day left of a year, trusted as well as the present one."""
    hosts, made = secret.service_hosts(SYSTEM_NAMESPACE), datetime.now(UTC) - timedelta(days=364)
    old, current = issue(hosts, made, timedelta(days=365)), stored(installed)
    ca = old.ca + b64decode(current.data["ca.crt"])
    secret.trust(installed.client, ca)
    data = {"ca.crt": ca, "tls.crt": old.certificate, "tls.key": old.key}
    installed.client.patch(
        SECRETS, current, {"data": {k: b64encode(v).decode() for k, v in data.items()}}
    )
    return old.certificate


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


def test_i1_no_job_is_refused_while_five_replicas_change_certificate_and_one_restarts(installed):
    installed.system("scale", INIT, "--replicas=0")
    installed.eventually(lambda: installed.system("get", "pods", "-l", INIT_PODS), "")
    old = plant_an_ageing_certificate(installed)
    installed.system("scale", "deployment/volcano-admission", "--replicas=5")
    installed.system("rollout", "status", "deployment/volcano-admission", "--timeout=150s")
    installed.eventually(lambda: replicas_serving(installed, old), 5)
    by_age = installed.system(
        "get", *WEBHOOK, "-o", "name", "--sort-by=.metadata.creationTimestamp"
    )

    with submitting(installed, at_least=20):
        installed.system("scale", INIT, "--replicas=1")
        installed.eventually(lambda: b64decode(stored(installed).data["tls.crt"]) != old)
        installed.system("delete", by_age.split()[0])  # the one that the API server is talking to
        new = b64decode(stored(installed).data["tls.crt"])
        installed.eventually(lambda: replicas_serving(installed, new), 5)

    installed.system("scale", "deployment/volcano-admission", "--replicas=1")
    assert "certificate issued" in installed.system("logs", INIT)
