"""Reading how many nodes an autoscaler may still add."""

import math

import pytest
import yaml

from pyroclast.api import policy
from pyroclast.api.autoscalers import NodePool, nodes_left
from pyroclast.api.core import Data
from pyroclast.api.meta import ObjectMeta, parse


def status(text, namespace="kube-system"):
    return Data(ObjectMeta(namespace=namespace), {"status": text})


def groups(*sizes):
    healths = ({"maxSize": most, "nodeCounts": {"registered": {"total": n}}} for n, most in sizes)
    listed = [{"health": each} for each in healths]
    return yaml.safe_dump({"autoscalerStatus": "Running", "nodeGroups": listed})


def pool(limits, **used):
    return parse({"spec": {"limits": limits}, "status": {"resources": used}}, NodePool)


def test_the_room_of_all_node_groups_and_pools_is_added():
    pools = [pool({"cpu": "320", "memory": "1Ti"}, cpu="64", memory="64Gi", nodes="2")]
    assert nodes_left([status(groups((2, 10), (5, 3)))], pools) == 8 + 8


def test_a_status_in_a_users_namespace_is_no_sign_of_an_autoscaler():
    assert nodes_left([status(groups((2, 10)), "vision")], []) is None


@pytest.mark.parametrize(
    "text", ["", "Status at 12:00:\nHealth: Healthy (ready=1)", "[", "a: &a [*a]"]
)
def test_a_status_that_cannot_be_read_states_no_limit(text):
    assert nodes_left([status(text)], []) == math.inf


@pytest.mark.parametrize(
    ("given", "left"),
    [
        (pool({}, cpu="8", nodes="1"), math.inf),
        (pool({"cpu": "8"}, cpu="16", nodes="2"), 0),
        (pool({"cpu": "80"}), 0),
        (pool({"cpu": "many"}, cpu="8", nodes="1"), 0),
    ],
)
def test_a_pool(given, left):
    assert nodes_left([], [given]) == left


@pytest.mark.parametrize(
    ("key", "text", "why"),
    [
        (policy.PROVISIONING_CLASS, "true", "is not a provisioning class, such as best-effort"),
        (policy.PROVISIONING_PARAMETERS, "a=1,a=2", "names a twice"),
        (policy.PROVISIONING_PARAMETERS, f"a={'x' * 256}", "a is longer than 255 characters"),
    ],
)
def test_a_queues_bad_provisioning_setting_is_named(key, text, why):
    (problem,) = policy.read_policy({key: text})[1]
    assert problem.key == key
    assert why in problem.why
