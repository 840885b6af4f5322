"""Nothing of one viewer's passes to the next one who signs in to the same tab."""

import pytest
from playwright.sync_api import expect

from tests.e2e.dashboard import served
from tests.e2e.dashboard.steps import editor, follow, outcome, press, sign_in
from tests.e2e.harness import builders
from tests.e2e.harness.accounts import token_of

pytestmark = pytest.mark.browser

DRAFT = "private: notes"


def expire(page):
    page.evaluate("sessionStorage.setItem('pyroclast-token', 'expired')")


def work(page):
    """Leaves a draft, a result, entries in the history, and an open dialog."""
    follow(page, "Submit")
    editor(page).fill(DRAFT)
    press(page, "Check")
    expect(outcome(page)).not_to_be_empty()
    follow(page, "Jobs")
    follow(page, "private")
    press(page, "Delete")


@pytest.fixture
def first(cluster, shared, page):
    """The first viewer, at work."""
    cluster.create(builders.job("private"))
    page.goto(shared.url)
    sign_in(page, served.member(cluster, "edit"))
    work(page)


@pytest.mark.parametrize("leaving", ["signs out", "the token expires"])
def test_the_next_viewer_starts_afresh(cluster, page, first, leaving):
    other = cluster.add_namespace()
    token = served.member(cluster, "view", other)
    if leaving == "signs out":
        press(page, "Cancel")
        press(page, "Sign out")
    else:
        expire(page)
    expect(page.get_by_label("Token")).to_be_visible()
    assert "private" not in page.content()

    sign_in(page, token)
    expect(page.get_by_label("Namespace")).to_have_value(other)
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
    page.go_back()
    expect(page).to_have_url(f"{page.url.partition('#')[0]}#/?namespace={other}")
    follow(page, "Submit")
    expect(editor(page)).to_be_visible()
    for text in (editor(page).input_value(), page.content(), page.url):
        assert "private" not in text
        assert cluster.namespace not in text
    expect(outcome(page)).to_be_empty()


def test_the_same_viewer_gets_their_place_and_draft_back_with_a_new_token(cluster, page, first):
    expire(page)
    sign_in(page, token_of(cluster.sandbox, cluster.namespace, "edit"))
    expect(page.get_by_role("heading", level=1)).to_have_text("private")
    follow(page, "Submit")
    expect(editor(page)).to_have_value(DRAFT)
