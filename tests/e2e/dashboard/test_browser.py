"""The page, in a real browser, over a real control plane."""

import re

import pytest
import yaml
from playwright.sync_api import expect

from pyroclast.api import policy
from pyroclast.api.attempts import HISTORY_KEY, Attempt, History, encode_history
from pyroclast.api.cordons import CORDONED_GPUS
from pyroclast.api.core import EVENTS, NODES
from pyroclast.api.job import JOBS
from pyroclast.api.maintenance import MAINTENANCE
from pyroclast.api.queue import QUEUES
from sandbox.nodes import builder
from tests.e2e.cli import kubelet_logs
from tests.e2e.dashboard import served
from tests.e2e.dashboard.steps import follow, press, sign_in
from tests.e2e.harness import builders
from tests.scheduler.world import conf

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def test_from_the_overview_to_why_a_job_waits_and_whose_the_gpus_are(cluster, local, page):
    cluster.add_node("gpu", cards=1)
    cluster.create(builders.job("first", builders.task(limits=builders.vgpu(12288))))
    cluster.await_phase(JOBS, "first", "Running")
    cluster.create(builders.job("second", builders.task(limits=builders.vgpu(8192))))

    page.goto(local.link)
    expect(page.get_by_role("group", name="GPU memory")).to_contain_text("75%")
    page.get_by_role("region", name="Why work waits").get_by_role("link").click()
    follow(page, "second")
    follow(page, "Open its Job")
    expect(page.get_by_role("region", name="Why it waits")).to_contain_text("NotEnoughResources")
    expect(page.get_by_role("group", name="Place in line").locator("strong")).to_have_text("1")
    expect(page.get_by_role("region", name="Tasks")).to_contain_text("GPU memory 8 GiB")

    follow(page, "GPUs")
    node = page.get_by_role("region", name="gpu", exact=True)
    expect(node.get_by_role("link")).to_have_accessible_name(re.compile("/first-main-0: 12 GiB"))
    expect(node).to_contain_text("4 GiB free")
    cluster.finish("first-main-0")
    expect(node.get_by_role("link")).to_have_text("second")


def test_gpus_that_are_idle_and_reserved_are_counted_and_their_holder_is_named(
    cluster, local, page
):
    cluster.use_scheduler_conf(conf(claimAfter="1s"))
    cluster.add_node("gpu", cards=2)
    cluster.create(builders.job("first", builders.task(limits=builders.vgpu(8192))))
    cluster.await_phase(JOBS, "first", "Running")
    cluster.create(builders.job("gang", builders.task("main", 2, limits=builders.vgpu())))

    page.goto(local.link_to("cards"))
    figure = page.get_by_role("group", name="Idle and reserved")
    expect(figure.locator("strong")).to_have_text("1.5 GPUs")
    expect(figure).to_contain_text("1.5 for long waits")
    cluster.create(builders.job("small", builders.task(limits=builders.vgpu(4096))))
    page.goto(local.link_to(f"jobs/{cluster.namespace}/small"))
    expect(page.get_by_role("region", name="Why it waits")).to_contain_text("Job gang")

    cluster.client.delete(JOBS, cluster.get(JOBS, "gang"))
    follow(page, "GPUs")
    expect(figure.locator("strong")).to_have_text("0 GPUs")

    planned = {CORDONED_GPUS: "GPU-gpu-1: Xid 79", MAINTENANCE: "2999-01-05T08:00Z/4h"}
    cluster.annotate(NODES, "gpu", planned)
    node = page.get_by_role("region", name="gpu", exact=True)
    expect(node).to_contain_text("cordoned: Xid 79")
    expect(node).to_contain_text("Maintenance from 2999-01-05T08:00:00Z")


def test_submit_suspend_resume_and_delete(cluster, local, page):
    cluster.add_node()
    page.goto(local.link_to(f"submit?namespace={cluster.namespace}"))
    editor, outcome = page.get_by_label("YAML of Jobs"), page.locator("main").get_by_role("status")
    good = yaml.safe_dump(builders.job("j", misspelt=1))
    both = yaml.safe_dump_all([builders.job("j"), builders.job("k", queue="absent")])
    editor.fill(both)
    press(page, "Submit")
    expect(outcome).to_contain_text("spec.queue")
    expect(editor).to_have_value(both)
    editor.fill(good)
    press(page, "Check")
    expect(outcome).to_contain_text(re.compile("Valid, not created.*spec.misspelt"))
    assert cluster.list(JOBS) == []

    press(page, "Submit")
    follow(page, "j")
    cluster.await_phase(JOBS, "j", "Running")
    press(page, "Suspend", confirm=True)
    cluster.await_phase(JOBS, "j", "Aborted")
    press(page, "Resume")
    cluster.await_phase(JOBS, "j", "Running")
    press(page, "Delete", confirm=True)
    expect(page.get_by_text("There are no Jobs here.")).to_be_visible()
    assert cluster.list(JOBS) == []


def test_queues_show_their_bars_and_close_and_open(cluster, local, page):
    cluster.add_node()
    settings = {policy.PER_USER: "running=2", policy.MIN_RUN_TIME: "10m"}
    settings |= {policy.ALLOWED_USERS: f"admin,{MARKUP}"}
    cluster.add_queue("team", capability={"cpu": 8}, annotations=settings)
    cluster.create(builders.job("j", builders.task(cpu=3), queue="team"))
    page.goto(local.link_to("queues"))
    row = page.get_by_role("row").filter(has_text="team")
    expect(row.locator(".meter").first).to_have_text(re.compile("^3.*at most 8$"))
    expect(row).to_contain_text("Running jobs per user: 2 (largest user: 1)")
    expect(row).to_contain_text("min-run-time has no effect")
    expect(row.locator(".policy")).to_contain_text(MARKUP[:4])
    press(page, "Close team", confirm=True)
    cluster.eventually(lambda: cluster.get(QUEUES, "team").state, "Closing")
    press(page, "Open team")
    cluster.eventually(lambda: cluster.get(QUEUES, "team").state, "Open")


def test_logs_events_and_names_stay_text(cluster, local, page, tmp_path):
    with kubelet_logs.serve(tmp_path) as kubelet:
        host, port = kubelet.server_address
        status = {
            "addresses": [{"type": "InternalIP", "address": host}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        node = cluster.add_node(cards=1, card_type=MARKUP)
        cluster.client.patch(NODES, node, {"status": status}, sub="status")
        kubelet.logs["j-main-0"] = MARKUP.encode() + b"\xff\n"
        job = cluster.create(builders.job("j", annotations={"note": MARKUP}))
        about = {"kind": "Job", "namespace": cluster.namespace, "uid": job.metadata.uid}
        event = {"metadata": {"name": "e"}, "involvedObject": about, "message": MARKUP}
        cluster.create(event, EVENTS)
        cluster.await_phase(JOBS, "j", "Running")

        tabs = [f"jobs/{cluster.namespace}/j?tab={tab}" for tab in ("logs", "events", "yaml")]
        shown_in = ["[role=log]", "td.prose", "[aria-label=YAML]", ".node"]
        for address, place in zip([*tabs, "cards"], shown_in, strict=True):
            page.goto(local.link_to(address))
            expect(page.locator(place).filter(has_text=MARKUP)).to_be_visible()
            assert page.locator("main img, main b").count() == 0


def test_by_keyboard_alone(cluster, local, page):
    for name in ("apple", "apricot", "pear"):
        cluster.create(builders.job(name))
    page.goto(local.link_to(f"queues?namespace={cluster.namespace}"))
    expect(page.get_by_role("heading", name="Queues")).to_be_visible()
    keys, rows = page.keyboard, page.locator("tbody tr td.name")
    keys.press("3")
    expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    expect(rows).to_have_count(3)
    keys.type("/apr")
    expect(rows).to_have_text(["apricot"])
    keys.press("Escape")
    keys.press("j")
    cluster.create(builders.job("apr"))
    expect(rows).to_have_text(["apr", "apricot"])
    keys.press("Enter")  # the focus stayed on its row while another came in above it
    expect(page.get_by_role("heading", level=1)).to_have_text("apricot")

    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 245, 243)")
    keys.press("t")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 19, 22)")


def test_signing_in_with_rights_in_one_namespace(cluster, shared, page):
    cluster.create(builders.job("mine"))
    token, addresses = served.member(cluster, "view"), []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto(f"{shared.url}#/jobs")
    sign_in(page, "not-a-token")
    expect(page.get_by_text("The cluster does not accept this token.")).to_be_visible()
    sign_in(page, token)

    follow(page, "mine")
    expect(page.get_by_label("Namespace")).to_have_value(cluster.namespace)
    expect(page.get_by_role("button", name="Delete")).to_be_disabled()
    follow(page, "GPUs")
    expect(page.get_by_text("You may not list Nodes.")).to_be_visible()
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert token not in "".join([*addresses, page.url, shared.log.read_text()])


def test_only_the_printed_link_opens_a_local_dashboard(cluster, local, page):
    cluster.create(builders.job("private"))
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto(f"{local.url}#/jobs")
    page.get_by_label("Link").fill(f"{local.url}#/?token=of-an-earlier-start")
    press(page, "Open")
    expect(page.get_by_text("Each start prints a new one.")).to_be_visible()

    page.goto(local.link_to("jobs"))
    expect(page.get_by_role("link", name="private")).to_be_visible()
    assert local.secret not in "".join([*addresses, page.url])
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    page.reload()
    expect(page.get_by_role("link", name="private")).to_be_visible()

    another_tab = page.context.new_page()
    another_tab.goto(page.url)
    expect(another_tab.get_by_role("link", name="private")).to_be_visible()


def test_a_finished_pod_keeps_its_gpu(cluster, local, page):
    cluster.add_node("gpu", cards=1)
    cluster.create(builders.job("j", builders.task(limits=builders.vgpu(4096))))
    cluster.finish("j-main-0")
    page.goto(local.link_to(f"jobs/{cluster.namespace}/j"))
    row = page.get_by_role("row").filter(has_text="j-main-0").filter(has_text="Succeeded")
    expect(row).to_contain_text(builder.card_id("gpu", 0))
    follow(page, "GPUs")
    expect(page.get_by_role("region", name="gpu", exact=True)).to_contain_text("16 GiB free")


def test_a_queues_bars_are_drawn_against_the_cluster(cluster, local, page):
    cluster.add_node(cpu=128, cards=4)
    cluster.create(builders.job("j", builders.task(cpu=21, limits=builders.vgpu(16384))))
    page.goto(local.link_to("queues"))
    bars = page.get_by_role("row").filter(has_text="root").locator(".meter i.blue")
    expect(bars.first).to_have_attribute("style", re.compile(r"width: 16\.4"))
    expect(bars.and_(page.locator("[style='width: 25%;']"))).to_have_count(1)
    assert "width: 100%;" not in [each.get_attribute("style") for each in bars.all()]


def test_a_jobs_attempts_outlive_its_pods(cluster, local, page):
    cluster.add_node("gpu", cards=1)
    restart = [{"event": "PodFailed", "action": "RestartJob"}]
    cluster.create(builders.job("j", builders.task(limits=builders.vgpu(4096)), policies=restart))
    page.goto(local.link_to(f"jobs/{cluster.namespace}/j"))
    cluster.finish("j-main-0", 3)
    rows = page.get_by_role("region", name="Attempts").locator("tbody").first.get_by_role("row")
    expect(rows).to_contain_text(["Running", "Pod j-main-0 exited with code 3"])

    cluster.finish("j-main-0")
    cluster.await_phase(JOBS, "j", "Completed")
    cluster.kubectl("delete", "pod", "j-main-0")
    expect(page.get_by_text("It has no pods.")).to_be_visible()
    ended = page.get_by_role("region", name="Pods that ended in attempt 2")
    expect(ended).to_contain_text(re.compile(f"j-main-0.*{builder.card_id('gpu', 0)}Completed"))
    follow(page, "Its pods")
    expect(page.get_by_role("region", name="ended in attempt 1")).to_contain_text("code 3")


def test_a_termination_message_stays_text(cluster, local, page):
    cluster.stop("controllers")
    stored = encode_history(History([Attempt(number=1, reason="Error", message=MARKUP)])).decode()
    status = {"status": {"controlledResources": {HISTORY_KEY: stored}}}
    cluster.client.patch(JOBS, cluster.create(builders.job("j")), status, sub="status")
    page.goto(local.link_to(f"jobs/{cluster.namespace}/j"))
    expect(page.get_by_label("Message")).to_have_text(MARKUP)
