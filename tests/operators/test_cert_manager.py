"""The chart with `certManager.enabled`, and cert-manager from its own chart, all as real pods."""

import json
import shutil
from base64 import b64decode

import pytest

from certs import secret
from manifests import CHART
from pyroclast.api.core import SECRETS
from pyroclast.api.job import JOBS
from pyroclast.api.names import SYSTEM_NAMESPACE
from sandbox import launch
from sandbox.real import images, node
from tests.e2e.harness.builders import job, task
from tests.manifests.tools import pod_of, rendered, run
from tests.node import image
from tests.node.certificates import replicas_serving, stored, submitting
from tests.node.steps import real_node
from tests.operators.peers import named

PROGRAMS = {
    "cert-manager": "cert-manager-controller",
    "cert-manager-cainjector": "cert-manager-cainjector",
    "cert-manager-webhook": "cert-manager-webhook",
}
"""By Deployment."""
USER = {"securityContext": {"runAsUser": 65532}}
THEIR_VALUES = {
    "fullnameOverride": "cert-manager",
    "crds": {"enabled": True},
    "startupapicheck": {"enabled": False},
    "cainjector": USER,
    "webhook": USER,
    **USER,
}
REPLICAS = 2
SERVER, AUTHORITY = "volcano-admission", "volcano-admission-ca"


def helm(installed, *words, stdin=""):
    return run("helm", *words, "--kubeconfig", installed.sandbox.kubeconfig, stdin=stdin)


def install_cert_manager(installed, programs, chart, folder):
    objects = rendered(chart=chart, **THEIR_VALUES)
    for deployment, program in PROGRAMS.items():
        tag = pod_of(objects[f"Deployment/{deployment}"])["containers"][0]["image"]
        (root := folder / program).mkdir()
        shutil.copy(programs / program, root)
        images.write_archive(folder / "image.tar", tag, root, entrypoint=[f"/{program}"])
        node.load(installed.sandbox, folder / "image.tar")
    place = ("--namespace=cert-manager", "--create-namespace")
    values = json.dumps(THEIR_VALUES)
    helm(installed, "install", "cert-manager", chart, *place, "--values=-", stdin=values)
    issuer = {"apiVersion": "cert-manager.io/v1", "kind": "Issuer", "metadata": {"name": "probe"}}
    probe = json.dumps(issuer | {"spec": {"selfSigned": {}}})
    installed.eventually(
        lambda: installed.kubectl("create", "--dry-run=server", "-f-", stdin=probe)
    )


def apply_chart(installed, *, cert_manager):
    values = f"certManager.enabled={str(cert_manager).lower()},custom.admission_replicas={REPLICAS}"
    place = (f"--namespace={SYSTEM_NAMESPACE}", "--create-namespace")
    helm(installed, "upgrade", "--install", "volcano", CHART, *place, f"--set={values}")
    installed.await_rollout()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    programs = named("PYROCLAST_CERT_MANAGER", f"a folder with {', '.join(PROGRAMS.values())}")
    chart = named("PYROCLAST_CERT_MANAGER_CHART", "cert-manager's deploy/charts/cert-manager")
    built = image.build(tmp_path_factory.mktemp("image"))
    options = launch.Options(nodes=0, bare=True, real_node=True)
    with real_node(tmp_path_factory.mktemp("node"), options) as installation:
        install_cert_manager(installation, programs, chart, tmp_path_factory.mktemp("theirs"))
        node.load(installation.sandbox, built)
        apply_chart(installation, cert_manager=True)
        yield installation


def part(installed, key):
    return b64decode(stored(installed).data[key])


def trusted(installed):
    """Each different `caBundle` among Pyroclast's webhooks."""
    return {
        b64decode(hook.client_config.ca_bundle)
        for kind in secret.WEBHOOK_KINDS
        for each in installed.client.list(kind)
        if each.key.startswith(secret.SERVICE)
        for hook in each.webhooks
    }


def await_in_use(installed):
    """cert-manager adds a new CA to those that are trusted already."""
    ca = part(installed, "ca.crt")
    installed.eventually(lambda: all(ca in bundle for bundle in trusted(installed)))
    installed.eventually(lambda: replicas_serving(installed, part(installed, "tls.crt")), REPLICAS)


def renew(installed, name):
    """Ask for a new certificate as `cmctl renew` does, and wait until it is stored."""
    revision = installed.status("certificate", name).get("revision", 0)
    condition = {"type": "Issuing", "status": "True", "reason": "ManuallyTriggered"}
    patch = json.dumps([{"op": "add", "path": "/status/conditions/-", "value": condition}])
    installed.system(
        "patch", "certificate", name, "--subresource=status", "--type=json", "-p", patch
    )
    installed.eventually(
        lambda: installed.status("certificate", name).get("revision"), revision + 1
    )


def admitted(installed):
    body = job("reviewed", task())
    body["metadata"]["namespace"] = "default"
    return installed.client.create(JOBS, body, dryRun="All").spec.min_available == 1


def test_the_certificate_is_issued_and_injected_and_jobs_are_reviewed(installed):
    await_in_use(installed)
    authority = installed.client.get(SECRETS, SYSTEM_NAMESPACE, AUTHORITY)
    assert trusted(installed) == {b64decode(authority.data["tls.crt"])}
    assert "certificate issued" not in installed.system("logs", "deploy/volcano-admission-init")

    installed.eventually(lambda: admitted(installed))
    faulty = json.dumps(job("faulty", task(), minAvailable=2))
    assert "spec.minAvailable" in installed.sandbox.kubectl("create", "-f-", stdin=faulty).stderr


@pytest.mark.parametrize("renewed", [[SERVER], [AUTHORITY, SERVER]], ids=["server", "authority"])
def test_no_job_is_refused_during_a_renewal_and_an_upgrade(installed, renewed):
    certificate, ca = part(installed, "tls.crt"), part(installed, "ca.crt")

    with submitting(installed, at_least=20):
        for name in renewed:
            renew(installed, name)
        await_in_use(installed)
        apply_chart(installed, cert_manager=True)
        # The API server keeps its connections, and only a new one checks the new certificate.
        installed.system("rollout", "restart", f"deployment/{SERVER}")
        installed.await_rollout()

    assert part(installed, "tls.crt") != certificate
    assert (part(installed, "ca.crt") != ca) == (AUTHORITY in renewed)


def test_an_installation_can_leave_cert_manager_and_return_to_it(installed):
    with submitting(installed, at_least=20):
        apply_chart(installed, cert_manager=False)
        own = secret.ensure(installed.client, force=True).bundle
        await_in_use(installed)

    apply_chart(installed, cert_manager=True)
    installed.system("wait", "--for=condition=Ready", "certificate", "--all")
    renew(installed, SERVER)  # it keeps a valid certificate until that is due
    assert part(installed, "tls.crt") != own.certificate
    await_in_use(installed)
    installed.eventually(lambda: admitted(installed))
