"""Pyroclast's scheduler on a pool of its own, beside all three of Volcano's programs."""

import re

import pytest

from manifests import FOLDER
from manifests.source.trial import SCHEDULER_NAME
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES
from sandbox import volcano
from tests.e2e.harness.builders import job, task, template, vgpu
from tests.e2e.harness.cluster import Cluster
from tests.e2e.install import trial
from tests.e2e.install.manual import documented
from tests.takeover.workload import DEPLOYMENTS


@pytest.fixture(scope="module")
def cluster(stage):
    """Volcano has one small node, and the trial a larger one."""
    volcano.stop(stage.sandbox)
    served = [f"--scheduler-name={name}" for name in ("volcano", SCHEDULER_NAME)]
    stage.start_volcano(flags={volcano.CONTROLLERS: served})
    made = Cluster(stage.sandbox)
    made.add_node("node-1", cpu=4, cards=1)
    made.add_node("node-7", cpu=8, cards=2)
    documented(
        stage.sandbox, "Try it beside Volcano", "getting-started/migration.md", FOLDER.parent
    )
    with trial.scheduler(stage.sandbox):
        yield made


def nodes_of(cluster, name):
    cluster.await_phase(JOBS, name, "Running")
    return {pod.spec.node_name for pod in cluster.pods(name)}


def sessions(cluster):
    text = volcano.metrics(cluster.sandbox, volcano.SCHEDULER)
    return int(re.search(r"e2e_scheduling_latency_milliseconds_count (\d+)", text)[1])


def at_rest(cluster):
    """Whether five of Volcano's sessions go by without a write from either side."""

    def versions():
        found = [each for kind in (POD_GROUPS, QUEUES, PODS) for each in cluster.list(kind)]
        return {each.key: each.metadata.resource_version for each in found}

    before, first = versions(), sessions(cluster)
    cluster.eventually(lambda: sessions(cluster) > first + 5)
    assert versions() == before
    return True


def test_both_run_their_own_jobs_and_neither_undoes_the_others_writes(cluster):
    cluster.create(job("theirs", task("main", 2, cpu=1, limits=vgpu(6000))))
    cluster.create(trial.trial_job("ours", 2, cpu=1, limits=vgpu(12000)))
    cluster.create(trial.trial_job("broken", 2, cpu=1))
    assert nodes_of(cluster, "theirs") == {"node-1"}
    assert nodes_of(cluster, "ours") == nodes_of(cluster, "broken") == {"node-7"}

    cluster.finish("broken-main-1", exit_code=1)
    cluster.create(job("theirs-next", task(limits=vgpu(6000))))
    cluster.create(trial.trial_job("ours-next", 2, limits=vgpu(6000)))
    cluster.create(trial.trial_job("astray", queue="default"))
    cluster.eventually(lambda: "What would help" in why(cluster, "ours-next"))
    cluster.eventually(lambda: "does not serve its queue default" in why(cluster, "astray"))
    cluster.eventually(lambda: at_rest(cluster))

    for name in ("theirs", "ours"):
        for number in range(2):
            cluster.finish(f"{name}-main-{number}")
        cluster.await_phase(JOBS, name, "Completed")
    assert nodes_of(cluster, "theirs-next") == {"node-1"}
    assert nodes_of(cluster, "ours-next") == {"node-7"}
    for pod in (*cluster.pods("theirs-next"), *cluster.pods("ours-next")):
        (given,) = cluster.devices(pod)["main"]
        assert given["card"] in pod.metadata.annotations["volcano.sh/vgpu-ids-new"]
    cluster.eventually(lambda: at_rest(cluster))


def why(cluster, name):
    return cluster.pyroclast("why", name, "-n", cluster.namespace).stdout


def test_a_backlog_that_stops_volcanos_admission_does_not_stop_the_trial(cluster):
    """Volcano admits these against both pools, cannot place them, and then admits no more."""
    for number in range(4):
        cluster.create(job(f"backlog-{number}", task(cpu=6)))
    cluster.eventually(lambda: cluster.pods("backlog-0") and cluster.group_of("backlog-3"))
    cluster.create(trial.trial_job("past", cpu=5))
    assert nodes_of(cluster, "past") == {"node-7"}
    assert cluster.group_of("backlog-3").phase == "Pending"


def test_a_plain_deployment_can_join_the_trial(cluster):
    labels = {"app": "server"}
    pods = template(
        labels=labels,
        annotations={"scheduling.volcano.sh/queue-name": "pyroclast-trial"},
        schedulerName=SCHEDULER_NAME,
        restartPolicy="Always",
        **trial.ON_POOL,
    )
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": pods}
    cluster.create({"metadata": {"name": "server"}, "spec": spec}, DEPLOYMENTS)
    cluster.kubectl("rollout", "status", "deployment/server", "--timeout=60s")
