"""What the trial's scheduler writes and leaves alone. The test plays Volcano's part."""

import pytest

from manifests.source.trial import NAME, POOL, SCHEDULER_NAME
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS, Verdict
from pyroclast.api.queue import QUEUES
from tests.cli.invoke import invoke
from tests.e2e.harness.builders import job, pod, pod_group, vgpu
from tests.e2e.install import trial


@pytest.mark.parametrize("flags", [["--node-selector=a:b"], ["--scheduler-name=mine"]])
def test_a_trial_needs_its_own_name_and_nodes(flags):
    assert "a trial needs" in invoke("pyroclast", "scheduler", "--trial-queue=q", *flags).error


def test_it_serves_its_own_queue_and_writes_nothing_that_volcano_would_undo(cluster):
    def ours(name, group, **options):
        return pod(name, group=group, schedulerName=SCHEDULER_NAME, **options)

    def reason(name):
        told = cluster.get(PODS, name).condition("PodScheduled")
        return told and told.reason

    cluster.stop("scheduler")
    cluster.stop("controllers")
    cluster.defer(cluster.sandbox.kubectl, "delete", "--wait=false", "-f", str(trial.FILE))
    assert cluster.sandbox.kubectl("apply", "-f", str(trial.FILE)).returncode == 0
    cluster.add_node("theirs", cpu=64)
    cluster.add_node("pool", cpu=4, cards=1, labels={POOL: "true"})
    cluster.add_queue("greedy", guarantee={"resource": {"cpu": 60}}, deserved={"cpu": 60})
    untouched = [cluster.create(pod_group(name)) for name in ("volcanos", "astray")]
    cluster.create(ours("astray", "astray"))
    cluster.create(pod_group("gang", 2, queue=NAME, minResources={"cpu": 2}))
    queue = cluster.get(QUEUES, NAME)

    with trial.scheduler(cluster.sandbox, trial.IMPATIENT):
        cluster.await_phase(POD_GROUPS, "gang", "Inqueue")
        for number in range(2):
            cluster.create(ours(f"gang-{number}", "gang", cpu=1))
        assert cluster.await_phase(PODS, "gang-1", "Running").spec.node_name == "pool"
        cluster.eventually(lambda: cluster.get(POD_GROUPS, "gang").verdict(Verdict.SCHEDULED))
        cluster.eventually(lambda: reason("astray"), "QueueUnusable")

        # Of a broken gang, Volcano has a verdict of its own.
        cluster.finish("gang-1", exit_code=1)
        verdict = {"type": "Unschedulable", "status": "True", "reason": "NotEnoughResources"}
        judged = {"status": {"phase": "Unknown", "conditions": [verdict]}}
        untouched += [cluster.client.patch(POD_GROUPS, cluster.get(POD_GROUPS, "gang"), judged)]

        # Volcano's Job controller would never delete a pod that is only marked as released.
        cluster.pause("pool")
        cluster.create(pod_group("stuck", queue=NAME))
        stuck = ours("stuck", "stuck", limits=vgpu(1000))
        stuck["metadata"]["ownerReferences"] = [JOBS.owner_reference(cluster.create(job("owner")))]
        cluster.create(stuck)
        cluster.eventually(lambda: cluster.get(PODS, "stuck").terminating)
        cluster.resume("pool")

    assert [cluster.get(POD_GROUPS, each.metadata.name) for each in untouched] == untouched
    assert cluster.get(QUEUES, NAME) == queue
