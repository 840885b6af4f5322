"""What the comparison of two set-ups calls better or worse, and how the page looks."""

import pytest

from sandbox.nodes.builder import node
from simulator.report import formats, tabulation
from tests.e2e.dashboard import chromium
from tests.simulator.runs import FOUR_CPUS, job, queue, run

WAITS = ("Mean wait", "95% wait", "Longest wait")


def result(*nodes, **limits):
    """Each queue has a small job and then a large one. A limit of 2 keeps the large one out."""
    queues = [queue(name, capability={"cpu": limits.get(name, 4)}) for name in "ab"]
    jobs = [
        job(f"{name}{cpu}", cpu=cpu, run_for="10m", after=f"{at}s", spec={"queue": name})
        for at, (name, cpu) in enumerate([("a", 1), ("b", 1), ("a", 4), ("b", 4)])
    ]
    return run(FOUR_CPUS, *nodes, *queues, *jobs)


def trends(figures):
    changed = {each.title: each.trend for each in figures if each.change}
    return {changed[title] for title in WAITS}


def test_waits_that_fall_or_rise_with_the_jobs_that_start_are_neither_better_nor_worse():
    every, fewer = result(), result(a=2)
    for pair in ([every, fewer], [fewer, every]):
        assert trends(tabulation.overview(pair)) == {""}
        assert [trends(each) for each in tabulation.by_queue(pair).values()] == [{""}, {""}]


def test_the_waits_of_the_same_jobs_are_compared():
    one_node, two = result(), result(node("node-1", cpu=4))
    assert trends(tabulation.overview([one_node, two])) == {"better"}
    assert trends(tabulation.by_queue([two, one_node])["b"]) == {"worse"}


def test_as_many_jobs_are_not_the_same_jobs():
    figures = tabulation.by_queue([result(a=2), result(b=2)])
    assert trends(figures["a"]) == trends(figures["b"]) == {""}


@pytest.mark.browser
def test_the_page_can_be_read_and_does_not_praise_jobs_that_no_longer_start():
    with chromium.launch() as browser:
        page = browser.new_page()
        page.set_content(formats.as_html([result(), result(a=2)]).decode())
        overall = page.locator("section").filter(has_text="Overall")
        assert page.locator(".better").count() == 0
        assert "1 job no longer starts" in overall.inner_text()
        assert "card" not in page.inner_text("body").lower()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert chromium.faint_texts(page) == []
