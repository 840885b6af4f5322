"""Installing, upgrading and uninstalling, with Helm and with the commands of docs/install.md."""

import os
import re
import subprocess

import pytest

from certs import secret
from manifests import CHART, FOLDER
from pyroclast.api.core import NAMESPACES
from pyroclast.api.job import JOBS
from sandbox import launch
from tests.e2e.harness.builders import job
from tests.e2e.harness.waiting import eventually
from tests.manifests.tools import run

KINDS = (
    "deployments,cronjobs.batch,services,serviceaccounts,clusterroles,clusterrolebindings,"
    "validatingadmissionpolicies,validatingadmissionpolicybindings"
)
OURS = "app.kubernetes.io/part-of=pyroclast"


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    with launch.exit_on_termination():
        sandbox = launch.up(tmp_path_factory.mktemp("bare"), launch.Options(nodes=0, bare=True))
        try:
            yield sandbox
        finally:
            sandbox.down()


def kubectl(sandbox, *arguments):
    done = sandbox.kubectl(*map(str, arguments))
    assert done.returncode == 0, done.stderr
    return done.stdout


def webhooks(sandbox):
    return [each for kind in secret.WEBHOOK_KINDS for each in sandbox.client.list(kind)]


def store_job(sandbox, namespace, name, finalizers=()):
    """In the installation's namespace, which the absent webhook does not cover."""
    body = job(name)
    body["metadata"] |= {"namespace": namespace, "finalizers": finalizers}
    eventually(lambda: kubectl(sandbox, "get", "vcjob") is not None)
    return sandbox.client.create(JOBS, body)


def documented(sandbox, heading):
    """Run the first block of commands under a heading of the manual."""
    manual = (FOLDER.parent / "docs" / "install.md").read_text()
    script = re.search(rf"# {heading}\n.*?```sh\n(.*?)```", manual, re.DOTALL)[1]
    env = os.environ | {
        "KUBECONFIG": str(sandbox.kubeconfig),
        "KUBECACHEDIR": str(sandbox.state / "kubectl"),
        "PATH": f"{sandbox.bin}:{os.environ['PATH']}",
    }
    subprocess.run(["sh", "-ec", script], cwd=FOLDER.parent, env=env, check=True)


def test_i3_helm_resyncs_without_drift_and_its_uninstall_leaves_only_the_crds(bare):
    def helm(*arguments):
        return run("helm", *arguments, "-n", "batch", "--kubeconfig", bare.kubeconfig)

    def generations():
        deployments = kubectl(
            bare,
            "get",
            "deployments,jobs.batch",
            "-n",
            "batch",
            "-o",
            "jsonpath={.items[*].metadata['uid','generation']}",
        )
        return deployments, [each.metadata.resource_version for each in webhooks(bare)]

    helm("install", "volcano", CHART, "--create-namespace", "--set=custom.metrics_enable=true")
    secret.ensure(bare.client, "batch")
    kept = store_job(bare, "batch", "kept")
    before = generations()

    helm("upgrade", "volcano", CHART, "--set=custom.metrics_enable=true")
    assert generations() == before
    helm("upgrade", "volcano", CHART, "--set=basic.image_tag_version=next")
    assert (
        kubectl(bare, "get", "jobs.batch", "-n", "batch", "-o", "jsonpath={..image}")
        == "pyroclast:next"
    )

    helm("uninstall", "volcano")
    assert webhooks(bare) == []
    assert kubectl(bare, "get", KINDS, "-A", "-l", OURS, "-o", "name") == ""
    assert bare.client.get(JOBS, "batch", "kept").metadata.uid == kept.metadata.uid


def test_i3_the_manuals_uninstall_leaves_no_webhook_and_jobs_that_can_be_deleted(bare):
    kubectl(bare, "apply", "-k", FOLDER)
    kubectl(bare, "apply", "-f", FOLDER / "policies.yaml")
    finalizers = ["example.com/own", "pyroclast.io/flow-outcome"]
    store_job(bare, "volcano-system", "held", finalizers)
    assert webhooks(bare)

    documented(bare, "Uninstall")
    documented(bare, "Release the Jobs of flows")

    assert webhooks(bare) == []
    assert kubectl(bare, "get", KINDS, "-A", "-l", OURS, "-o", "name") == ""
    assert not bare.client.get(NAMESPACES, "", "volcano-system").metadata.deletion_timestamp
    left = kubectl(
        bare, "get", "vcjob/held", "-n", "volcano-system", "-o", "jsonpath={..finalizers}"
    )
    assert left == '["example.com/own"]'
