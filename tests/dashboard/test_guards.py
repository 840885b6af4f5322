"""Which requests are let in, what may be submitted, and what the page's files may contain."""

import re
from pathlib import Path

import pytest
import yaml
from werkzeug.exceptions import BadRequest

import dashboard
from dashboard.guards import objection
from dashboard.submissions import prepare
from manifests import FOLDER
from manifests.source.workloads import IMAGE
from pyroclast.api.waits import Cause
from tests.cli.invoke import invoke

STATIC = Path(dashboard.__file__).parent / "static"
JOB = "apiVersion: batch.volcano.sh/v1alpha1\nkind: Job\n"
LINK = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}


@pytest.mark.parametrize(
    ("path", "headers", "refused"),
    [
        ("/api/jobs", {}, False),
        ("/api/jobs", {"Host": "[::1]:8780"}, False),
        ("/api/jobs", {"Host": "LOCALHOST"}, False),
        ("/api/jobs", {"Origin": "http://127.0.0.1:8780", "Sec-Fetch-Site": "same-origin"}, False),
        ("/", LINK, False),
        ("/api/jobs", LINK, True),
        ("/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, True),
        ("/api/jobs", {"Sec-Fetch-Site": "same-site"}, True),
        ("/api/jobs", {"Origin": "http://127.0.0.1:9999"}, True),
        ("/api/jobs", {"Origin": "null"}, True),
        ("/api/jobs", {"Host": "other.example:8780", "Sec-Fetch-Site": "same-origin"}, True),
        ("/api/jobs", {"Host": "127.0.0.1.other.example"}, True),
        ("/api/jobs", {"Host": "localhost:1@other.example"}, True),
        ("/api/jobs", {"Host": ""}, True),
    ],
)
def test_local_requests(path, headers, refused):
    assert bool(objection(path, {"Host": "127.0.0.1:8780"} | headers, local=True)) == refused


@pytest.mark.parametrize(("site", "refused"), [("same-origin", False), ("cross-site", True)])
def test_a_shared_dashboard_works_behind_a_proxy_that_rewrites_the_host(site, refused):
    headers = {"Host": "service", "Origin": "https://batch.example", "Sec-Fetch-Site": site}
    assert bool(objection("/api/jobs", headers, local=False)) == refused


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--listen-address", "0.0.0.0"], "--sign-in"),
        (["--listen-address", ""], "--sign-in"),
        (["--tls-cert-file", "a"], "--tls-private-key-file"),
    ],
)
def test_unsafe_flags_are_refused(tmp_path, flags, named):
    assert named in invoke("pyroclast", "dashboard", "-k", tmp_path / "absent", *flags).error


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", "not 0"),
        ("a: [", "line "),
        ("apiVersion: batch/v1\nkind: Job", "are batch/v1 Job"),
        ("kind: [1]", "apiVersion and kind"),
        (JOB, "object 1: metadata.name is missing"),
        (JOB + "metadata: {name: 7}", "metadata.name must be text"),
        (JOB + "metadata: {name: a, namespace: ..}", "metadata.namespace"),
        ((JOB + "metadata: {name: a}\n---\n") * 2, "Job ns/a is given more than once"),
    ],
)
def test_a_bad_submission_says_what_is_wrong(text, message):
    with pytest.raises(BadRequest, match=re.escape(message)):
        prepare(text, "ns")


def test_a_stored_object_can_be_submitted_again():
    ((_, body),) = prepare(JOB + "metadata: {name: a, uid: u}\nspec: {}\nstatus: {}", "ns")
    assert body == {"metadata": {"name": "a", "namespace": "ns"}, "spec": {}}


def test_the_page_parses_no_markup_and_loads_nothing_from_elsewhere():
    banned = re.compile(
        r"(inner|outer|Adjacent)HTML|document\.write|eval\(|https?://(?!www.w3.org)"
    )
    files = [each for each in STATIC.rglob("*") if each.is_file()]
    assert STATIC / "js" / "main.js" in files
    assert [each.name for each in files if banned.search(each.read_text("utf-8"))] == []


def test_every_cause_has_its_words():
    words = (STATIC / "js" / "format.js").read_text("utf-8")
    assert [cause for cause in Cause if f'["{cause}", ' not in words] == []


def test_the_manifest_runs_the_installed_image():
    *_, deployment = yaml.safe_load_all((FOLDER / "dashboard.yaml").read_text())
    assert deployment["spec"]["template"]["spec"]["containers"][0]["image"] == IMAGE
