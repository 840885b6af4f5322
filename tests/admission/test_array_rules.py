import pytest

from admission.settings import Settings
from pyroclast.api import arrays
from pyroclast.api.array_record import RECORD_KEY, ArrayRecord, write_record
from tests.admission.reviews import problems, review
from tests.controllers.array.sweep import part_of
from tests.e2e.harness.builders import job, pod_group

ARRAY = f"metadata.annotations[{arrays.ARRAY}]"
RETRY = f"metadata.annotations[{arrays.RETRY}]"


def array(indexes, name="a", retry=None):
    given = {arrays.ARRAY: indexes, arrays.RETRY: retry}
    return job(name, annotations={key: text for key, text in given.items() if text is not None})


def begun(body):
    record = {RECORD_KEY: write_record(ArrayRecord("0-9"))}
    return body | {"status": {"state": {"phase": "Running"}, "controlledResources": record}}


def test_an_array_is_admitted_without_a_warning():
    response = review("/jobs/validate", array("0-99999%8"))
    assert response["allowed"]
    assert not response.get("warnings")


def test_it_does_nothing_on_a_podgroup():
    response = review("/podgroups/validate", pod_group("g", annotations={arrays.ARRAY: "0-1"}))
    assert "belongs in the metadata of a Volcano Job" in response["warnings"][0]


def test_the_field_is_named_wherever_the_annotation_is():
    bad = array("9-0")
    assert "runs backwards" in problems("/jobs/validate", bad)[ARRAY]
    assert list(problems("/jobtemplates/validate", bad)) == [ARRAY]
    assert list(problems("/jobtemplates/validate", bad, array("0-9"))) == [ARRAY]
    cron_job = {"metadata": {"name": "c"}, "spec": {"schedule": "@daily", "jobTemplate": bad}}
    assert list(problems("/cronjobs/validate", cron_job)) == [f"spec.jobTemplate.{ARRAY}"]


def test_the_last_trials_pods_must_have_valid_names():
    name = "x" * (63 - len("-99-main-0"))
    assert not problems("/jobs/validate", array("0-99", name))
    assert "-100-main-0" in problems("/jobs/validate", array("0-100", name))["spec.tasks[0].name"]


@pytest.mark.parametrize(
    ("old", "new", "refused"),
    [
        (array("0-9%2"), array("0-9%4"), {}),
        (array("0-9%2"), array("5-9, 0-4"), {}),
        (array("0-9"), array("0-9", retry="1"), {}),
        (array("0-9"), array("0-19"), {ARRAY: "must stay 0-9"}),
        (array("0-9"), array(None), {ARRAY: "must stay 0-9"}),
        (array("0-9"), array("0-9%0"), {ARRAY: "% must be followed"}),
        (array("0-9"), array("0-9", retry="yes"), {RETRY: "whole number"}),
        (array("0-9", retry="1"), array("0-9"), {RETRY: "on its way"}),
    ],
)
def test_updates(old, new, refused):
    found = problems("/jobs/validate", begun(new), begun(old))
    assert found.keys() == refused.keys()
    assert all(text in found[field] for field, text in refused.items())


def test_a_job_cannot_become_an_array():
    assert "cannot be added" in problems("/jobs/validate", array("0-9"), array(None))[ARRAY]


def test_only_the_controllers_create_trials():
    trial = job("a-7")
    trial["metadata"] |= part_of("a", {arrays.NAME: "a", arrays.INDEX: "7"})
    assert "job retry --failed a" in problems("/jobs/validate", trial)["metadata.ownerReferences"]
    assert not problems("/jobs/validate", trial, user=Settings().controllers_user)
    trial["metadata"]["name"] = "copy"
    assert not problems("/jobs/validate", trial)
