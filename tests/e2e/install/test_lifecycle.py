"""Installing, upgrading and uninstalling, with Helm and with the commands of the manual."""

import json
from base64 import b64decode

import pytest

from certs import secret
from manifests import CHART, FOLDER
from pyroclast.api.core import CONFIG_MAPS, NAMESPACES
from pyroclast.api.job import JOBS
from sandbox import launch
from tests.e2e.harness import versions
from tests.e2e.harness.builders import job
from tests.e2e.harness.waiting import eventually
from tests.e2e.install.manual import documented
from tests.manifests.tools import run
from tests.preflight import volcano

KINDS = "deployments,cronjobs.batch,services,serviceaccounts,clusterroles,clusterrolebindings"
POLICY_KINDS = "validatingadmissionpolicies,validatingadmissionpolicybindings"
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


def helm_in(sandbox, namespace):
    return lambda *words: run("helm", *words, "-n", namespace, "--kubeconfig", sandbox.kubeconfig)


def left_of_ours(sandbox, *more):
    policies = [POLICY_KINDS] if versions.has(sandbox, "ValidatingAdmissionPolicy") else []
    kinds = ",".join([KINDS, *policies, *more])
    return kubectl(sandbox, "get", kinds, "-A", "-l", OURS, "-o", "name")


def webhooks(sandbox):
    return [each for kind in secret.WEBHOOK_KINDS for each in sandbox.client.list(kind)]


def store_job(sandbox, namespace, name, finalizers=()):
    """In the installation's namespace, which the absent webhook does not cover."""
    body = job(name)
    body["metadata"] |= {"namespace": namespace, "finalizers": finalizers}
    eventually(lambda: kubectl(sandbox, "get", "vcjob") is not None)
    return sandbox.client.create(JOBS, body)


def test_helm_takes_over_volcanos_release_only_in_the_way_that_loses_nothing(bare, tmp_path):
    """First, as it needs a cluster with no CRDs. It leaves none."""
    helm = helm_in(bare, "volcano-system")

    def stored():
        kinds = ("get", "crd,configmaps,vcjob", "-n", "volcano-system")
        return set(kubectl(bare, *kinds, "-o", "jsonpath={.items[*].metadata.uid}").split())

    (tmp_path / "manifests").symlink_to(FOLDER)
    helm("install", "volcano", volcano.chart(tmp_path / "theirs"), "--create-namespace")
    store_job(bare, "volcano-system", "kept")
    before = stored()

    with pytest.raises(AssertionError, match="The release volcano is Volcano's"):
        helm("upgrade", "volcano", CHART)
    documented(bare, "From Helm to Helm", "migration.md", tmp_path, tools=["helm"])
    helm("upgrade", "volcano", CHART, "--reuse-values")

    assert before < stored()
    images = kubectl(bare, "get", "deploy", "-n", "volcano-system", "-o", "jsonpath={..image}")
    assert [each.partition(":")[0] for each in images.split()] == ["registry.example/pyroclast"] * 3
    settings = bare.client.get(CONFIG_MAPS, "volcano-system", "volcano-scheduler-configmap")
    assert settings.data == {"volcano-scheduler.conf": volcano.CONFIGURATION}
    helm("uninstall", "volcano")
    kubectl(bare, "delete", "crd", "--all")


def test_i3_helm_resyncs_without_drift_and_its_uninstall_leaves_only_the_crds(bare):
    helm = helm_in(bare, "batch")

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
    assert left_of_ours(bare) == ""
    assert bare.client.get(JOBS, "batch", "kept").metadata.uid == kept.metadata.uid


def test_i3_the_manuals_uninstall_leaves_no_webhook_and_jobs_that_can_be_deleted(bare):
    versions.require(bare, "ValidatingAdmissionPolicy")
    kubectl(bare, "apply", "-k", FOLDER)
    kubectl(bare, "apply", "-f", FOLDER / "policies.yaml")
    finalizers = ["example.com/own", "pyroclast.io/flow-outcome"]
    store_job(bare, "volcano-system", "held", finalizers)
    assert webhooks(bare)

    documented(bare, "Uninstall")
    documented(bare, "Release the Jobs of flows")

    assert webhooks(bare) == []
    assert left_of_ours(bare) == ""
    assert not bare.client.get(NAMESPACES, "", "volcano-system").metadata.deletion_timestamp
    left = kubectl(
        bare, "get", "vcjob/held", "-n", "volcano-system", "-o", "jsonpath={..finalizers}"
    )
    assert left == '["example.com/own"]'


def test_the_manual_takes_over_from_volcano_and_leaves_room_for_its_return(bare, tmp_path):
    """Made with `create`, as by Helm, so that `apply` removes nothing that it finds."""
    (tmp_path / "manifests").symlink_to(FOLDER)
    bare.kubectl("create", "namespace", "volcano-system")
    theirs = [
        *volcano.deployments(),
        volcano.init_job(),
        volcano.scheduler_config_map("actions: allocate"),
        volcano.webhook("hypernodes", "validate", name="validatehypernodes.volcano.sh"),
        volcano.webhook("jobflows", "validate", name="validatejob.volcano.sh"),
        volcano.webhook("podgroups", "mutate"),
    ]
    made = bare.kubectl("create", "-f", "-", stdin="\n".join(map(json.dumps, theirs)))
    assert made.returncode == 0, made.stderr

    def configuration():
        return bare.client.get(CONFIG_MAPS, "volcano-system", "volcano-scheduler-configmap").data

    documented(bare, "Take over", "migration.md", tmp_path)
    renewed = secret.ensure(bare.client, force=True).bundle

    images = kubectl(
        bare, "get", "deploy,jobs.batch", "-n", "volcano-system", "-o", "jsonpath={..image}"
    )
    assert [each.partition(":")[0] for each in images.split()] == ["pyroclast"] * 4
    assert configuration() == {"volcano-scheduler.conf": "actions: allocate"}
    for each in webhooks(bare):
        assert [b64decode(hook.client_config.ca_bundle) for hook in each.webhooks] == [renewed.ca]

    documented(bare, "Switch back", "migration.md", tmp_path)

    assert [each.key for each in webhooks(bare)] == ["volcano-admission-service-podgroups-mutate"]
    assert left_of_ours(bare, "jobs.batch") == ""
    assert configuration() == {"volcano-scheduler.conf": "actions: allocate"}
    assert kubectl(bare, "get", "crd", "jobs.batch.volcano.sh")
