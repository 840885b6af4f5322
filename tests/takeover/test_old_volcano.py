"""Taking over from Volcano 1.5, which names a Job's PodGroup after the Job, without its UID."""

import contextlib
import json
import socket

import pytest

from certs import secret
from manifests.source.workloads import SCHEDULER_CONFIG_KEY
from pyroclast.api import names
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES
from sandbox import control_plane, install, launch, ports, volcano
from tests.e2e.dashboard import served
from tests.e2e.harness.builders import job, task
from tests.e2e.harness.cluster import Cluster
from tests.operators.peers import named
from tests.takeover.handover import running
from tests.takeover.stage import Stage


class OldStage(Stage):
    """That version has other flags, and registers its webhooks itself.

    Some of those outlive the takeover, so Pyroclast's webhook listens on the same port.
    """

    def start_volcano(self, port):
        self._port, sandbox = port, self.sandbox
        objects = volcano.installed_objects(self.folder)
        files = {name: text for each in objects for name, text in each.get("data", {}).items()}
        sandbox.scheduler_conf.write_text(files[SCHEDULER_CONFIG_KEY])
        (settings := self._checkout / "admission.conf").write_text(files["volcano-admission.conf"])
        install.apply_with_kubectl(sandbox, objects, port)
        bundle = secret.ensure(sandbox.client, extra_hosts=[ports.HOST]).bundle
        control_plane.write_tls(sandbox, volcano.WEBHOOK, bundle)
        self._run(
            volcano.WEBHOOK,
            "admission",
            f"--admission-conf={settings}",
            f"--webhook-service-name={secret.SERVICE}",
            f"--webhook-url=https://{ports.HOST}:{port}",
            f"--listen-address={ports.HOST}",
            f"--port={port}",
            f"--ca-cert-file={volcano.WEBHOOK}-ca.crt",
            f"--tls-cert-file={volcano.WEBHOOK}.crt",
            f"--tls-private-key-file={volcano.WEBHOOK}.key",
        )
        sandbox.await_condition(volcano.WEBHOOK, "listen", self._listens)
        self._run(volcano.CONTROLLERS, "controllers")
        self._run(volcano.SCHEDULER, "scheduler", f"--scheduler-conf={sandbox.scheduler_conf}")
        sandbox.restart("controller-manager")  # its garbage collector must see the new kinds

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((ports.HOST, self._port)) == 0

    def _run(self, name, account, *flags):
        credentials = f"--kubeconfig={install.write_credentials(self.sandbox, account)}"
        self.sandbox.process(name).define([str(self.folder / name), credentials, *flags])
        self.sandbox.process(name).start()

    def _choose_ports(self, held):
        return super()._choose_ports(held) | {"admission": self._port}


@pytest.fixture
def stage(tmp_path_factory):
    folder = named("PYROCLAST_OLD_VOLCANO", "a folder with Volcano 1.5")
    with launch.exit_on_termination(), contextlib.ExitStack() as held:
        sandbox = launch.up(tmp_path_factory.mktemp("sandbox"), launch.Options(nodes=0, bare=True))
        held.callback(sandbox.down)
        made = OldStage(sandbox, folder, tmp_path_factory.mktemp("checkout"))
        made.start_volcano(ports.reserve(held))
        yield made


def test_jobs_keep_their_pods_and_their_only_group_and_are_charged_once(stage, tmp_path):
    cluster = Cluster(stage.sandbox)

    def submit(name, replicas, **spec):
        cluster.create(job(name, task(replicas=replicas, cpu=1), queue="team", **spec))

    def charged():
        return cluster.get(QUEUES, "team").status.allocated.get("cpu")

    cluster.add_node(cpu=8)
    cluster.add_queue("team", capability={"cpu": "3"})
    submit("old", 2, plugins={"svc": [], "ssh": [], "env": []})
    cluster.await_phase(JOBS, "old", "Running")
    cluster.await_phase(POD_GROUPS, "old", "Running")
    submit("waits", 2)
    cluster.eventually(lambda: cluster.phases(POD_GROUPS), {"old": "Running", "waits": "Pending"})
    pods, groups = running(cluster.client), {each.metadata.uid for each in cluster.list(POD_GROUPS)}
    assert len(pods) == 2

    stage.take_over()
    cluster.eventually(charged, "2")
    submit("last-cpu", 1)
    cluster.await_phase(JOBS, "last-cpu", "Running")

    cluster.eventually(charged, "3")
    assert pods.items() < running(cluster.client).items()
    groups.add(cluster.group_of("last-cpu").metadata.uid)
    assert {each.metadata.uid for each in cluster.list(POD_GROUPS)} == groups
    status = cluster.get(JOBS, "old").status
    assert (status.state.phase, status.running, status.retry_count) == ("Running", 2, 0)

    printed = cluster.pyroclast("why", "waits", "-n", cluster.namespace, "-o", "json").stdout
    assert "team" in json.loads(printed)["answers"][0]["explanation"]
    with served.serve(tmp_path, stage.sandbox.kubeconfig) as dashboard:
        page = dashboard.read(f"jobs/{cluster.namespace}/old")
    assert (page["group"], len(page["pods"]["items"])) == ("old", 2)

    lost = cluster.get(PODS, "old-main-1")
    cluster.client.delete(PODS, lost)
    cluster.eventually(lambda: lost.metadata.uid not in {p.metadata.uid for p in cluster.pods()})
    replacement = cluster.await_phase(PODS, "old-main-1", "Running")
    assert replacement.metadata.annotations[names.GROUP_NAME] == "old"

    cluster.finish("old-main-0")
    cluster.finish("old-main-1")
    cluster.await_phase(JOBS, "old", "Completed")
    cluster.await_phase(JOBS, "waits", "Running")
    assert {pod.metadata.annotations[names.GROUP_NAME] for pod in cluster.pods("waits")} == {
        "waits"
    }
    cluster.eventually(lambda: cluster.get(POD_GROUPS, "old"), None)
    cluster.eventually(charged, "3")
    assert cluster.logs.faults() == []
