import pytest
import yaml
from playwright.sync_api import expect

from pyroclast.api.names import SYSTEM_NAMESPACE
from tests.e2e.dashboard import chromium, served
from tests.e2e.harness.accounts import token_of
from tests.e2e.harness.waiting import PATIENCE
from tests.faults.proxy import Line, Proxy


def _lifetime(fixture_name, config):
    """Among other tests, a dashboard is stopped early so that its calls do not disturb them."""
    return "session" if config.option.markexpr == "browser" else "module"


@pytest.fixture(scope=_lifetime)
def local(sandbox, tmp_path_factory):
    """A dashboard that acts as the administrator."""
    with served.serve(tmp_path_factory.mktemp("local"), sandbox.kubeconfig) as dashboard:
        yield dashboard


@pytest.fixture(scope=_lifetime)
def shared(sandbox, tmp_path_factory):
    """A dashboard that viewers sign in to, with only the rights that its manifest gives it."""
    folder = tmp_path_factory.mktemp("shared")
    rights = [each for each in served.MANIFEST if each["kind"] not in ("Service", "Deployment")]
    text = yaml.safe_dump_all(rights)
    assert sandbox.kubectl("apply", "-f", "-", stdin=text).returncode == 0
    try:
        served.await_right(sandbox, f"{SYSTEM_NAMESPACE}:pyroclast-dashboard", "-A")
        token = token_of(sandbox, SYSTEM_NAMESPACE, "pyroclast-dashboard")
        kubeconfig = served.kubeconfig_with(token, sandbox, folder)
        with served.serve(folder, kubeconfig, "--sign-in") as dashboard:
            yield dashboard
    finally:
        sandbox.kubectl("delete", "--wait=false", "-f", "-", stdin=text)


@pytest.fixture(scope=_lifetime)
def _relayed(sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("relayed")
    proxy, line = Proxy(sandbox.client.connection), Line()
    kubeconfig = served.kubeconfig_with(served.administrator(sandbox), sandbox, folder)
    try:
        address = f"--master={proxy.listen(line, 'dashboard')}"
        with served.serve(folder, kubeconfig, address) as dashboard:
            yield dashboard, proxy, line
    finally:
        proxy.close()
        sandbox.kubectl("delete", "clusterrolebinding", served.ADMINISTRATOR)


@pytest.fixture
def relayed(_relayed):
    """A dashboard, a proxy between it and the API server, and the line that steers the proxy."""
    yield _relayed
    line = _relayed[2]
    line.down, line.stalled, line.traps, line.delays = False, None, [], []


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE * 1000)
    with chromium.launch() as started:
        yield started


@pytest.fixture
def page(browser):
    """The test fails if a script throws, or the page breaks its Content-Security-Policy."""
    faults = []
    with browser.new_context(color_scheme="light") as context:
        context.set_default_timeout(PATIENCE * 1000)
        context.on("weberror", lambda error: faults.append(str(error.error)))
        context.on("console", lambda message: faults.append(message.text))
        yield context.new_page()
    assert [each for each in faults if not each.startswith("Failed to load resource")] == []
