import pytest

from admission.settings import Settings
from pyroclast.api.queue import ALLOWED_NAMESPACES, HIERARCHY, HIERARCHY_WEIGHTS, MAX_RUNNING_JOBS
from tests.admission.reviews import Facts, mutated, problems, queue

PATH = "/queues/validate"
BUSY = {"allocated": {"pods": "2"}}
TREE = [
    queue("org", capability={"cpu": 8}, deserved={"cpu": 6}),
    queue("team", parent="org", deserved={"cpu": 4}),
    queue("leaf", parent="team", capability={"cpu": 5}),
    queue("busy", status=BUSY, annotations={HIERARCHY: "root/sci/a"}),
    queue("small", capability={"cpu": 1}, deserved={"cpu": 1}),
]


def check(new, **options):
    name = new["metadata"]["name"]
    old = next((each for each in [queue("root"), *TREE] if each["metadata"]["name"] == name), None)
    return problems(PATH, new, old, facts=Facts(TREE), **options)


def annotated(**values):
    keys = {"path": HIERARCHY, "weights": HIERARCHY_WEIGHTS}
    keys |= {"jobs": MAX_RUNNING_JOBS, "namespaces": ALLOWED_NAMESPACES}
    return queue("q", annotations={keys[key]: value for key, value in values.items()})


def test_defaults_and_fractions():
    given = annotated(path="sci/a", weights="2/3")
    given["spec"] = {"capability": {"cpu": 0.5, "memory": 1e-07}, "guarantee": None, "weight": 0}
    result = mutated("/queues/mutate", given)
    assert result["metadata"] == annotated(path="root/sci/a", weights="1/2/3")["metadata"]
    assert result["spec"] == {
        "capability": {"cpu": "0.5", "memory": "0.0000001"},
        "guarantee": None,
        "weight": 1,
        "reclaimable": True,
    }


def test_q2_a_childs_capability_may_not_exceed_an_ancestors():
    found = check(queue("q", parent="team", capability={"cpu": "8001m"}))
    assert found == {
        "spec.capability.cpu": "8001m is more than the cpu capability 8 of 'org', which is above it"
    }


@pytest.mark.parametrize(
    ("new", "field", "words"),
    [
        (queue("q", capability={"cpu": "lots"}), "spec.capability.cpu", "not a quantity"),
        (queue("q", deserved={"cpu": "-1"}), "spec.deserved.cpu", "negative"),
        (queue("q", capability={"a.io/gpu": "0.5"}), "spec.capability.a.io/gpu", "whole"),
        (queue("q", capability={"deviceclass/": 1}), "spec.capability.deviceclass/", "the form"),
        (queue("q", deserved={"deviceclass/a": "0.5"}), "spec.deserved.deviceclass/a", "whole"),
        (queue("q", guarantee={"resource": {"cpu": 1}}), "spec.deserved.cpu", "guarantee, 1"),
        (queue("q", deserved={"cpu": 2}, capability={"cpu": 1}), "spec.deserved.cpu", "at most"),
        (queue("q", parent="taem"), "spec.parent", "did you mean 'team'?"),
        (queue("q", parent="q"), "spec.parent", "own ancestor"),
        (queue("q", parent="busy"), "spec.parent", "runs 2 pods"),
        (queue("q", parent="org", deserved={"cpu": 3}), "spec.deserved.cpu", "add up to 7"),
        (queue("q", parent="org", deserved={"memory": "1Gi"}), "spec.deserved.memory", "own 0"),
        (queue("org", capability={"cpu": 4}, deserved={"cpu": 4}), "spec.capability.cpu", "'leaf'"),
        (queue("org", deserved={"cpu": 3}), "spec.deserved.cpu", "add up to 4"),
        (queue("org", parent="leaf", deserved={"cpu": 6}), "spec.parent", "own ancestor"),
        (queue("team", parent="small"), "spec.parent", "of 'leaf' under"),
        (queue("root", capability={"cpu": 1}), "spec.capability", "root queue"),
        (queue("root", parent="org"), "spec.parent", "no parent"),
        (annotated(jobs="-1"), f"metadata.annotations[{MAX_RUNNING_JOBS}]", "a count"),
        (annotated(namespaces="a;b"), f"metadata.annotations[{ALLOWED_NAMESPACES}]", "'a;b'"),
        (annotated(path="a/b", weights="1"), f"metadata.annotations[{HIERARCHY_WEIGHTS}]", "each"),
        (annotated(path="a", weights="nan"), f"metadata.annotations[{HIERARCHY_WEIGHTS}]", "above"),
        (annotated(path="root/sci", weights="1/1"), f"metadata.annotations[{HIERARCHY}]", "'busy'"),
    ],
)
def test_a_refusal_names_the_field(new, field, words):
    assert words in check(new)[field]


def test_a_child_within_its_parent_is_admitted():
    assert check(queue("q", parent="org", capability={"cpu": 8}, deserved={"cpu": 2})) == {}


def test_depth_counts_the_subtree_that_moves():
    moved = queue("team", parent="default")
    assert check(moved, settings=Settings(max_queue_depth=3)) == {}
    assert "3 deep" in check(moved, settings=Settings(max_queue_depth=2))["spec.parent"]


def test_root_protection_can_be_turned_off():
    root = queue("root", capability={"cpu": 1})
    assert check(root, settings=Settings(protect_root_queue=False)) == {}


def test_an_update_is_checked_only_in_what_it_changes():
    old = queue("q", parent="gone", capability={"cpu": "x"}, status={"state": "Closing"})
    assert problems(PATH, old | {"spec": old["spec"] | {"weight": 2}}, old) == {}


@pytest.mark.parametrize("parents", [{"a": "a"}, {"a": "b", "b": "c", "c": "a"}])
def test_a_queue_in_a_stored_loop_can_be_deleted(parents):
    loop = [queue(name, parent=parent) for name, parent in parents.items()]
    assert problems("/queues/validate", None, loop[0], facts=Facts(loop), name="a") == {}


def test_a_stored_loop_stops_nothing():
    loop = [queue("a", parent="b"), queue("b", parent="a")]
    assert problems(PATH, queue("a", parent="root"), loop[0], facts=Facts(loop)) == {}
    assert problems(PATH, queue("c", parent="a"), facts=Facts(loop)) == {}


@pytest.mark.parametrize(
    ("name", "strict", "words"),
    [
        ("root", False, "cannot be deleted"),
        ("default", False, "cannot be deleted"),
        ("team", False, "child queues: leaf"),
        ("busy", True, "runs 2 pods"),
        ("busy", False, ""),
    ],
)
def test_deletion(name, strict, words):
    settings = Settings(check_allocated_pods=strict)
    found = problems(PATH, None, queue(name), facts=Facts(TREE), settings=settings)
    assert bool(found) == bool(words)
    assert words in found.get("", "")
