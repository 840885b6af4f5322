"""A page says when it is out of date, and stops saying so only once it has caught up."""

import re

import pytest
from playwright.sync_api import expect

from tests.e2e.dashboard import served
from tests.e2e.dashboard.steps import banner, sign_in
from tests.e2e.harness import builders

pytestmark = pytest.mark.browser

# Notes what the page shows each time that it changes.
RECORD = """() => {
  window.seen = [];
  const banner = document.getElementById("problem");
  const look = () => seen.push([!banner.hidden, document.body.innerText]);
  const changes = {subtree: true, childList: true, attributes: true, characterData: true};
  new MutationObserver(look).observe(document.body, changes);
}"""
RAW = re.compile(r"ssl|errno|urllib3|connection refused|<h1>|may not|installed", re.IGNORECASE)


def test_every_page_says_so_while_the_api_server_restarts(cluster, local, shared, page):
    cluster.create(builders.job("j"))
    job = f"jobs/{cluster.namespace}/j"
    page.goto(f"{shared.url}#/jobs")
    sign_in(page, served.member(cluster, "view"))
    pages = [page]
    for view in ("overview", "queues", "podgroups", "cards", "submit", f"{job}?tab=events"):
        pages.append(page.context.new_page())
        pages[-1].goto(local.link_to(view))
    for each in pages:
        expect(each.locator(".page h1")).to_be_visible()
        expect(banner(each)).to_be_hidden()
        each.evaluate(RECORD)

    cluster.logs.expect("is forbidden: User")  # until the new server has read its RBAC rules
    cluster.stop("apiserver")
    for each in pages:
        expect(banner(each)).to_contain_text("out of date")
    cluster.restart("apiserver")

    for each in pages:
        expect(banner(each)).to_be_hidden()
        assert [text for _, text in each.evaluate("seen") if RAW.search(text)] == []
    expect(page.get_by_role("link", name="j", exact=True)).to_be_visible()


def test_the_banner_stays_until_the_list_has_caught_up(cluster, relayed, page):
    dashboard, proxy, line = relayed
    cluster.create(builders.job("before"))
    page.goto(dashboard.link_to(f"jobs?namespace={cluster.namespace}"))
    expect(page.locator("td.name")).to_have_text(["before"])

    line.down, line.stalled = True, "jobs"
    proxy.cut(line)
    expect(banner(page)).to_contain_text("out of date")
    cluster.create(builders.job("meanwhile"))
    page.evaluate(RECORD)
    line.down = False

    expect(banner(page)).to_be_hidden()
    for warned, text in page.evaluate("seen"):
        assert warned or "meanwhile" in text
        assert not RAW.search(text)


def test_a_page_whose_answers_hang_says_so(cluster, local, page):
    page.clock.install()
    page.goto(local.link_to("queues"))
    expect(page.get_by_role("heading", name="Queues")).to_be_visible()
    held = []
    page.route("**/api/queues*", lambda route: held.append(route))
    while not held:
        page.clock.run_for(500)
    page.clock.run_for(6000)

    expect(banner(page)).to_contain_text("out of date")
    held[0].continue_()
    expect(banner(page)).to_be_hidden()
    page.unroute_all(behavior="ignoreErrors")
