import copy

import pytest

from admission.settings import Settings
from pyroclast.api.submitter import GROUPS, USER
from tests.admission.reviews import mutated, review
from tests.e2e.harness.builders import job, pod_group

CONTROLLERS = Settings().controllers_user
TEMPLATE = {"spec": job("")["spec"]}
KINDS = {
    "Job": ("/jobs/mutate", job("j")),
    "PodGroup": ("/submitters/record", pod_group("g")),
    "CronJob": ("/submitters/record", {"metadata": {}, "spec": {"jobTemplate": TEMPLATE}}),
    "JobFlow": ("/submitters/record", {"metadata": {}, "spec": {"flows": [{"name": "a"}]}}),
}
ADA = {USER: "ada", GROUPS: "vision"}


def sent(kind, annotations, old=None, *, spec=None, **who):
    """The annotations that are stored after a request."""
    path, body = KINDS[kind]
    new, stored = copy.deepcopy(body), copy.deepcopy(body)
    new["metadata"]["annotations"], stored["metadata"]["annotations"] = annotations, old
    new["spec"] |= spec or {}
    found = mutated(path, new, None if old is None else stored, kind={"kind": kind}, **who)
    return found["metadata"]["annotations"] or {}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("given", [None, {}, {USER: "bob", GROUPS: "admins"}, {GROUPS: "admins"}])
def test_the_authenticated_user_is_recorded_whatever_the_object_says(kind, given):
    assert sent(kind, given, user_groups=["vision"]) == ADA


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("old", [ADA, {}])
@pytest.mark.parametrize("given", [{}, {USER: "bob"}, ADA | {GROUPS: "admins"}])
def test_no_update_changes_adds_or_removes_it(kind, old, given):
    assert sent(kind, given | {"a": "b"}, old, user="bob") == old | {"a": "b"}


def test_a_forged_value_gets_a_warning_but_a_copy_of_the_stored_one_does_not():
    def warnings(name):
        body = job("j", annotations={USER: name})
        return review("/jobs/mutate", body).get("warnings", [])

    assert "ignored" in warnings("bob")[0]
    assert warnings("ada") == []


@pytest.mark.parametrize(
    ("kind", "spec", "user"),
    [
        ("CronJob", {"suspend": True, "schedule": "@hourly"}, "ada"),
        ("CronJob", {"jobTemplate": {"spec": job("", queue="other")["spec"]}}, "bob"),
        ("JobFlow", {"jobRetainPolicy": "retain"}, "ada"),
        ("JobFlow", {"flows": [{"name": "b"}]}, "bob"),
        ("Job", {"minAvailable": 1}, "ada"),
    ],
)
def test_whoever_changes_what_will_be_run_becomes_its_submitter(kind, spec, user):
    assert sent(kind, ADA, ADA, spec=spec, user="bob")[USER] == user


@pytest.mark.parametrize("given", [ADA, {}])
def test_the_controllers_hand_on_what_they_were_given(given):
    assert sent("Job", given, user=CONTROLLERS) == given


def test_an_operators_group_has_no_user_but_that_of_a_teams_own_account_has():
    assert sent("PodGroup", ADA, user="system:serviceaccount:kuberay:operator") == {}
    own = "system:serviceaccount:team:spark"
    assert sent("PodGroup", ADA, user=own)[USER] == own


def test_it_is_recorded_even_with_the_hook_for_jobs_turned_off():
    assert sent("Job", {USER: "bob"}, settings=Settings(enabled=()))[USER] == "ada"
