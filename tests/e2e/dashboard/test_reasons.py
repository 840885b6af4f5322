"""The dashboard and `pyroclast why` read a pending reason as data, or else show its text whole."""

import json

import pytest

from pyroclast.api.meta import to_json
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from tests.e2e.harness.builders import job, pod_group, task, vgpu
from tests.e2e.scheduler.looking import await_cause, told

ADVICE = (
    "ask for at most 16 GiB of GPU memory (volcano.sh/vgpu-memory: 16384) on each GPU, "
    "or add larger nodes."
)
EARLIER_MESSAGE = (
    "Others come first. It is number 3 in its queue's line. (As of 2026-01-01T00:00:00Z.) "
    "What would help: wait."
)


def shown(cluster, dashboard, kind, name):
    """The dashboard's panel and the command's answer."""
    path = f"{kind}/{cluster.namespace}/{name}"
    cluster.eventually(lambda: any(dashboard.read(path)["scheduler"].values()))  # it has been asked
    panel = dashboard.read(path)["why"]
    printed = cluster.pyroclast("why", name, "-n", cluster.namespace, "-o", "json").stdout
    (answer,) = json.loads(printed)["answers"]
    assert list(answer)[:5] == ["subject", "state", "reason", "explanation", "advice"]
    return panel, answer


def store(cluster, group, conditions):
    cluster.client.patch(POD_GROUPS, group, {"status": {"conditions": conditions}})


@pytest.fixture
def too_large(cluster):
    """The PodGroup of a Job `big`, once it has its reason."""
    cluster.add_node(cards=1)
    cluster.create(job("big", task(limits=vgpu(20000))))
    await_cause(cluster, "big", Cause.NEVER_FITS)
    cluster.eventually(lambda: ADVICE in told(cluster, "big").message)
    return cluster.group_of("big")


def test_the_schedulers_reason_is_shown_in_parts(cluster, local, too_large):
    for kind, name in (("jobs", "big"), ("podgroups", too_large.metadata.name)):
        panel, answer = shown(cluster, local, kind, name)
        assert panel["advice"] == answer["advice"] == ADVICE
        assert answer["explanation"].startswith(panel["explanation"])
        assert panel["source"] == "scheduler"


def test_a_reason_without_data_of_its_own_is_shown_whole(cluster, local, too_large):
    cluster.stop("scheduler")
    group = cluster.create(pod_group("other", 1))
    for transition_id, reason, message in (
        ("InLine", "InLine", EARLIER_MESSAGE),
        ("0b1f6c1e-5c0d", "NotEnoughResources", "1/1 tasks in gang unschedulable"),
        (told(cluster, "big").transition_id, "NeverFits", "Somebody changed the message."),
        ('{"gist": 1, "summary": {}}', "InLine", "Others come first."),
    ):
        written = {"transitionID": transition_id, "reason": reason, "message": message}
        store(cluster, group, [{"type": "Unschedulable", "status": "True", **written}])
        panel, answer = shown(cluster, local, "podgroups", "other")
        assert panel["explanation"] == answer["explanation"] == message
        assert (panel["advice"], answer["advice"], panel["asOf"]) == ("", "", None)


def test_an_upgrade_does_not_rewrite_a_reason_that_still_holds(cluster, too_large):
    cluster.stop("scheduler")
    condition = told(cluster, "big")
    gist = json.loads(condition.transition_id)["gist"]
    # The scheduler must add the Admitted condition again, which shows that it has looked.
    store(cluster, too_large, [to_json(condition) | {"transitionID": gist}])
    cluster.restart("scheduler")
    cluster.eventually(lambda: cluster.group_of("big").verdict("Admitted"))
    assert told(cluster, "big").transition_id == gist
