"""`helm upgrade` from Volcano's own chart, which `PYROCLAST_VOLCANO_CHART` names."""

import contextlib
import json

import pytest

from certs.secret import SERVICE, WEBHOOK_KINDS
from manifests import CHART
from manifests.init.stored import covers, read
from pyroclast.api.names import SYSTEM_NAMESPACE
from pyroclast.api.pod import PODS
from pyroclast.kube import calls
from sandbox import launch, ports, volcano
from sandbox.folder import COMPONENTS
from sandbox.nodes.builder import add_node, node
from tests.e2e.harness.waiting import eventually
from tests.e2e.install.manual import documented
from tests.manifests.tools import by_name, pod_of, rendered, run
from tests.operators.peers import named
from tests.takeover.handover import check_work_carries_on
from tests.takeover.stage import Stage

CONFIGURATION = """
actions: enqueue, allocate, backfill
tiers:
- plugins: [{name: priority}, {name: gang, enablePreemptable: false}]
- plugins:
  - {name: predicates}
  - {name: proportion}
  - {name: deviceshare, arguments: {deviceshare.VGPUEnable: true}}
"""
VALUES = {
    "basic": {"image_tag_version": "theirs"},
    "custom": {
        "scheduler_config_override": CONFIGURATION,
        "controller_config_override": {"networkTopologyDiscovery": []},
        "controller_replicas": 2,
        "agent_scheduler_enable": True,
        "colocation_enable": True,
        "metrics_enable": True,
    },
}
LASTING = (
    "crd",
    f"--namespace={SYSTEM_NAMESPACE} configmaps,secrets --selector=owner!=helm",
    "--all-namespaces vcjob,queues",
    "clusterrole vcjob-editor-role vcjob-viewer-role",
)


class Release(Stage):
    """Helm installs Volcano, and then upgrades that release to Pyroclast."""

    def __init__(self, sandbox, folder, checkout, chart):
        super().__init__(sandbox, folder, checkout)
        self._chart = chart
        self._services = {}
        (checkout / "manifests/chart").symlink_to(CHART)

    def helm(self, *words, stdin=""):
        where = ("-n", SYSTEM_NAMESPACE, "--kubeconfig", self.sandbox.kubeconfig)
        return run("helm", *words, *where, stdin=stdin)

    def kubectl(self, *words):
        done = self.sandbox.kubectl(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start_volcano(self):
        """The chart's only hook makes the certificate, which the sandbox does in its place."""
        objects = list(rendered(chart=self._chart, **VALUES).values())
        with volcano.starting(self.sandbox, self.folder, objects, volcano.Options()) as port:
            self.kubectl("create", "namespace", "volcano-monitoring")
            flags = ("--create-namespace", "--no-hooks", "--values=-")
            self.helm("install", "volcano", self._chart, *flags, stdin=json.dumps(VALUES))
            self.kubectl("wait", "--for=condition=Established", "crd", "--all")
            self.send_webhooks_to(port)
        self.sandbox.restart("controller-manager")  # its garbage collector must see the new kinds

    def upgrade(self):
        documented(
            self.sandbox,
            "From Helm to Helm",
            "getting-started/migration.md",
            self._checkout,
            ["helm"],
        )

    def take_over(self):
        volcano.stop(self.sandbox)
        self.send_webhooks_to(None)
        self.upgrade()
        with contextlib.ExitStack() as held:
            chosen = self._choose_ports(held)
            self.send_webhooks_to(chosen["admission"])
            self._start_pyroclast(chosen)

    def send_webhooks_to(self, port):
        """To a local process; or with no port, back to the Service, as Helm left them."""
        client = self.sandbox.client
        for kind in WEBHOOK_KINDS:
            for each in client.list(kind):
                hooks = read(client, kind, each.key)["webhooks"]
                for hook in hooks:
                    target, key = hook["clientConfig"], (each.key, hook["name"])
                    service = self._services[key] = target.pop("service", self._services.get(key))
                    assert service["name"] == SERVICE
                    target.pop("url", None)
                    local = {"url": f"https://{ports.HOST}:{port}{service['path']}"}
                    target |= local if port else {"service": service}
                client.patch(kind, each, {"webhooks": hooks})

    def lasting(self):
        """The UID and the data of everything that no upgrade may lose."""
        lists = (self.kubectl("get", *each.split(), "-o", "json") for each in LASTING)
        return {
            each["metadata"]["uid"]: each.get("data") if each["kind"] == "ConfigMap" else None
            for text in lists
            for each in json.loads(text)["items"]
            if "usage" not in each["metadata"]["name"]
        }

    def pods(self, app):
        return self.sandbox.client.list(PODS, SYSTEM_NAMESPACE, labelSelector=f"app in ({app})")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    chart = named("PYROCLAST_VOLCANO_CHART", "Volcano's installer/helm/chart/volcano")
    folder = named("PYROCLAST_VOLCANO", "a folder with Volcano")
    with launch.exit_on_termination():
        sandbox = launch.up(tmp_path_factory.mktemp("sandbox"), launch.Options(nodes=0, bare=True))
        try:
            made = Release(sandbox, folder, tmp_path_factory.mktemp("checkout"), chart)
            made.start_volcano()
            yield made
        finally:
            sandbox.down()


@pytest.mark.parametrize(
    ("flag", "reason"),
    [("--reuse-values", "Use --reset-then"), ("--reset-then-reuse-values", "is still theirs")],
)
def test_an_upgrade_that_could_not_start_pyroclast_changes_nothing(release, flag, reason):
    with pytest.raises(AssertionError, match=reason):
        release.helm("upgrade", "volcano", CHART, flag)
    assert len(json.loads(release.helm("history", "volcano", "-o", "json"))) == 1


def test_the_manuals_upgrade_stops_volcano_and_all_work_carries_on(release):
    """Volcano's pods are ready and Pyroclast's never are, so a usual rollout would keep them."""
    client, apps = release.sandbox.client, "volcano-scheduler,volcano-controller"
    add_node(client, node("system"))
    eventually(lambda: len(release.pods(apps)), 3)
    for pod in release.pods(apps):
        where = calls.path(PODS, SYSTEM_NAMESPACE, pod.metadata.name, "binding")
        binding = {"metadata": {"name": pod.metadata.name}, "target": {"name": "system"}}
        client.send(calls.Call("POST", where, binding))
    eventually(lambda: [pod.status.phase for pod in release.pods(apps)], ["Running"] * 3)
    before = release.lasting()

    check_work_carries_on(release, "take_over")

    assert [pod.spec.node_name for pod in release.pods(apps)] == [""] * 3
    assert before.items() <= release.lasting().items()


def test_the_workloads_keep_nothing_of_volcanos(release):
    wanted = by_name(release.helm("get", "manifest", "volcano"))
    listed = json.loads(release.kubectl("get", "deployments,daemonsets", "-A", "-o", "json"))
    stored = {f"{each['kind']}/{each['metadata']['name']}": each for each in listed["items"]}
    del stored["Deployment/server"]  # a user's
    assert stored.keys() == {key for key in wanted if key.startswith(("Deployment", "DaemonSet"))}
    for key, workload in stored.items():
        pod, ours = pod_of(workload), pod_of(wanted[key])
        assert covers(pod, ours), key
        assert len(pod.get("initContainers", ())) == len(ours.get("initContainers", ())), key
        assert pod["containers"][0].get("env", []) == ours["containers"][0].get("env", []), key


def test_a_later_upgrade_a_rollback_to_volcano_and_an_uninstall_lose_nothing(release):
    for name in COMPONENTS:
        release.sandbox.stop(name, grace=10)
    release.send_webhooks_to(None)
    before = release.lasting()

    release.helm("upgrade", "volcano", CHART, "--reuse-values")
    surge = "-ojsonpath={.spec.strategy.rollingUpdate.maxSurge}"
    assert release.kubectl("get", "deploy/volcano-admission", "-n", SYSTEM_NAMESPACE, surge) != "0"
    assert release.lasting() == before

    release.helm("rollback", "volcano", "1")
    assert release.lasting() == before

    release.upgrade()
    release.helm("uninstall", "volcano")
    after = release.lasting()
    assert [list(before[uid]) for uid in before.keys() - after] == [["agent-scheduler.conf"]]
