"""An action happens once, and the page says truly how it went."""

import pytest
import yaml
from playwright.sync_api import expect

from pyroclast.api.command import COMMANDS
from pyroclast.api.job import JOBS
from pyroclast.api.queue import QUEUES
from tests.e2e.dashboard.steps import button, editor, follow, outcome, press
from tests.e2e.harness import builders
from tests.faults.proxy import LOSE_REPLY, Trap

pytestmark = pytest.mark.browser


def writes(page):
    """The paths of the page's POST requests from now on."""
    sent = []
    page.on("request", lambda each: each.method == "POST" and sent.append(each.url))
    return sent


def double_click(page, target, between=lambda: None):
    """As a hand does it: the second click lands on whatever is then under the pointer."""
    target.click()
    between()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def test_a_text_is_submitted_once_until_another_copy_is_asked_for(cluster, local, page):
    page.goto(local.link_to(f"submit?namespace={cluster.namespace}"))
    sent, created = writes(page), outcome(page).get_by_role("link")
    double_click(page, button(page, "Submit"), lambda: expect(created).to_have_count(1))
    page.keyboard.press("Enter")
    expect(button(page, "Submit")).to_be_disabled()
    assert len(sent) == 1

    again = button(page, "Submit another copy")
    double_click(page, again, lambda: expect(created).to_have_count(2))
    assert len(sent) == 2
    assert sorted(created.all_inner_texts()) == sorted(cluster.phases(JOBS))


def test_a_check_holds_only_for_the_text_and_namespace_that_were_checked(cluster, local, page):
    page.goto(local.link_to(f"submit?namespace={cluster.namespace}"))
    press(page, "Check")
    expect(outcome(page)).to_contain_text("Valid")
    editor(page).press_sequentially(": [")
    assert "Valid" not in outcome(page).inner_text()

    editor(page).fill(yaml.safe_dump(builders.job("j")))
    press(page, "Check")
    expect(outcome(page)).to_contain_text("Valid")
    page.get_by_label("Namespace").fill("absent")
    page.keyboard.press("Enter")
    expect(outcome(page)).not_to_contain_text("Valid")


def test_a_submission_whose_answer_is_lost_is_not_called_refused(cluster, local, page):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.goto(local.link_to(f"submit?namespace={cluster.namespace}"))
    page.route("**/api/submit*", lose_the_answer)
    press(page, "Submit")
    expect(outcome(page)).to_contain_text("may have been created")
    expect(button(page, "Submit")).to_be_disabled()
    assert len(cluster.list(JOBS)) == 1


def test_a_suspended_job_says_so_and_each_double_click_acts_once(cluster, local, page):
    cluster.add_node()
    cluster.create(builders.job("j"))
    page.goto(local.link_to(f"jobs/{cluster.namespace}/j?namespace={cluster.namespace}"))
    sent, state, dialog = writes(page), page.locator(".heading .badge"), page.get_by_role("dialog")
    double_click(page, button(page, "Suspend"))
    double_click(page, button(dialog, "Suspend"))
    expect(state).to_have_text("Suspended")

    follow(page, "Jobs")
    page.get_by_label("Search").fill("suspended")
    expect(page.get_by_text("1 found")).to_be_visible()
    expect(page.locator("tbody .badge")).to_have_text("Suspended")
    follow(page, "j")
    double_click(page, button(page, "Resume"), lambda: expect(state).to_have_text("Running"))
    assert (len(sent), dialog.count()) == (2, 0)


def test_opening_a_child_of_a_closed_queue_says_what_to_open_first(cluster, local, page):
    cluster.add_queue("lab")
    cluster.add_queue("team", parent="lab")
    page.goto(local.link_to("queues"))
    press(page, "Close lab", confirm=True)
    press(page, "Open team")
    expect(page.get_by_role("dialog")).to_contain_text("Its parent lab is closed")
    assert cluster.get(QUEUES, "team").state == "Closed"


def test_suspending_a_job_that_has_just_ended_says_so(cluster, local, page):
    cluster.add_node()
    cluster.create(builders.job("j"))
    page.goto(local.link_to(f"jobs/{cluster.namespace}/j"))
    press(page, "Suspend")
    cluster.finish("j-main-0")
    cluster.await_phase(JOBS, "j", "Completed")
    press(page.get_by_role("dialog"), "Suspend")
    expect(page.get_by_role("dialog")).to_contain_text("It is Completed")


def test_an_action_that_nothing_carries_out_says_so(cluster, local, page):
    cluster.create(builders.job("j"))
    cluster.stop("controllers")
    page.goto(local.link_to(f"jobs/{cluster.namespace}/j"))
    press(page, "Suspend", confirm=True)
    expect(button(page, "Suspend")).to_be_disabled()
    expect(page.get_by_role("dialog")).to_contain_text("controllers")
    assert len(cluster.list(COMMANDS)) == 1


def test_an_action_whose_answer_is_lost_is_not_called_failed(cluster, relayed, page):
    dashboard, _, line = relayed
    cluster.create(builders.job("j"))
    page.goto(dashboard.link_to(f"jobs/{cluster.namespace}/j"))
    line.traps.append(Trap(LOSE_REPLY, 1, ("DELETE",)))
    press(page, "Delete", confirm=True)
    expect(page.get_by_role("dialog")).to_contain_text("may have been carried out")
    assert cluster.list(JOBS) == []
