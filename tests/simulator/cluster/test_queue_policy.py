from pyroclast.api import policy
from pyroclast.api.submitter import USER
from sandbox.nodes import keys
from tests.e2e.harness import builders
from tests.simulator.runs import FOUR_CPUS, job, queue, run


def test_time_limits_members_and_warnings_work_in_a_simulation():
    team = queue("team")
    settings = {policy.MAX_RUN_TIME: "30m", policy.MIN_RUN_TIME: "1m"}
    team["metadata"]["annotations"] = settings | {policy.ALLOWED_USERS: "ada,namespace:default"}
    long = {"annotations": {keys.RUN_FOR: "5h"}, "spec": {"queue": "team"}, "cpu": 1}
    own, other = job("own", **long), job("other", **long)
    own["metadata"]["annotations"][USER], other["metadata"]["annotations"][USER] = "ada", "bob"
    plain = builders.pod("plain", annotations={"scheduling.volcano.sh/queue-name": "team"})
    plain["spec"]["restartPolicy"] = "Never"
    result = run(FOUR_CPUS, team, own, other, plain)
    jobs = {each.name: each for each in result.jobs}
    assert (jobs["own"].finished, jobs["plain"].finished) == (1800, 1800)
    assert "user 'bob' is not among" in repr(jobs["other"])
    assert any("min-run-time has no effect" in note for note in result.notes)
    assert not any("never end" in note for note in result.notes)
