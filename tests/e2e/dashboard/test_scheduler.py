"""What the pages say for the scheduler is its answer of that moment, or says why it is not."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from pyroclast.api.job import JOBS
from pyroclast.api.names import SYSTEM_NAMESPACE
from pyroclast.kube.lease import LEASES
from tests.e2e.dashboard import chromium, served
from tests.e2e.dashboard.steps import follow, sign_in
from tests.e2e.harness.builders import job, task
from tests.e2e.scheduler.looking import told
from tests.faults.proxy import Delay

pytestmark = pytest.mark.browser


@pytest.fixture
def full(cluster):
    """One node, which a Job fills for at most an hour."""
    cluster.add_node(cpu=4)
    cluster.create(job("running", task(cpu=4, activeDeadlineSeconds=3600)))
    cluster.await_phase(JOBS, "running", "Running")


def line_up(cluster, name, namespace=None):
    body = job(name, task(cpu=4, activeDeadlineSeconds=3600))
    body["metadata"]["namespace"] = namespace or cluster.namespace
    made = cluster.create(body)
    cluster.eventually(
        lambda: cluster.client.get(JOBS, made.metadata.namespace, name).status.state.reason
    )
    return made


def why(page):
    return page.get_by_role("region", name="Why it waits")


def figure(page, name):
    return page.get_by_role("group", name=name).locator("strong")


def test_place_and_start_follow_the_line(cluster, local, page, full):
    ahead = line_up(cluster, "a")
    line_up(cluster, "b")
    page.goto(local.link_to(f"jobs/{cluster.namespace}/b"))
    expect(figure(page, "Place in line")).to_have_text("2")
    expect(figure(page, "Expected start")).to_have_text(re.compile("in (1h 5.m|2h)"))
    expect(why(page)).to_contain_text("The scheduler's answer")
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        assert chromium.faint_texts(page) == []

    cluster.client.delete(JOBS, ahead)
    follow(page, "its PodGroup")
    expect(figure(page, "Place in line")).to_have_text("1")
    expect(figure(page, "Expected start")).to_have_text(re.compile("in (5.m|1h$)"))


def test_a_partly_started_job_says_why_the_rest_waits(cluster, local, page):
    cluster.add_node(cpu=4)
    later = task("later", fields={"dependsOn": {"name": ["main"]}})
    cluster.create(job("wide", task(replicas=5, cpu=2), minAvailable=1))
    cluster.create(job("staged", task(start_after="1h"), later))
    page.goto(local.link_to(f"jobs/{cluster.namespace}/wide"))
    expect(why(page)).to_contain_text(re.compile("3 of its 5 pods wait.*The scheduler's answer"))
    expect(why(page)).to_contain_text(re.compile("cpu", re.IGNORECASE))
    follow(page, "Jobs")
    expect(page.get_by_role("row").filter(has_text="wide")).to_contain_text("3 pods yet to start")
    follow(page, "staged")
    expect(page.get_by_role("region", name="Tasks")).to_contain_text("Waits for task main")

    cluster.client.delete(JOBS, cluster.get(JOBS, "staged"))
    page.goto(local.link_to("queues?line=default"))
    expect(page.get_by_role("region", name="Line")).to_contain_text("more pods waiting: wide")
    follow(page, "Overview")
    expect(page.get_by_role("region", name="Why work waits")).to_contain_text("3 pods without")


def test_a_job_for_another_scheduler_says_so(cluster, local, page):
    cluster.create(job("j", schedulerName="mistyped"))
    page.goto(local.link_to(f"jobs/{cluster.namespace}/j"))
    expect(page.locator(".page > :first-child")).to_contain_text("mistyped")
    expect(why(page)).to_have_count(0)


def test_without_a_scheduler_every_page_says_so_first(cluster, local, page, full):
    line_up(cluster, "a")
    first = page.locator(".page > :first-child")
    page.goto(local.link_to(f"jobs/{cluster.namespace}/a"))
    expect(figure(page, "Place in line")).to_have_text("1")
    cluster.stop("scheduler")
    expect(first).to_contain_text("The scheduler cannot be reached")
    expect(why(page)).to_contain_text("stored reason")
    expect(why(page)).to_contain_text(told(cluster, "a").reason)
    expect(figure(page, "Place in line")).to_have_count(0)

    (lease,) = [
        e for e in cluster.client.list(LEASES, SYSTEM_NAMESPACE) if "controller" not in e.key
    ]
    cluster.client.delete(LEASES, lease)
    expect(first).to_contain_text("No scheduler is running")
    cluster.client.delete(JOBS, cluster.get(JOBS, "a"))
    cluster.create(job("new"))
    for name in ("Queues", "Jobs", "PodGroups", "GPUs", "Submit", "Overview"):
        follow(page, name)
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        expect(first).to_contain_text("No scheduler is running")
    expect(page.get_by_role("region", name="Why work waits")).to_contain_text("No reason is stored")
    assert "holds nothing back" not in page.inner_text("main")


def test_a_line_names_only_the_viewers_own_jobs(cluster, local, shared, page, full):
    other = cluster.add_namespace()
    theirs = line_up(cluster, "theirs", other)
    cluster.eventually(lambda: time.time() > theirs.metadata.created + 1)  # ties go by name
    line_up(cluster, "mine")
    line = page.get_by_role("region", name="Line")
    page.goto(local.link_to("queues"))
    expect(line.locator("td.name")).to_have_text(["theirs", "mine"])

    token = served.member(cluster, "view")
    page.goto(f"{shared.url}#/queues")
    sign_in(page, token)
    expect(line.locator("tbody tr")).to_have_text([re.compile("^2mine.*in ")])
    expect(line).to_contain_text("2 jobs in line, of which 1 in other namespaces")
    answer = str(shared.read(f"queues?namespace={cluster.namespace}", token))
    assert "theirs" not in answer
    assert other not in answer
    elsewhere = shared.read(f"queues?namespace={other}&line=default", token)
    assert elsewhere["line"] is None
    assert "theirs" not in str(elsewhere)


def test_open_pages_share_one_question_and_do_not_wait_for_it(cluster, relayed, page, full):
    dashboard, proxy, line = relayed
    line_up(cluster, "a")
    path, slow = f"jobs/{cluster.namespace}/a", Delay("/status")
    line.delays.append(slow)
    proxy.writes.clear()
    page.goto(dashboard.link_to(path))
    expect(why(page)).to_contain_text("has not answered yet")
    with ThreadPoolExecutor(8) as pool:
        assert {each["why"]["source"] for each in pool.map(dashboard.read, [path] * 16)} == {
            "stored"
        }
    assert sum("schedulerendpoints" in where for _, where in proxy.writes) == 1

    slow.over = True
    expect(figure(page, "Place in line")).to_have_text("1")
