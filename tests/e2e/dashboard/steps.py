"""What a person does on the page, and the parts of it that several tests read."""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name, *, confirm=False):
    button(page, name).click()
    if confirm:
        page.get_by_role("dialog").get_by_role("button", name=name.split()[0]).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")


def banner(page):
    """Where the page says that it is out of date."""
    return page.locator("#problem")


def editor(page):
    return page.get_by_label("YAML of Jobs")


def outcome(page):
    """What the Submit page says of the last check or submission."""
    return page.locator("main").get_by_role("status")
