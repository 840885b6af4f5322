"""Nothing is evicted before the extender has agreed, to the victims and to their nodes."""

import pytest

from tests.scheduler.plugins.extender.served import FPGA, HANG, ServedWorld, agree, refusing


def full(verbs, **arguments):
    w = ServedWorld(verbs, actions="preempt, reclaim", **arguments)
    w.nodes(3, cpu=1)
    for index in range(3):
        w.job(f"low-{index}", cpu=1, nodeSelector={"kubernetes.io/hostname": f"node-{index}"})
    assert len(w.run(5).running()) == 3
    return w


def only(name):
    def vote(request):
        return {
            "status": 1,
            "victims": [each for each in request["evictees"] if each["Name"] == name],
        }

    return vote


@pytest.mark.parametrize("spare", range(3))
@pytest.mark.parametrize("verb", ["preemptable", "reclaimable"])
def test_only_a_victim_that_the_extender_names_is_evicted(verb, spare):
    w = full({verb: only(f"low-{spare}-0"), "deallocateFunc": agree})
    w.queue("other")
    w.job("high", cpu=1, priority=9, queue="default" if verb == "preemptable" else "other")
    assert (w.run(10).evicted(), w.bound("high")) == (
        [f"low-{spare}-0"],
        {"high-0": f"node-{spare}"},
    )
    assert [each["task"]["Name"] for each in w.requests("deallocateFunc")] == w.evicted()


def test_an_extender_that_abstains_or_does_not_manage_the_evictor_spares_nobody():
    for w in full({"preemptable": agree}), full({"preemptable": only("")}, managedResources=[FPGA]):
        w.job("high", cpu=1, priority=9)
        assert len(w.run(10).evicted()) == 1


@pytest.mark.parametrize("ignorable", [False, True])
def test_while_it_does_not_answer_nothing_is_evicted_and_the_reason_says_so(ignorable):
    w = full({"preemptable": lambda _: HANG}, ignorable=ignorable)
    w.job("high", cpu=1, priority=9)
    assert w.run(10).evicted() == []
    assert "the extender did not answer" in w.fresh_wait("high").summary
    w.verbs["preemptable"] = agree
    assert len(w.run(60).evicted()) == 1


@pytest.mark.parametrize("passes", range(3))
def test_nothing_is_evicted_from_a_node_that_eviction_cannot_help(passes):
    w = full({"predicate": agree})
    w.verbs["predicate"] = refusing(*(f"node-{n}" for n in range(3) if n != passes))
    w.job("high", cpu=1, priority=9)
    assert (w.run(10).evicted(), w.bound("high")) == (
        [f"low-{passes}-0"],
        {"high-0": f"node-{passes}"},
    )


@pytest.mark.parametrize(("code", "evicted"), [(2, 2), (3, 0), (0, 0)])
def test_a_refusal_with_code_2_is_cured_by_evicting_just_enough(code, evicted):
    def at_most_two_others(request):
        crowded = request["task"]["Name"] == "high-0" and len(request["node"]["Tasks"]) > 2
        return {"status": "crowded", "code": code} if crowded else {}

    w = ServedWorld({"predicate": at_most_two_others}, actions="preempt")
    w.node(cpu=64)
    for index in range(4):
        w.job(f"low-{index}", cpu=1)
    w.run(5).job("high", cpu=1, priority=9)
    w.run(3)
    assert (len(w.evicted()), "high" in w.running()) == (evicted, bool(evicted))
