"""A bare sandbox, driven by its commands, and the installer applied to it as a user would."""

import json
import os
import signal
from base64 import b64decode

import pytest

from certs import secret
from manifests import BASE_FILE, INSTALL_FILE
from pyroclast.api.core import NODES, SECRETS
from pyroclast.api.names import SYSTEM_NAMESPACE
from pyroclast.api.pod import PODS
from sandbox import control_plane
from sandbox.folder import Sandbox
from tests.cli.invoke import invoke
from tests.e2e.harness.accounts import token_of
from tests.e2e.harness.waiting import eventually

APPLY = ("apply", "-f", str(BASE_FILE), "-f", str(INSTALL_FILE))


def pyroclast(*arguments):
    done = invoke("pyroclast", *map(str, arguments))
    assert done.code == 0, done.err


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("bare") / "a folder")
    pyroclast("sandbox", "up", "--dir", sandbox.folder, "--bare", "--nodes", 2)
    try:
        assert sandbox.kubectl("get", "crds", "-o", "name").stdout == ""
        assert sandbox.running() == ["etcd", "apiserver", "controller-manager", "nodes"]
        yield sandbox
    finally:
        pyroclast("sandbox", "down", "--dir", sandbox.folder)
    assert sandbox.running() == []
    assert not sandbox.supervisor.running


@pytest.fixture(scope="module")
def first_apply(bare):
    return bare.kubectl(*APPLY)


def trusted(sandbox):
    configurations = (each for kind in secret.WEBHOOK_KINDS for each in sandbox.client.list(kind))
    hooks = (hook for each in configurations for hook in each.webhooks)
    (bundle,) = {b64decode(hook.client_config.ca_bundle) for hook in hooks}
    return bundle


def test_one_apply_makes_every_pod_without_a_pod_security_warning(bare, first_apply):
    def apps():
        pods = bare.client.list(PODS, SYSTEM_NAMESPACE)
        return sorted(pod.metadata.labels["app"] for pod in pods)

    assert (first_apply.returncode, first_apply.stderr) == (0, "")
    expected = ["admission", "admission-init", "controller", "scheduler"]
    eventually(apps, [f"volcano-{name}" for name in expected])


def test_admission_init_makes_the_certificate_once_and_no_apply_undoes_it(bare, first_apply):
    token = token_of(bare, SYSTEM_NAMESPACE, "volcano-admission-init")
    kubeconfig = bare.folder / "init.kubeconfig"
    control_plane.write_kubeconfig(bare, kubeconfig, token)

    def ensure(*flags):
        pyroclast("certs", "ensure", "--kubeconfig", kubeconfig, *flags)
        return bare.client.get(SECRETS, SYSTEM_NAMESPACE, secret.SECRET)

    pyroclast("admission-init", "--once", "--kubeconfig", kubeconfig)
    made = bare.client.get(SECRETS, SYSTEM_NAMESPACE, secret.SECRET)
    again = bare.kubectl(*APPLY).stdout.splitlines()

    assert {line.split()[-1] for line in again} == {"unchanged"}, again
    first_ca = trusted(bare)
    assert first_ca == b64decode(made.data["ca.crt"])
    assert ensure() == made

    renewed = ensure("--renew")
    assert renewed.data["tls.crt"] != made.data["tls.crt"]
    assert first_ca in trusted(bare) == b64decode(renewed.data["ca.crt"])


def test_a_second_up_is_refused_and_a_restart_keeps_the_data(bare):
    assert "already up" in invoke("pyroclast", "sandbox", "up", "--dir", str(bare.folder)).err
    before = bare.process("apiserver").record.pid

    pyroclast("sandbox", "restart", "apiserver", "--dir", bare.folder)

    assert bare.process("apiserver").record.pid != before
    assert [node.key for node in bare.client.list(NODES)] == ["node-0", "node-1"]


def test_a_process_that_exits_is_restarted_and_that_is_told(bare):
    def crash():
        os.kill(bare.process("nodes").record.pid, signal.SIGKILL)

    crash()
    eventually(lambda: bare.restarts()["nodes"], 1)
    bare.await_ready("nodes")
    assert "restarts: 1" in invoke("pyroclast", "sandbox", "status", "--dir", bare.folder).out

    bare.supervisor.stop()  # so that the exit is surely still news to the command
    crash()
    eventually(lambda: bare.process("nodes").died)
    done = invoke("pyroclast", "sandbox", "restart", "controller-manager", "--dir", bare.folder)
    bare.supervise()
    assert "nodes exited meanwhile, and was restarted" in done.err
    assert bare.process("nodes").running


def test_credentials_and_etcd_are_private(bare):
    assert [each.stat().st_mode & 0o077 for each in (bare.kubeconfig, bare.state)] == [0, 0]


def test_a_watch_without_a_version_works_on_a_quiet_kind(bare):
    assert bare.kubectl("create", "configmap", "newer-than-any-role").returncode == 0
    watch = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-public/roles?watch&timeoutSeconds=1"

    first = bare.kubectl("get", "--raw", watch).stdout.splitlines()[0]

    assert json.loads(first)["type"] == "ADDED"
