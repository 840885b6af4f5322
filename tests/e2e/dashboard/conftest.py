import pytest
import yaml

from pyroclast.api.names import SYSTEM_NAMESPACE
from tests.e2e.dashboard import served
from tests.e2e.harness.accounts import token_of


@pytest.fixture(scope="module")
def local(sandbox, tmp_path_factory):
    """A dashboard that acts as the administrator."""
    with served.serve(tmp_path_factory.mktemp("local"), sandbox.kubeconfig) as dashboard:
        yield dashboard


@pytest.fixture(scope="module")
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
