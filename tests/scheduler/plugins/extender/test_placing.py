"""The verbs that come before a bind."""

from collections import Counter
from itertools import product

import pytest

from pyroclast.api.waits import Cause
from scheduler.config.problems import Effect
from scheduler.config.review import review
from scheduler.engine.calls import Reply
from tests.scheduler.plugins.extender.served import (
    FPGA,
    HANG,
    MANAGED,
    ServedWorld,
    agree,
    configuration,
    refusing,
)

GATES = ["predicate", "allocateFunc", "jobReady", "queueOverused", "jobEnqueueable"]
BROKEN = {
    "hangs": HANG,
    "fails": Reply(error="answered with status 500"),
    "is no JSON": Reply(b"<html>"),
    "is no object": Reply(b"[1]"),
}


def test_a_request_has_volcanos_fields_and_units_and_one_call_is_enough():
    w = ServedWorld({"predicate": agree})
    w.nodes(5, cpu=4, resources={"nvidia.com/gpu": "2"})
    w.job("job", cpu="500m", memory="1Mi", limits={"nvidia.com/gpu": 1})
    assert w.run(1).running() == {"job": 1}
    (request,) = w.requests("predicate")
    task, node = request["task"], request["node"]
    scalars = {"nvidia.com/gpu": 1000, "pods": 1}
    assert task["Resreq"] == {
        "MilliCPU": 500, "Memory": 2**20, "ScalarResources": scalars, "MaxTaskNum": 0
    }  # fmt: skip
    assert (task["Job"], task["Status"], task["NodeName"]) == ("default/job", 1, "")
    assert task["Pod"]["metadata"]["name"] == task["Name"] == "job-0"
    assert (node["Name"], node["Tasks"]) == (w.bound()["job-0"], {})
    assert node["Idle"]["ScalarResources"]["nvidia.com/gpu"] == 2000


def test_a_gang_finds_the_few_nodes_that_pass_among_hundreds():
    w = ServedWorld({"predicate": refusing(*(f"node-{n}" for n in range(250) if n % 70 != 69))})
    w.nodes(250, cpu=1)
    w.job("gang", 3, cpu=1)
    assert set(w.run(2).bound().values()) == {"node-69", "node-139", "node-209"}
    assert len(w.requests("predicate")) < 1000


def test_a_refused_pod_quotes_the_extender_and_starts_once_that_changes_its_mind():
    w = ServedWorld({"predicate": refusing("node-0", "node-1")})
    w.nodes(2, cpu=1)
    w.job("job", cpu=1)
    assert w.run(100).wait("job").nodes == (('refused by the extender: "no"', 2),)
    w.verbs["predicate"] = refusing("node-0")
    assert w.run(31).bound() == {"job-0": "node-1"}


@pytest.mark.parametrize("together", [True, False], ids=["one gang", "separate jobs"])
def test_each_answer_sees_the_pods_that_were_approved_before(together):
    def two_a_node(request):
        return {"status": "full", "code": 2} if len(request["node"]["Tasks"]) >= 2 else {}

    w = ServedWorld({"predicate": two_a_node})
    w.nodes(3, cpu=64)
    for name, pods in {"gang": 6}.items() if together else ((f"job-{n}", 1) for n in range(7)):
        w.job(name, pods, cpu=1)
    assert Counter(w.run(5).bound().values()) == {"node-0": 2, "node-1": 2, "node-2": 2}


def test_scores_are_added_unscaled():
    w = ServedWorld(
        {"prioritize": lambda _: {"NodeScore": {"node-3": 5000.5}, "errorMessage": None}}
    )
    w.nodes(5, cpu=4)
    w.job("gang", 2, cpu=1)
    assert set(w.run(1).bound().values()) == {"node-3"}
    assert [len(each["nodes"]) for each in w.requests("prioritize")] == [5, 5]


def test_an_error_from_prioritize_keeps_the_pod_waiting():
    w = ServedWorld({"prioritize": lambda _: {"errorMessage": "no map"}})
    w.nodes(2, cpu=4)
    w.job("job", cpu=1)
    assert 'answered "no map" at prioritize' in w.run(0.9).wait("job").summary


def test_a_starving_gang_keeps_the_nodes_that_it_collected_while_it_is_placed_again():
    def dislike_the_first(request):
        return {"nodeScore": {node["Name"]: 1e4 for node in request["nodes"][1:]}}

    w = ServedWorld({"prioritize": dislike_the_first})
    w.nodes(2, cpu=2)
    w.queue("small")
    for index in range(200):
        w.job(f"small-{index}", queue="small", cpu=1, runs_for=20 + index % 7)
    w.run(1).job("gang", 3, cpu=1)
    assert w.run(120).running().get("gang") == 3


@pytest.mark.parametrize(
    ("verb", "fault"), [*product(GATES, BROKEN), *product(["onSessionOpen"], ["hangs", "fails"])]
)
def test_a_broken_extender_holds_back_only_its_own_pods_and_they_say_so(verb, fault):
    w = ServedWorld({"predicate": agree, verb: lambda _: BROKEN[fault]}, managedResources=[FPGA])
    w.nodes(2, cpu=2, resources={FPGA: "8"})
    for index in range(12):
        w.job(f"managed-{index}", cpu=1, priority=5, **MANAGED)
    w.run(0.5).job("plain", 4, cpu=1, runs_for=10)
    assert w.run(8).running() == {"plain": 4}
    wait = w.run(40).fresh_wait("managed-0")
    assert wait.cause in (Cause.EXTENDER_FAILED, Cause.AWAITING_EXTENDER)
    assert wait.cause is Cause.AWAITING_EXTENDER or f" at {verb}." in wait.summary
    w.verbs[verb] = lambda _: {"status": True} if verb == "jobReady" else {}
    assert len(w.run(62).running()) == 4


@pytest.mark.parametrize("verb", [*GATES, "prioritize", "onSessionOpen"])
def test_an_ignorable_extender_that_hangs_costs_one_timeout_for_a_whole_burst(verb):
    w = ServedWorld({"predicate": agree, verb: lambda _: HANG}, ignorable=True)
    w.nodes(2, cpu=20)
    for index in range(40):
        w.job(f"job-{index}", cpu=1)
    assert len(w.run(1.5).running()) == 40


def test_a_pod_on_which_the_extender_fails_stops_no_other():
    def predicate(request):
        return BROKEN["fails"] if request["task"]["Name"] == "bad-0" else {}

    w = ServedWorld({"predicate": predicate})
    w.node(cpu=1)
    w.job("bad", cpu=1)
    w.job("good", cpu=1)
    assert w.run(0.5).running() == {"good": 1}


@pytest.mark.parametrize("ignorable", [False, True])
def test_a_gang_with_a_pod_that_cannot_be_allocated_is_deallocated_whole(ignorable):
    def allocate(request):
        return {"errorMessage": "no\nport"} if request["task"]["Name"] == "gang-2" else {}

    w = ServedWorld({"allocateFunc": allocate, "deallocateFunc": agree}, ignorable=ignorable)
    w.nodes(3, cpu=1)
    w.job("gang", 3, cpu=1)
    assert w.run(0.9).bound() == {}
    assert w.wait("gang").summary == 'The extender cannot allocate pod gang-2: "no port".'

    def places(verb):
        return sorted((r["task"]["Name"], r["task"]["NodeName"]) for r in w.requests(verb))

    assert places("deallocateFunc") == places("allocateFunc")[:2]


def test_a_gang_is_bound_only_once_the_extender_calls_it_ready():
    w = ServedWorld({"jobReady": lambda _: {"status": False}})
    w.node(cpu=2)
    w.job("gang", 2, cpu=1)
    assert w.run(5).wait("gang").cause is Cause.EXTENDER_REFUSED
    job = w.requests("jobReady")[0]["job"]
    assert (len(job["TaskStatusIndex"]["2"]), job["Allocated"]["MilliCPU"]) == (2, 2000)
    w.verbs["jobReady"] = lambda _: {"status": True}
    assert w.run(30).running() == {"gang": 2}


def test_an_overused_queue_waits_while_the_others_run():
    w = ServedWorld({"queueOverused": lambda r: {"overused": r["queue"]["Name"] == "team"}})
    w.node(cpu=2)
    w.queue("team")
    w.job("waits", queue="team", cpu=1)
    w.job("runs", cpu=1)
    assert w.run(5).running() == {"runs": 1}
    assert "queue team is overused" in w.wait("waits").summary
    w.verbs["queueOverused"] = agree
    assert w.run(2).running() == {"runs": 1, "waits": 1}


def test_a_rejected_job_holds_up_no_equal_one_and_the_extender_hears_of_each_admission():
    def vote(request):
        return {"status": -1 if request["job"]["Name"] in ("job-0", "bare") else 1}

    w = ServedWorld({"jobEnqueueable": vote, "jobEnqueued": agree})
    w.node(cpu=8)
    for index in range(3):
        w.job(f"job-{index}", cpu=1)
    w.group("bare", minResources={"cpu": "1"})
    w.pod("pod", group="bare", cpu=1)
    assert w.run(60).running() == {"job-1": 1, "job-2": 1}
    for name in ("job-0", "bare"):
        assert (w.admitted(name), w.wait(name).cause) == (False, Cause.EXTENDER_REFUSED)
    w.verbs["jobEnqueueable"] = agree
    assert len(w.run(31).running()) == 4
    told = sorted(request["job"]["Name"] for request in w.requests("jobEnqueued"))
    assert told == ["bare", "job-0", "job-1", "job-2"]


def test_questions_come_within_a_session_and_an_idle_scheduler_opens_none():
    w = ServedWorld(dict.fromkeys(("onSessionOpen", "predicate", "onSessionClose"), agree))
    w.node(cpu=2)
    for name in ("first", "second"):
        w.job(name, cpu=1)
        w.run(60)
    assert [verb for verb, _ in w.asked] == ["onSessionOpen", "predicate", "onSessionClose"] * 2
    session = w.requests("onSessionOpen")[1]
    assert [task["Name"] for task in session["Nodes"]["node-0"]["Tasks"].values()] == ["first-0"]
    assert session["Jobs"]["default/second"]["TaskStatusIndex"].keys() == {"1"}
    assert (list(session["NamespaceInfo"]), list(session["Queues"])) == (["default"], ["default"])


@pytest.mark.parametrize("url", ["", "extender:8713", "/api/v1", "http://["])
def test_without_a_url_nothing_is_sent_and_its_pods_wait(url):
    (problem,) = review(configuration(["predicate"], url)).problems
    assert (problem.effect, problem.name) == (Effect.UNSUPPORTED, "extender/extender.urlPrefix")
    w = ServedWorld({"predicate": agree}, url=url)
    w.node(cpu=1)
    w.job("job", cpu=1)
    assert "extender.urlPrefix" in w.run(5).wait("job").summary
    assert (w.asked, w.bound()) == ([], {})
