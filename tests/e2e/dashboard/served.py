"""A real `pyroclast dashboard`, and the accounts with which tests sign in to it."""

import contextlib
import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import urllib3
import yaml

from manifests import FOLDER
from sandbox.install import SERVICE_ACCOUNTS
from tests.e2e.harness.accounts import token_of
from tests.e2e.harness.waiting import eventually

MANIFEST = list(yaml.safe_load_all((FOLDER / "dashboard.yaml").read_text()))
ADMINISTRATOR = "dashboard-administrator"


@dataclass
class Served:
    link: str
    """As it was printed."""
    log: Path
    pid: int

    @property
    def url(self):
        return self.link.partition("#")[0]

    @property
    def secret(self):
        return self.link.partition("token=")[2]

    def link_to(self, view):
        return f"{self.url}#/{view}{'&' if '?' in view else '?'}token={self.secret}"

    def request(self, path, body=None, *, token=None, headers=None):
        sent = {"Authorization": f"Token {self.secret}"} if self.secret else {}
        sent |= (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        method = "GET" if body is None else "POST"
        return urllib3.request(method, self.url + path, json=body, headers=sent, timeout=60)

    def read(self, path, token=None):
        response = self.request(f"api/{path}", token=token)
        assert response.status == 200, response.data
        return response.json()


@contextlib.contextmanager
def serve(folder, kubeconfig, *flags):
    log = folder / "dashboard.log"
    command = [sys.executable, "-m", "cli", "dashboard", "--port=0", f"--kubeconfig={kubeconfig}"]
    with log.open("w") as output:
        process = subprocess.Popen([*command, *flags], stdout=output, stderr=output)
    try:
        found = eventually(lambda: re.search(r"http\S+ ", log.read_text()), context=log.read_text)
        yield Served(found[0].strip(), log, process.pid)
    finally:
        process.terminate()
        process.wait(60)
    assert "traceback" not in log.read_text().lower(), log.read_text()


def kubeconfig_with(token, sandbox, folder):
    config = yaml.safe_load(sandbox.kubeconfig.read_text())
    for each in config["users"]:
        each["user"] = {"token": token}
    path = folder / "kubeconfig"
    path.write_text(json.dumps(config))
    return path


def member(cluster, role, namespace=None):
    """The token of an account with a ClusterRole in one namespace, by default the test's."""
    namespace = namespace or cluster.namespace
    account = f"{namespace}:{role}"
    cluster.create({"metadata": {"namespace": namespace, "name": role}}, SERVICE_ACCOUNTS)
    binding = ("create", "rolebinding", role, f"--clusterrole={role}", "-n", namespace)
    cluster.kubectl(*binding, f"--serviceaccount={account}")
    await_right(cluster.sandbox, account, "-n", namespace)
    return token_of(cluster.sandbox, namespace, role)


def administrator(sandbox):
    """A token with every right. A client certificate would not get through a proxy."""
    account = f"default:{ADMINISTRATOR}"
    sandbox.kubectl("-n", "default", "create", "serviceaccount", ADMINISTRATOR)
    binding = ("create", "clusterrolebinding", ADMINISTRATOR, "--clusterrole=cluster-admin")
    sandbox.kubectl(*binding, f"--serviceaccount={account}")
    await_right(sandbox, account, "-A")
    return token_of(sandbox, "default", ADMINISTRATOR)


def await_right(sandbox, account, *scope):
    """A new binding takes a moment, and the dashboard would remember a refusal."""
    question = ("auth", "can-i", "list", "jobs.batch.volcano.sh", *scope)
    who = f"--as=system:serviceaccount:{account}"
    eventually(lambda: sandbox.kubectl(*question, who).returncode, 0)
