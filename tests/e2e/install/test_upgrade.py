"""A full cluster with a backlog goes from the released version to this one, back, and up again."""

import contextlib
import json
import time
from collections import Counter

import pytest

from controllers.job.record import RECORD_KEY
from manifests.source import workloads
from manifests.source.common import DEFAULTS
from pyroclast.api import names, submitter
from pyroclast.api.attempts import read_history
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.job import JOBS
from pyroclast.api.jobflow import JOB_FLOWS
from pyroclast.api.podgroup import POD_GROUPS, Verdict
from pyroclast.usage.reading import read_usage
from sandbox import launch, ports
from sandbox.folder import COMPONENTS
from sandbox.nodes import keys
from tests.e2e.harness.builders import job, pod, task, vgpu
from tests.e2e.harness.cluster import Cluster
from tests.e2e.harness.logs import Logs
from tests.e2e.install import releases
from tests.e2e.install.releases import CHECKOUT

CONFIGURATION = """
actions: enqueue, allocate, preempt, backfill
configurations:
  - {name: allocate, arguments: {claimAfter: 1s}}
tiers:
  - plugins: [{name: priority}, {name: gang}]
  - plugins:
      - {name: fairshare, arguments: {fairshare.writeEvery: 1s}}
      - {name: predicates}
      - {name: proportion}
      - {name: deviceshare, arguments: {deviceshare.VGPUEnable: true}}
"""
HALF_A_GPU, WHOLE_GPU = vgpu(8000), {keys.HAMI_NUMBER: 1}
KINDS = "pods,vcjob,podgroups,queues,cronjobs.batch.volcano.sh,jobflows,services,configmaps,secrets"


@pytest.fixture
def released(tmp_path_factory):
    return releases.released(tmp_path_factory.mktemp("released"))


@pytest.fixture
def site(released, tmp_path):
    with launch.exit_on_termination(), contextlib.ExitStack() as held:
        sandbox = launch.up(tmp_path, launch.Options(nodes=0, bare=True))
        held.callback(sandbox.down)
        yield Site(sandbox, {name: ports.reserve(held) for name in COMPONENTS}, released)


class Site(Cluster):
    """A cluster with the released version, and a configuration that its administrator edited."""

    def __init__(self, sandbox, ports, released):
        super().__init__(sandbox)
        self._ports, self._released = ports, released
        self._began = time.time()
        releases.apply(sandbox, released, ports)
        edit = {"data": {workloads.SCHEDULER_CONFIG_KEY: CONFIGURATION}}
        self.client.patch(CONFIG_MAPS, self.config_map(workloads.SCHEDULER_CONFIG_MAP), edit)
        releases.start(sandbox, released, ports)

    def upgrade(self):
        self._change_to(CHECKOUT)

    def go_back(self):
        self.sandbox.kubectl(
            "delete", "deployment", "-n", names.SYSTEM_NAMESPACE, "volcano-admission-init"
        ).check_returncode()
        self._change_to(self._released, leave_out_label=DEFAULTS)

    def _change_to(self, release, **options):
        """One version's processes may be refused things under the other's roles, until they end."""
        assert self.logs.faults() == []
        releases.apply(self.sandbox, release, self._ports, **options)
        releases.stop(self.sandbox)
        self.logs = Logs(self.sandbox)
        releases.start(self.sandbox, release, self._ports)
        assert self.sandbox.scheduler_conf.read_text() == CONFIGURATION

    def config_map(self, name):
        return self.client.get(CONFIG_MAPS, names.SYSTEM_NAMESPACE, name)

    def scheduler_state(self, key):
        stored = self.config_map("volcano-scheduler-state")
        return json.loads(stored.data.get(key, "{}")) if stored else {}

    def stored(self):
        items = json.loads(self.kubectl("get", KINDS, "-o", "json").stdout)["items"]
        return {(each["kind"], each["metadata"]["name"]): each for each in items}

    def billed_cpu_seconds(self, queue):
        months = {time.strftime("%Y-%m", time.gmtime(at)) for at in (self._began, time.time())}
        rows = (row for month in months for row in read_usage(self.client, month).rows("queue"))
        return round(3600 * sum(row["cpuHours"] for row in rows if row["queue"] == queue))

    def turns(self, phase):
        return {n for n, its in self.phases(JOBS).items() if n.startswith("turn") and its == phase}


def turn(number):
    """One of the backlog. The cluster has room for one at a time."""
    tasks = task("slice", limits=HALF_A_GPU), task("whole", limits=WHOLE_GPU)
    return job(f"turn-{number}", *tasks, queue="vision")


def fill(site):
    site.add_node("shared", cards=2)
    site.add_node("whole", cards=4, protocol="nvidia")
    site.add_queue("lab", capability={"cpu": 40})
    for name in ("vision", "speech"):
        site.add_queue(name, parent="lab", weight=2)
    for name in ("past", "billed"):
        site.add_queue(name)
    restart = [{"event": "PodFailed", "action": "RestartJob"}]
    plugins = {"svc": [], "ssh": [], "env": []}
    step = {"metadata": {"name": "step"}, "spec": job("")["spec"]}
    steps = [{"name": "step"}, {"name": "next", "dependsOn": {"targets": ["step"]}}]
    yearly = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": step["spec"]}}
    for body in (
        job("ended", task(cpu=1), queue="past"),
        job("sliced", task(replicas=3, cpu=1, limits=HALF_A_GPU), queue="speech", plugins=plugins),
        job("large", task(replicas=3, cpu=1, limits=WHOLE_GPU), queue="speech", policies=restart),
        job("half-done", task(replicas=2), annotations={"example.com/ticket": "7"}),
        job("flaky", task(replicas=2), policies=restart, maxRetry=10),
        turn(0),
        pod("bare"),
        step | flow_kind("JobTemplate"),
        step | flow_kind("JobTemplate") | {"metadata": {"name": "next"}},
        flow_kind("JobFlow") | {"metadata": {"name": "flow"}, "spec": {"flows": steps}},
        job("yearly") | {"kind": "CronJob", "spec": yearly},
    ):
        site.create(body)
    site.eventually(lambda: list(site.phases().values()), ["Running"] * 15)
    for number in (1, 2):
        site.create(turn(number))
    site.eventually(lambda: site.scheduler_state("fairshare").get("past"))
    site.finish("ended-main-0")
    site.finish("half-done-main-0")
    fail_once(site)
    site.eventually(lambda: site.scheduler_state("fairshare")["past"]["holding"], {})
    site.eventually(lambda: site.scheduler_state("claims"))
    site.await_phase(JOBS, "ended", "Completed")
    site.eventually(lambda: site.group_of("ended"), None)
    site.eventually(lambda: list(trailing_statuses(site)), [])


def trailing_statuses(site):
    """The objects whose status has yet to catch up with their pods."""
    pods = site.pods()
    for group in site.list(POD_GROUPS):
        phases = Counter(each.status.phase for each in pods if each.group_key == group.key)
        if not phases["Running"]:
            continue
        verdicts = {each.type: each.status for each in group.status.conditions}
        if verdicts.get(Verdict.SCHEDULED) != "True":
            yield group.key
        owner = site.get(JOBS, group.metadata.controller.name)
        for each in filter(None, (group, owner)):
            shown = each.phase, each.status.running, each.status.succeeded
            if shown != ("Running", phases["Running"], phases["Succeeded"]):
                yield each.key
    step = site.get(JOBS, "flow-step")
    seen = site.get(JOB_FLOWS, "flow").status.conditions.get("flow-step")
    if not seen or (seen.phase, seen.task_status_count) != (
        "Running",
        step.status.task_status_count,
    ):
        yield "flow"


def flow_kind(kind):
    return {"apiVersion": JOB_FLOWS.api_version, "kind": kind}


def fail_once(site):
    def progress():
        status = site.get(JOBS, "flaky").status
        return status.retry_count, status.running, status.state.phase

    retries = progress()[0]
    site.finish("flaky-main-0", exit_code=1)
    site.eventually(progress, (retries + 1, 2, "Running"))


def next_turn(site):
    """End the Job whose turn it is. A waiting one must get its GPUs. Then submit another."""
    (running,), waiting = site.turns("Running"), site.turns("Pending")
    freed = site.devices(f"{running}-slice-0")
    for each in site.pods(running):
        site.finish(each)
    site.await_phase(JOBS, running, "Completed")
    (started,) = site.eventually(lambda: site.turns("Running") & waiting)
    assert site.devices(f"{started}-slice-0") == freed
    joined = site.create(turn(len(waiting) + len(site.turns("Completed"))))
    site.await_phase(JOBS, joined, "Pending")
    return joined


def lasting(stored):
    """The part of an object that a change of version must leave as it is. It may add to that."""
    kind, name, status = stored["kind"], stored["metadata"]["name"], stored.get("status")
    if kind == "PodGroup" and name.startswith(("turn", "flaky", "billed")):
        return None  # it goes when its Job ends, and its status trails the test's last step
    if kind == "Queue":
        status = {"state": status["state"]}  # the rest is worked out from what runs
    elif name.startswith("turn"):
        status = {"conditions": status["conditions"]} if kind == "Job" else None
    elif kind == "Job":  # each version writes this record in its own form
        status = status | {
            "controlledResources": status["controlledResources"] | {RECORD_KEY: None}
        }
    metadata = {key: stored["metadata"].get(key) for key in ("uid", "labels", "annotations")}
    return stored | {"metadata": metadata, "status": status}


def losses(before, after, path=""):
    """Where `after` lacks something of `before`. A dict or a list may have grown."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            yield from losses(value, after.get(key), f"{path}/{key}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) <= len(after):
        for index, value in enumerate(before):
            yield from losses(value, after[index], f"{path}/{index}")
    elif before is not None and before != after:
        yield f"{path}: {before!r} became {after!r}"


def carry_on_through(site, change):
    """Returns the Job that was submitted after the change."""
    before = {key: lasting(each) for key, each in site.stored().items()}
    shares = site.scheduler_state("fairshare")
    keys_of_state = set(site.config_map("volcano-scheduler-state").data)

    change()
    joined = next_turn(site)

    assert list(losses(before, site.stored())) == []
    assert site.scheduler_state("fairshare")["past"] == shares["past"]
    assert keys_of_state <= set(site.config_map("volcano-scheduler-state").data)
    fail_once(site)
    return joined


def run_for_a_bill(site):
    """Returns the seconds for which a Job held one CPU."""
    site.create(job("billed", task(cpu=1, run_for="2s"), queue="billed"))
    site.await_phase(JOBS, "billed", "Completed")
    (run,) = read_history(site.get(JOBS, "billed").status).attempts
    return (run.ended - run.started).total_seconds()


def test_a_busy_cluster_is_upgraded_goes_back_and_is_upgraded_again(site):
    fill(site)

    joined = carry_on_through(site, site.upgrade)
    assert submitter.USER in joined.metadata.annotations
    seconds = run_for_a_bill(site)
    site.eventually(lambda: site.billed_cpu_seconds("billed"), seconds)

    joined = carry_on_through(site, site.go_back)
    assert submitter.USER not in joined.metadata.annotations  # so the released code is running
    assert site.billed_cpu_seconds("billed") == seconds
    checkpoint = site.config_map("pyroclast-usage").metadata.resource_version

    carry_on_through(site, site.upgrade)
    site.eventually(
        lambda: site.config_map("pyroclast-usage").metadata.resource_version != checkpoint
    )
    assert site.billed_cpu_seconds("billed") == seconds

    for name in ("half-done-main-1", "flow-step-main-0", "flow-next-main-0"):
        site.finish(name)
    site.await_phase(JOBS, "half-done", "Completed")
    site.eventually(lambda: site.get(JOB_FLOWS, "flow").status.state.phase, "Succeed")
    assert site.get(JOBS, "flaky").status.retry_count == 4
    assert site.logs.faults() == []
