"""The scheduler's answer of this moment, through the real API server and webhook."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
import yaml

from pyroclast.api.endpoint import SCHEDULER_ENDPOINTS
from pyroclast.api.job import JOBS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.questions import Question, Silence
from pyroclast.api.queue import QUEUES
from pyroclast.api.waits import Cause
from pyroclast.kube.asking import NotAllowedError, ask
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import ApiError
from tests.cli.invoke import invoke
from tests.e2e.harness.accounts import token_of
from tests.e2e.harness.builders import job, task
from tests.e2e.scheduler.looking import await_cause, told


class Tenant:
    """A user who may only get and list Jobs, PodGroups and pods, and only in one namespace."""

    def __init__(self, cluster, folder):
        kinds = "--resource=jobs.batch.volcano.sh,podgroups.scheduling.volcano.sh,pods"
        cluster.kubectl("create", "role", "reader", "--verb=get,list", kinds)
        account = f"--serviceaccount={cluster.namespace}:default"
        cluster.kubectl("create", "rolebinding", "reader", "--role=reader", account)
        config = yaml.safe_load(cluster.sandbox.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": token_of(cluster.sandbox, cluster.namespace)}
        config["contexts"][0]["context"]["namespace"] = cluster.namespace
        self.kubeconfig = folder / "tenant"
        self.kubeconfig.write_text(json.dumps(config))
        self.client = BlockingClient(Connection(str(self.kubeconfig)))
        cluster.eventually(lambda: self.run("job", "list").code == 0)

    def run(self, *arguments):
        return invoke("pyroclast", *arguments, "-k", self.kubeconfig)

    def why(self, name):
        return json.loads(self.run("why", name, "-o", "json").out)["answers"][0]

    def line(self, queue):
        return json.loads(self.run("queue", "line", queue, "-o", "json").out)


@pytest.fixture
def tenant(cluster, tmp_path):
    return Tenant(cluster, tmp_path)


def minutes_until(text):
    return round((datetime.fromisoformat(text).timestamp() - time.time()) / 60)


def submit_in_turn(cluster, *jobs):
    for body in jobs:
        made = cluster.create(body)
        namespace = made.metadata.namespace
        cluster.eventually(
            lambda m=made, n=namespace: cluster.client.get(POD_GROUPS, n, m.group_name)
        )


def test_numbers_places_and_starts_are_those_of_the_moment(cluster, tenant):
    cluster.add_node(cpu=32)
    queue = cluster.add_queue("team", capability={"cpu": 10})
    cluster.create(job("first", task(cpu=9), queue="team", runningEstimate="1h"))
    cluster.await_phase(JOBS, "first", "Running")
    waiting = [
        job(f"l{n}", task(cpu=6 + n), queue="team", runningEstimate="30m") for n in (1, 2, 3)
    ]
    submit_in_turn(cluster, *waiting)
    await_cause(cluster, "l3", Cause.QUEUE_LIMIT)
    listed = tenant.line("team")["jobs"]
    assert [(each["place"], each["name"], minutes_until(each["start"])) for each in listed] == [
        (1, "l1", 60),
        (2, "l2", 90),
        (3, "l3", 120),
    ]
    assert tenant.why("l3")["wait"]["shortBy"] == 8000

    stored = told(cluster, "l3").message
    cluster.client.patch(QUEUES, queue, {"spec": {"capability": {"cpu": 11}}})
    cluster.kubectl("delete", "vcjob", "l1")
    cluster.eventually(lambda: tenant.why("l3")["place"]["position"], 2)
    answer = tenant.why("l3")
    assert (answer["source"], answer["wait"]["shortBy"]) == ("scheduler", 7000)
    assert minutes_until(answer["place"]["start"]) == 90
    text = tenant.run("why", "l3").out
    assert "limited to 11 " in text
    assert re.search(r"2nd in line.* expected to start in about 1 h 30 min, at", text)
    assert told(cluster, "l3").message == stored


def test_a_tenant_learns_no_name_of_another_namespace(cluster, tenant):
    cluster.add_node(cpu=2)
    other = cluster.add_namespace()
    theirs = [job(f"secret-{n}", task(cpu=2)) for n in range(3)]
    for body in theirs:
        body["metadata"]["namespace"] = other
    submit_in_turn(cluster, *theirs, job("mine", task(cpu=2)))
    cluster.eventually(lambda: (tenant.why("mine")["place"] or {}).get("position"), 3)

    table = tenant.run("queue", "line", "default").out
    assert table.startswith(f"3 jobs wait in queue default: 1 of namespace {cluster.namespace}, ")
    assert table.splitlines()[2].split()[:2] == ["3", "mine"]
    group = cluster.client.list(POD_GROUPS, other)[0].metadata
    guessed = ask(tenant.client, Question(cluster.namespace, {group.name: group.uid}, "root"))
    assert not guessed.groups
    assert guessed.line.length == 3
    said = repr(guessed) + table + tenant.run("why", "mine", "-o", "yaml").out
    assert "secret" not in said
    assert other not in said
    for namespace in (other, ""):
        with pytest.raises(NotAllowedError, match="you may not read the PodGroups of"):
            ask(tenant.client, Question(namespace, {group.name: group.uid}))

    everything = cluster.pyroclast("queue", "line", "default", "-A").stdout
    assert [row.split()[1] for row in everything.splitlines()[2:]] == [other] * 2 + [
        cluster.namespace
    ]
    assert tenant.run("queue", "line", "absent").error == "there is no queue 'absent'"


def test_a_partly_started_job_says_why_the_rest_waits(cluster, tenant):
    cluster.add_node(cpu=2)
    cluster.create(job("sweep", task("main", 5, cpu=1), minAvailable=1))
    state = "is Running in queue default, and 3 of its 5 pods wait for a node"
    cluster.eventually(lambda: tenant.why("sweep")["state"], state)
    answer = tenant.why("sweep")
    assert (answer["source"], answer["reason"]) == ("scheduler", Cause.CLUSTER_FULL)


def test_questions_store_nothing_and_a_flood_of_them_starves_nobody(cluster, tenant):
    cluster.add_node(cpu=1)
    submit_in_turn(cluster, job("first", task(cpu=1)), job("second", task(cpu=1)))
    await_cause(cluster, "second", Cause.CLUSTER_FULL)
    cluster.await_phase(JOBS, "first", "Running")
    group = cluster.group_of("second").metadata
    question = Question(cluster.namespace, {group.name: group.uid}, "default")
    endpoint = cluster.client.get(SCHEDULER_ENDPOINTS, "", "volcano")
    with ThreadPoolExecutor(8) as pool:
        flood = pool.map(lambda _: ask(tenant.client, question), range(80))
        assert ask(cluster.client, question).groups[group.name].place.position == 1
        assert {answer.silence for answer in flood} <= {None, Silence.BUSY}
    assert cluster.client.get(SCHEDULER_ENDPOINTS, "", "volcano") == endpoint

    with pytest.raises(ApiError, match="only in a dry run"):
        tenant.client.patch(
            SCHEDULER_ENDPOINTS, endpoint, {"status": {"answer": "x"}}, sub="status"
        )
    with pytest.raises(ApiError, match="forbidden"):
        tenant.client.patch(SCHEDULER_ENDPOINTS, endpoint, {"spec": {"address": "127.0.0.1:1"}})


def test_without_an_answer_the_stored_reason_is_shown_as_such(cluster, tenant):
    cluster.add_node(cpu=1)
    cluster.create(job("big", task(cpu=2)))
    await_cause(cluster, "big", Cause.NEVER_FITS)

    def shown(*command):
        lines = tenant.run(*command).out.splitlines()
        assert any("NeverFits" in line for line in lines)
        assert any("stored reason" in line for line in lines)
        return lines[0]

    cluster.stop("admission")
    assert shown("why", "big").startswith("The scheduler cannot be reached: Pyroclast's webhook")
    cluster.restart("admission")
    cluster.eventually(lambda: tenant.why("big")["source"], "scheduler")

    cluster.sandbox.stop("scheduler", grace=10)
    assert shown("why", "big") == "No scheduler is running, so no waiting work can start."
    assert shown("queue", "line", "default").startswith("No scheduler is running")
    cluster.restart("scheduler")
    cluster.eventually(lambda: tenant.why("big")["source"], "scheduler")

    cluster.stop("scheduler")
    assert shown("why", "big").startswith("The scheduler cannot be reached")
    expired = json.dumps({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})
    cluster.kubectl("patch", "-n", "volcano-system", "lease", "volcano", "-p", expired)
    assert shown("why", "big").startswith("No scheduler is running")


def test_job_view_and_job_wait_give_the_reason_of_the_moment(cluster, tenant):
    cluster.add_node(cpu=32)
    queue = cluster.add_queue("team", capability={"cpu": 2})
    cluster.create(job("sweep", task("main", 3, cpu=1), queue="team", minAvailable=1))
    cluster.eventually(lambda: cluster.get(JOBS, "sweep").status.running, 2)
    cluster.create(job("next", task(cpu=2), queue="team"))
    cluster.eventually(lambda: "limited to 2 " in cluster.get(JOBS, "next").status.state.message)
    cluster.client.patch(QUEUES, queue, {"spec": {"capability": {"cpu": "2500m"}}})
    cluster.eventually(lambda: "limited to 2.5 " in tenant.why("next")["explanation"])

    waited = tenant.run("job", "wait", "next", "--timeout", "0").out
    assert waited.startswith("job next is still Pending: QueueLimit: Queue team is limited to 2.5 ")
    viewed = tenant.run("job", "view", "sweep").out
    assert "Waiting:\n  QueueLimit: It has 2 pods running, and 1 more waits." in viewed
    listed = tenant.run("queue", "line", "team").out
    assert listed.endswith("Started, with more pods waiting: sweep.\n")
