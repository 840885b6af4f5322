"""Which runs count as a node's failures, and where retries are told not to go."""

import pytest

from controllers.hardware import evidence, plan
from controllers.job.blame import places_to_avoid
from controllers.job.record import Slot
from pyroclast.api.attempts import (
    HISTORY_KEY,
    Attempt,
    History,
    PodRun,
    Reason,
    encode_history,
    read_history,
)
from pyroclast.api.core import Node
from pyroclast.api.job import Job
from pyroclast.api.meta import moment, parse
from pyroclast.api.node_failures import FAILURES, KEPT_FOR, MOST_FAILURES, write_failures
from sandbox.nodes import builder
from tests.e2e.harness import builders

NOW = 1_800_000_000


def run(index, reason, at, since=-100):
    times = {"started": moment(NOW + since), "ended": moment(NOW + at)}
    return PodRun(**times, reason=reason, task="main", index=index, node=f"n{index}", gpus=["g"])


def job(*attempts):
    made = parse(builders.job("job"), Job)
    history = History([Attempt(number=n, pods=list(runs)) for n, runs in enumerate(attempts)])
    made.status.controlled_resources = {HISTORY_KEY: encode_history(history).decode()}
    return made


ERROR = Reason.ERROR
CASES = {
    "an error": ([run(0, ERROR, 0), run(1, Reason.RESTARTED, 0)], ["n0"]),
    "peers follow": ([run(1, ERROR, 2), run(0, ERROR, 0), run(2, ERROR, 600)], ["n0"]),
    "in one second": ([run(1, ERROR, 0), run(0, ERROR, 0)], ["n1"]),
    "hours apart": ([run(0, ERROR, 0), run(1, ERROR, 7200)], ["n0", "n1"]),
    "started afterwards": ([run(0, ERROR, 0), run(1, ERROR, 9, since=5)], ["n0", "n1"]),
    "one pod twice": ([run(0, ERROR, 0), run(0, ERROR, 1, since=0)], ["n0", "n0"]),
    "after an OOM kill": ([run(1, ERROR, 0), run(0, Reason.OOM_KILLED, 0)], []),
    "after a deadline": ([run(0, Reason.DEADLINE_EXCEEDED, 0), run(1, ERROR, 1)], []),
    "an eviction that took 30 s": ([run(1, ERROR, 0), run(0, Reason.PREEMPTED, 30)], []),
    "a deletion": ([run(0, Reason.DELETED, 0), run(1, ERROR, 1)], []),
    "a lost node": ([run(1, ERROR, 0), run(0, Reason.NODE_LOST, 340)], []),
    "stopped": ([run(0, Reason.STOPPED, 0), run(1, Reason.EVICTED, 0)], []),
}


@pytest.mark.parametrize(("runs", "nodes"), CASES.values(), ids=CASES)
def test_only_a_pods_own_error_counts(runs, nodes):
    assert [each.node for each in evidence.findings(job(runs)) if each.counts] == nodes


def test_a_retry_avoids_the_first_failure_of_its_gang_and_its_own():
    status = job([run(0, ERROR, 0), run(1, ERROR, 1)], [run(2, Reason.PREEMPTED, 9)]).status
    assert [places_to_avoid(status, Slot("main", at)) for at in (0, 1, 2)] == [
        "n0,g",
        "n0,g n1,g",
        "n0,g",
    ]
    assert places_to_avoid(job([run(0, Reason.COMPLETED, 0)]).status, Slot("main", 0)) == ""


def test_a_nodes_record_is_bounded_fades_and_counts_nothing_twice():
    def node_with(failures):
        return parse(builder.node("n0", annotations={FAILURES: write_failures(failures)}), Node)

    findings = list(evidence.findings(job(*([run(0, ERROR, at)] for at in range(70)))))
    stored = plan.with_findings(parse(builder.node("n0"), Node), findings, NOW + 70)
    assert [each.at - NOW for each in stored] == list(range(70 - MOST_FAILURES, 70))
    assert plan.with_findings(node_with(stored), findings, NOW + 70) == stored
    assert len(plan.with_findings(node_with(stored), findings, NOW + KEPT_FOR + 60)) == 9
    excused = findings[-1]._replace(counts=False)
    assert plan.with_findings(node_with(stored), [excused], NOW + 70) == stored[:-1]


def test_a_run_is_not_judged_again_once_those_before_it_are_left_out():
    def found(runs, every):
        made = job(runs)
        history = read_history(made.status)
        history.attempts[0].counts = {ERROR: every}
        made.status.controlled_resources[HISTORY_KEY] = encode_history(history).decode()
        return {each.node: each.counts for each in evidence.findings(made)}

    early, late = [run(n, ERROR, 0) for n in range(8)], [run(n, ERROR, 9000) for n in (20, 21)]
    assert found(early[:1], every=8) == {}
    assert [node for node, counts in found([*early, *late], every=10).items() if counts] == [
        "n0",
        "n20",
    ]
    assert "n20" not in found([*early, *late], every=11)
