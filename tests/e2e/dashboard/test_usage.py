"""The Usage page."""

import re

import pytest
from playwright.sync_api import expect

from pyroclast.api.names import SYSTEM_NAMESPACE
from pyroclast.api.pod import PODS
from pyroclast.usage.record import READER_ROLE
from tests.e2e.dashboard import served
from tests.e2e.dashboard.steps import follow, sign_in
from tests.e2e.harness.builders import job, task, vgpu

pytestmark = pytest.mark.browser


def test_usage_is_for_those_with_the_role_and_outlives_jobs_and_dashboards(
    cluster, shared, page, tmp_path
):
    queue = cluster.add_queue(cluster.namespace).key
    cluster.add_node(cards=1, card_memory=1000, card_type="NVIDIA-<b>H100")
    cluster.create(job("train", task(cpu=1, limits=vgpu(500), run_for="2s"), queue=queue))
    cluster.await_phase(PODS, "train-main-0", "Succeeded")
    cluster.kubectl("delete", "vcjob", "train")

    page.goto(shared.url)
    sign_in(page, served.member(cluster, "edit"))
    follow(page, "Usage")
    expect(page.locator("main").get_by_role("alert")).to_contain_text(READER_ROLE)

    binding = ("rolebinding", queue, "-n", SYSTEM_NAMESPACE)
    cluster.kubectl("create", *binding, f"--role={READER_ROLE}", f"--serviceaccount={queue}:edit")
    cluster.defer(cluster.kubectl, "delete", *binding)
    page.get_by_role("combobox", name="Queue").select_option(queue)
    expect(page.get_by_role("img", name=re.compile(rf"\d: {queue} 0\.000")).first).to_be_visible()
    follow(page, "User")
    expect(page.locator("tbody tr")).to_have_count(1)

    with served.serve(tmp_path, cluster.sandbox.kubeconfig) as fresh:
        page.goto(fresh.link_to(f"usage?queue={queue}&by=model&step=hour"))
        expect(page.get_by_role("img", name="UTC: <b>H100 0.000").first).to_be_visible()
        expect(page.get_by_role("cell", name="<b>H100")).to_be_visible()
        expect(page.get_by_role("group", name="GPU-hours")).to_contain_text("0.000")
        assert fresh.request("api/usage?month=1999").status == 400
        page.goto("about:blank")
