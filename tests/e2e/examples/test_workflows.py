"""The examples of schedules, flows, plain workloads and queues."""

import json
import time
from collections import Counter
from datetime import datetime
from functools import reduce

from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.documents import read_documents
from pyroclast.api.job import JOBS
from pyroclast.api.jobflow import JOB_FLOWS
from pyroclast.api.meta import rfc3339
from pyroclast.api.podgroup import POD_GROUPS, Verdict
from pyroclast.api.queue import QUEUES
from tests.e2e.examples.seen import EXAMPLES, Seen


def apply(cluster, file):
    cluster.kubectl("apply", "--validate=true", "-f", EXAMPLES / file)


def complete(cluster, job, *members):
    for member in members:
        cluster.finish(f"{job}-{member}")
    cluster.await_phase(JOBS, job, "Completed")


def test_cronjob(cluster):
    cluster.add_node()
    apply(cluster, "cronjob.yaml")
    # A last run two days ago makes one due now.
    status = {"status": {"lastScheduleTime": rfc3339(time.time() - 2 * 86400)}}
    cluster.client.patch(CRON_JOBS, cluster.get(CRON_JOBS, "nightly"), status, sub="status")
    job = cluster.eventually(lambda: cluster.list(JOBS))[0]
    name = job.metadata.name
    due = datetime.fromisoformat(job.metadata.annotations["volcano.sh/cronjob-scheduled-timestamp"])
    assert (due.hour, due.minute) == (3, 30)
    assert name == f"nightly-{int(due.timestamp()) // 60}"
    complete(cluster, name, "shard-0", "shard-1")
    assert Seen(cluster, f"{name}-shard-1").env["VC_TASK_INDEX"] == "1"
    cluster.eventually(
        lambda: cluster.raw(CRON_JOBS, "nightly")["status"].get("lastSuccessfulTime")
    )


def test_jobflow(cluster):
    cluster.add_node()
    apply(cluster, "jobflow.yaml")
    cluster.eventually(lambda: cluster.phases(JOBS), {"pipeline-prepare": "Running"})
    complete(cluster, "pipeline-prepare", "main-0")
    complete(cluster, "pipeline-train", "main-0", "main-1", "main-2")
    assert Seen(cluster, "pipeline-train-main-2").command == "echo training"
    cluster.eventually(lambda: cluster.get(JOB_FLOWS, "pipeline").status.state.phase, "Succeed")


def test_argo_step(cluster):
    """Does what Argo's executor does: create the manifest as the step's account, and watch it."""
    cluster.add_node()
    *rights, workflow = read_documents((EXAMPLES / "argo.yaml").read_bytes())
    cluster.kubectl("create", "-f", "-", stdin="\n".join(map(json.dumps, rights)))
    account = f"system:serviceaccount:{cluster.namespace}:{workflow['spec']['serviceAccountName']}"
    step = workflow["spec"]["templates"][0]["resource"]
    create = ("--as", account, step["action"], "-f", "-")
    cluster.eventually(
        lambda: cluster.kubectl(*create, stdin=step["manifest"], check=False).returncode, 0
    )
    (name,) = cluster.phases(JOBS)

    def holds(condition):
        job = json.loads(cluster.kubectl("--as", account, "get", "vcjob", name, "-ojson").stdout)
        path, _operator, values = step[condition].split(" ", 2)
        return reduce(dict.get, path.split("."), job) in values.strip("()").split(", ")

    cluster.await_phase(JOBS, name, "Running")
    assert not holds("successCondition")
    complete(cluster, name, "member-0", "member-1")
    assert holds("successCondition")
    assert not holds("failureCondition")


def test_deployment(cluster):
    cluster.add_node("holds-two", cpu="200m")
    apply(cluster, "deployment.yaml")
    cluster.eventually(lambda: len(cluster.pods()), 3)
    (group,) = cluster.eventually(lambda: cluster.list(POD_GROUPS))
    assert group.spec.min_member == 3
    name = group.metadata.name
    cluster.eventually(lambda: cluster.get(POD_GROUPS, name).verdict(Verdict.UNSCHEDULABLE))
    assert [pod.spec.node_name for pod in cluster.pods()] == [""] * 3
    cluster.add_node("holds-one", cpu="100m")
    cluster.eventually(lambda: list(cluster.phases().values()), ["Running"] * 3)


def test_queue(cluster):
    cluster.add_node()
    apply(cluster, "queue.yaml")
    cluster.eventually(lambda: Counter(cluster.phases().values()), {"Running": 2, "Pending": 1})
    cluster.eventually(
        lambda: str(cluster.get(QUEUES, "research").status.allocated.get("cpu")), "2"
    )
    phases = cluster.phases()
    for pod in sorted(phases, key=lambda name: phases[name] != "Running"):
        cluster.finish(pod)
    assert cluster.await_phase(JOBS, "sweep", "Completed").status.succeeded == 3
