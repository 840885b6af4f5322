"""Installing, upgrading and uninstalling, with Helm and with the commands of the manual."""

import contextlib
import json
from base64 import b64decode

import pytest
import yaml

from certs import secret
from manifests import BASE_FILE, CHART, FOLDER, init
from manifests.source import workloads
from manifests.source.common import DEFAULTS, system_object
from pyroclast.api.core import CONFIG_MAPS, NAMESPACES
from pyroclast.api.job import JOBS
from sandbox import install, launch, ports
from tests.cli.invoke import invoke
from tests.e2e.harness import versions
from tests.e2e.harness.builders import job
from tests.e2e.harness.waiting import eventually
from tests.e2e.install.manual import documented
from tests.manifests.tools import run
from tests.preflight import volcano

KINDS = "deployments,cronjobs.batch,services,serviceaccounts,clusterroles,clusterrolebindings"
POLICY_KINDS = "validatingadmissionpolicies,validatingadmissionpolicybindings"
NEWER_KIND = "customresourcedefinition.apiextensions.k8s.io/newers.shard.volcano.sh"
OURS = "app.kubernetes.io/part-of=pyroclast"


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    with launch.exit_on_termination():
        sandbox = launch.up(tmp_path_factory.mktemp("bare"), launch.Options(nodes=0, bare=True))
        try:
            yield sandbox
        finally:
            sandbox.down()


@pytest.fixture
def checkout(tmp_path):
    """The installer's files, with webhooks that call a local port at which nothing listens."""
    with contextlib.ExitStack() as held:
        objects, port = install.installed_objects(), ports.reserve(held)
        for body in objects:
            install.call_loopback(body, port)
        (tmp_path / "manifests").mkdir()
        (tmp_path / "manifests/install.yaml").write_text(yaml.safe_dump_all(objects))
        (tmp_path / "manifests/base.yaml").symlink_to(BASE_FILE)
        yield tmp_path


def one_file_installer():
    """What the earlier `install.yaml` had and today's lacks."""
    settings = workloads.configuration()
    settings["metadata"]["labels"][DEFAULTS] = "true"
    renewal = {"schedule": "23 3 * * *", "jobTemplate": {"spec": volcano.init_job()["spec"]}}
    items = [
        *install.installed_objects(BASE_FILE),
        settings,
        system_object("batch/v1", "CronJob", "volcano-admission-renew", spec=renewal),
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def run_init(sandbox):
    kubeconfig = install.write_credentials(sandbox, "admission-init")
    done = invoke("pyroclast", "admission-init", "--once", "--kubeconfig", kubeconfig)
    assert done.code == 0, done.err


def configuration(sandbox, namespace="volcano-system"):
    stored = sandbox.client.get(CONFIG_MAPS, namespace, "volcano-scheduler-configmap")
    return stored.data["volcano-scheduler.conf"]


def edit_configuration(sandbox, text, namespace="volcano-system"):
    stored = sandbox.client.get(CONFIG_MAPS, namespace, "volcano-scheduler-configmap")
    sandbox.client.patch(CONFIG_MAPS, stored, {"data": {"volcano-scheduler.conf": text}})


def forget_configuration(sandbox):
    sandbox.kubectl("delete", "configmap", "-n", "volcano-system", "volcano-scheduler-configmap")


def images(sandbox):
    listed = kubectl(sandbox, "get", "deploy", "-n", "volcano-system", "-o", "jsonpath={..image}")
    return [each.partition(":")[0] for each in listed.split()]


def kubectl(sandbox, *arguments, stdin=""):
    done = sandbox.kubectl(*map(str, arguments), stdin=stdin)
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


def store_job(sandbox, namespace, name):
    """In the installation's namespace, which the absent webhook does not cover."""
    body = job(name)
    body["metadata"] |= {"namespace": namespace}
    eventually(lambda: kubectl(sandbox, "get", "vcjob") is not None)
    return sandbox.client.create(JOBS, body)


def test_helm_upgrades_volcanos_release_and_keeps_what_only_that_had(bare, tmp_path):
    """First, as it needs a cluster with no CRDs. It leaves none."""
    helm = helm_in(bare, "volcano-system")

    def stored():
        kinds = ("get", "crd,configmaps,vcjob", "-n", "volcano-system")
        return set(kubectl(bare, *kinds, "-o", "jsonpath={.items[*].metadata.uid}").split())

    (tmp_path / "manifests").symlink_to(FOLDER)
    theirs = volcano.chart(tmp_path / "theirs")
    helm("install", "other", theirs, "--create-namespace")
    with pytest.raises(AssertionError, match="named its objects after the release other"):
        helm("upgrade", "other", CHART)
    helm("uninstall", "other", "--wait")
    helm("install", "volcano", theirs)
    store_job(bare, "volcano-system", "kept")
    before = stored()

    with pytest.raises(AssertionError, match="Use --reset-then-reuse-values"):
        helm("upgrade", "volcano", CHART, "--reuse-values")
    with pytest.raises(AssertionError, match="the tag of Volcano's image"):
        helm("upgrade", "volcano", CHART, "--set=basic.image_tag_version=v1.15.1")
    documented(bare, "From Helm to Helm", "getting-started/migration.md", tmp_path, tools=["helm"])
    helm("upgrade", "volcano", CHART, "--reuse-values")

    assert before < stored()
    assert images(bare) == ["registry.example/pyroclast"] * 4
    assert configuration(bare) == volcano.CONFIGURATION
    helm("uninstall", "volcano")
    eventually(lambda: kubectl(bare, "delete", "--dry-run=server", "-f", FOLDER / "crds"))
    documented(bare, "Delete the kinds")
    assert kubectl(bare, "delete", "crd", "--all", "-o", "name").split() == [NEWER_KIND]


def test_i3_helm_resyncs_without_drift_and_its_uninstall_leaves_the_crds_and_the_configuration(
    bare,
):
    helm = helm_in(bare, "batch")

    def generations():
        deployments = kubectl(
            bare,
            "get",
            "deployments",
            "-n",
            "batch",
            "-o",
            "jsonpath={.items[*].metadata['uid','generation']}",
        )
        return deployments, [each.metadata.resource_version for each in webhooks(bare)]

    if versions.has(bare, "ValidatingAdmissionPolicy"):
        kubectl(bare, "apply", "-f", FOLDER / "policies.yaml")  # not Helm's, and no obstacle to it
    # No webhook runs, so the hook for pods is kept away from those of the monitoring.
    nowhere = [{"key": "nothing-has-this", "operator": "Exists"}]
    custom = {"metrics_enable": True, "webhooks_namespace_selector_expressions": nowhere}
    values = f"--set-json=custom={json.dumps(custom)}"
    helm("install", "volcano", CHART, "--create-namespace", values)
    for step in init.steps(bare.client, "batch", secret.SECRET):
        step()
    edit_configuration(bare, "actions: edited", "batch")
    kept = store_job(bare, "batch", "kept")
    before = generations()

    helm("upgrade", "volcano", CHART, values)
    assert generations() == before
    helm("upgrade", "volcano", CHART, "--set=basic.image_tag_version=next")
    upgraded = kubectl(bare, "get", "deploy", "-n", "batch", "-o", "jsonpath={..image}")
    assert upgraded.split() == ["pyroclast:next"] * 4

    helm("uninstall", "volcano")
    assert webhooks(bare) == []
    eventually(lambda: left_of_ours(bare), "")
    assert bare.client.get(JOBS, "batch", "kept").metadata.uid == kept.metadata.uid
    assert configuration(bare, "batch") == "actions: edited"


def test_an_upgrade_from_the_one_file_installer_keeps_the_configuration_even_if_it_prunes(
    bare, checkout
):
    apply = ("apply", "-f", "-")
    forget_configuration(bare)
    kubectl(bare, *apply, stdin=json.dumps(one_file_installer()))
    edit_configuration(bare, "actions: edited")
    job_uid = store_job(bare, "volcano-system", "before-upgrade").metadata.uid
    prune = ("--prune", "-l", OURS)
    new = ("-f", checkout / "manifests/install.yaml")

    kubectl(bare, "apply", *new)
    trial = ("delete", "--dry-run=server", "namespace", "volcano-system")
    eventually(lambda: "keep-until-uninstalled" in bare.kubectl(*trial).stderr)
    assert "keep-configuration" in bare.kubectl("apply", *map(str, new), *prune).stderr
    run_init(bare)
    assert "keep-until-uninstalled" in bare.kubectl("apply", *map(str, new), *prune).stderr
    kubectl(bare, "apply", "-f", BASE_FILE, *new, *prune)

    assert configuration(bare) == "actions: edited"
    assert bare.client.get(JOBS, "volcano-system", "before-upgrade").metadata.uid == job_uid
    assert not bare.client.get(NAMESPACES, "", "volcano-system").metadata.deletion_timestamp
    assert kubectl(bare, "get", "cronjobs.batch", "-n", "volcano-system") == ""


def test_the_manuals_install_upgrades_at_once_and_keeps_the_configuration(bare, checkout):
    forget_configuration(bare)
    kubectl(bare, "apply", "-f", BASE_FILE, "-f", checkout / "manifests/install.yaml")
    run_init(bare)
    assert configuration(bare) == install.default_scheduler_conf()
    edit_configuration(bare, "actions: edited")
    before = [each.metadata.resource_version for each in webhooks(bare)]

    documented(bare, "With kubectl", cwd=checkout)  # every image changes
    run_init(bare)

    assert images(bare) == ["registry.example/pyroclast"] * 4
    assert configuration(bare) == "actions: edited"
    assert [each.metadata.resource_version for each in webhooks(bare)] == before


def test_applying_volcanos_installer_removes_the_hooks_that_it_would_not_answer(bare, checkout):
    kubectl(bare, "apply", "-f", BASE_FILE, "-f", checkout / "manifests/install.yaml")
    run_init(bare)

    kubectl(bare, "apply", "-f", "-", stdin=json.dumps(volcano.webhook("podgroups", "validate")))
    run_init(bare)

    stored = bare.client.get(secret.VALIDATING_WEBHOOKS, "", secret.POD_HOOKS)
    assert [hook.name for hook in stored.webhooks] == ["validatepodgroup.volcano.sh"]


@pytest.mark.parametrize("tool", ["kubectl", "kustomize"])
def test_i3_an_uninstall_leaves_the_work_and_the_configuration_and_nothing_else(bare, tool):
    kubectl(bare, "apply", "-f", BASE_FILE)
    kubectl(bare, "apply", "-k", FOLDER)
    run_init(bare)
    edit_configuration(bare, "actions: edited")
    store_job(bare, "volcano-system", tool)
    kinds = "crd,namespaces,configmaps,secrets,vcjob"
    shown = "jsonpath={.items[*].metadata['uid','deletionTimestamp']}"
    before = kubectl(bare, "get", kinds, "-n", "volcano-system", "-o", shown)

    if tool == "kubectl":
        documented(bare, "Uninstall")
    else:
        kubectl(bare, "delete", "-k", FOLDER)

    assert webhooks(bare) == []
    eventually(lambda: left_of_ours(bare), "")
    assert kubectl(bare, "get", kinds, "-n", "volcano-system", "-o", shown) == before
    assert configuration(bare) == "actions: edited"


def test_the_manual_takes_over_from_volcano_and_leaves_room_for_its_return(bare, tmp_path):
    """Made with `create`, as by Helm, so that `apply` removes nothing that it finds."""
    (tmp_path / "manifests").symlink_to(FOLDER)
    bare.kubectl("create", "namespace", "volcano-system")
    forget_configuration(bare)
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

    documented(bare, "Take over", "getting-started/migration.md", tmp_path)
    renewed = secret.ensure(bare.client, force=True).bundle

    assert images(bare) == ["pyroclast"] * 4
    assert configuration(bare) == "actions: allocate"
    for each in webhooks(bare):
        assert {b64decode(hook.client_config.ca_bundle) for hook in each.webhooks} == {renewed.ca}
        assert len([hook for hook in each.webhooks if hook.name.endswith(".volcano.sh")]) == 1

    documented(bare, "Switch back", "getting-started/migration.md", tmp_path)

    assert [each.key for each in webhooks(bare)] == ["volcano-admission-service-podgroups-mutate"]
    assert left_of_ours(bare, "jobs.batch") == ""
    assert configuration(bare) == "actions: allocate"
    assert kubectl(bare, "get", "crd", "jobs.batch.volcano.sh")
