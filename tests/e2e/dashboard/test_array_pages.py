import pytest
from playwright.sync_api import expect

from pyroclast.api import arrays
from pyroclast.api.job import JOBS
from tests.e2e.dashboard.steps import follow
from tests.e2e.harness.builders import job, task


@pytest.fixture
def sweep(cluster):
    """An array with a trial that has failed, and one that waits for a node."""
    cluster.add_node(cpu=1)
    cluster.create(job("sweep", task(cpu=1), annotations={arrays.ARRAY: "0-9%1"}))
    cluster.await_phase(JOBS, "sweep-0", "Running")
    cluster.kubectl("cordon", "node-0")
    cluster.finish("sweep-0-main-0", 1)
    cluster.eventually(lambda: "sweep-1" in cluster.get(JOBS, "sweep").status.state.message)


def test_an_array_stands_for_its_trials(cluster, local, sweep):
    def listed(query):
        rows = local.read(f"jobs?sort=name&{query}")["items"]
        return {row["name"]: row["progress"] for row in rows}

    namespace = cluster.namespace
    cluster.eventually(lambda: listed(f"namespace={namespace}"), {"sweep": "0/10 done, 1 failed"})
    assert list(listed(f"array={namespace}/sweep")) == ["sweep-0", "sweep-1"]
    page = local.read(f"jobs/{namespace}/sweep")
    assert page["why"]["explanation"].startswith("Trial sweep-1: ")
    assert page["failures"] == {"count": 1, "indexes": "0"}
    assert page["pods"]["items"][0]["name"] == "sweep-0-main-0"


def test_an_array_is_resumed_and_not_its_held_trial(cluster, local, sweep):
    def act(action, name):
        order = {"action": action, "uid": cluster.get(JOBS, name).metadata.uid}
        return local.request(f"api/jobs/{cluster.namespace}/{name}", order)

    assert act("suspend", "sweep").status == 200
    cluster.await_phase(JOBS, "sweep", "Aborted")
    refused = act("resume", "sweep-1")
    assert (refused.status, b"Resume sweep" in refused.data) == (409, True)
    assert act("resume", "sweep").status == 200
    cluster.await_phase(JOBS, "sweep-1", "Pending")


@pytest.mark.browser
def test_from_an_array_to_a_trial(local, page, sweep):
    page.goto(local.link_to("jobs"))
    expect(page.get_by_role("row", name="sweep")).to_contain_text("0/10 done, 1 failed")
    follow(page, "sweep")
    expect(page.get_by_role("region", name="Why it waits")).to_contain_text("Trial sweep-1")
    page.get_by_role("group", name="Trials", exact=True).get_by_role("link").click()
    follow(page, "sweep-0")
    expect(page.get_by_role("heading", level=1)).to_contain_text("sweep-0")
