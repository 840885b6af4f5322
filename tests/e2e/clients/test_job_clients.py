"""The order of calls of clients that make Jobs. `tests/tools` runs the real programs."""

import json

from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from tests.cli.invoke import invoke
from tests.e2e.clients.operator import Workload
from tests.e2e.harness.builders import job, task


def test_arena_probes_for_the_kind_and_finds_pods_by_its_own_labels(cluster):
    cluster.add_node()
    probe = cluster.kubectl("get", "jobs.batch.volcano.sh", "test-operator", check=False)
    assert 'jobs.batch.volcano.sh "test-operator" not found' in probe.stderr
    labels = {"release": "demo", "app": "volcanojob"}
    chief = task("chief", labels=labels | {"volcano-role": "driver"})

    cluster.create(job("demo", chief, task(labels=labels), minAvailable=2, schedulerName="volcano"))

    cluster.await_phase(JOBS, "demo", "Running")
    assert cluster.raw(JOBS, "demo")["status"]["state"]["lastTransitionTime"]
    assert len(cluster.list(PODS, labelSelector="release=demo,app=volcanojob")) == 2
    (found,) = cluster.list(PODS, labelSelector="release=demo,volcano-role=driver")
    assert found.metadata.name == "demo-chief-0"


def test_cromwell_runs_views_and_deletes_a_job_with_vcctl(cluster, tmp_path):
    def vcctl(*arguments):
        place = ("-k", str(cluster.sandbox.kubeconfig), "-n", cluster.namespace)
        return invoke("vcctl", "job", *arguments, *place)

    cluster.add_node()
    (tmp_path / "call.yaml").write_text(json.dumps(job("call-4711")))

    submitted = vcctl("run", "-f", str(tmp_path / "call.yaml"))

    assert (submitted.code, "".join(filter(str.isdigit, submitted.out))) == (0, "4711")
    cluster.await_phase(JOBS, "call-4711", "Running")
    assert [vcctl(verb, "-N", "call-4711").code for verb in ("view", "delete")] == [0, 0]
    cluster.eventually(lambda: vcctl("view", "-N", "call-4711").code)


def test_a_workflows_plain_batch_jobs_get_groups_of_their_own(cluster):
    cluster.add_node()
    execution = Workload(cluster, "gene")

    step = execution.create_batch_job("step", grouped=False)

    execution.await_running(1)
    cluster.await_phase(POD_GROUPS, f"podgroup-{step.metadata.uid}", "Running")
    cluster.finish(execution.bound()[0])
    cluster.kubectl("wait", "--for=condition=Complete", "job.batch/gene-step", "--timeout=60s")
