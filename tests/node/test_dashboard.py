"""The dashboard as a pod under its own ServiceAccount, and a real container's log through it."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from manifests import FOLDER
from pyroclast.api.job import JOBS
from pyroclast.api.names import SYSTEM_NAMESPACE
from tests.e2e.dashboard import chromium, served
from tests.e2e.dashboard.steps import follow, sign_in
from tests.e2e.harness.accounts import token_of
from tests.e2e.harness.builders import job, task
from tests.e2e.harness.waiting import PATIENCE

NAMESPACE = "dashboard"
DEPLOYMENT = "deployment/pyroclast-dashboard"
LOG = f"pods/{NAMESPACE}/talk-main-0/log"
# The container `main` fails once, which leaves a log of the run before.
MAIN = r"""
[ -e /work/again ] || { touch /work/again; echo first run; exit 3; }
printf '<b>second</b> run \377\n'
until [ -e /work/stop ]; do sleep 0.2; done
echo last words
"""


def container(name, script):
    return {
        "name": name,
        "image": "busybox",
        "imagePullPolicy": "Never",
        "command": ["sh", "-c", script],
        "volumeMounts": [{"name": "work", "mountPath": "/work"}],
    }


@pytest.fixture(scope="module")
def tokens(installed):
    """Of a member who may read the namespace, and of one who may see everything but logs."""
    installed.kubectl("create", "namespace", NAMESPACE)
    grants = {"member": ("rolebinding", "view")}
    grants["onlooker"] = ("clusterrolebinding", "pyroclast-dashboard-viewer")
    for name, (binding, role) in grants.items():
        grant = (f"--clusterrole={role}", f"--serviceaccount={NAMESPACE}:{name}")
        installed.kubectl("-n", NAMESPACE, "create", "serviceaccount", name)
        installed.kubectl("-n", NAMESPACE, "create", binding, name, *grant)
    yield {name: token_of(installed.sandbox, NAMESPACE, name) for name in grants}
    installed.kubectl("delete", "clusterrolebinding/onlooker")
    installed.kubectl("delete", f"namespace/{NAMESPACE}", "--wait=false")


@pytest.fixture(scope="module")
def dashboard(installed, tokens):
    """Its manifest applied unchanged, and reached as the manual says. A Job `talk` runs."""
    pods = task(
        restartPolicy="OnFailure",
        volumes=[{"name": "work", "emptyDir": {}}],
        initContainers=[container("prepare", "seq 600")],
        containers=[container("main", MAIN)],
    )
    manifest = FOLDER / "dashboard.yaml"
    installed.kubectl("apply", "-f", manifest)
    installed.kubectl("-n", NAMESPACE, "create", "-f", "-", stdin=json.dumps(job("talk", pods)))
    installed.eventually(lambda: installed.system("rollout", "status", DEPLOYMENT, "--timeout=30s"))
    served.await_right(installed.sandbox, f"{NAMESPACE}:onlooker", "-A")
    forward = ("-n", SYSTEM_NAMESPACE, "port-forward", "service/pyroclast-dashboard", ":80")
    command = [*installed.sandbox.kubectl_command, *forward]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forwarding:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", forwarding.stdout.readline())[0]
            yield served.Served(f"http://{address}/", None, forwarding.pid)
        finally:
            forwarding.terminate()
    log = installed.system("logs", DEPLOYMENT)
    installed.kubectl("delete", "--wait=false", "-f", manifest)
    assert not re.search("traceback|forbidden", log, re.IGNORECASE), log
    assert not any(token in log for token in tokens.values())


def test_the_pod_serves_every_page_with_its_own_rights_and_lends_them_to_nobody(
    installed, dashboard, tokens
):
    def read(path):
        return installed.eventually(lambda: dashboard.read(path, tokens["onlooker"]))

    assert read(f"jobs?namespace={NAMESPACE}")["items"][0]["name"] == "talk"
    assert read(f"podgroups?namespace={NAMESPACE}")["total"] == 1
    assert read("overview")["points"][-1]["capacity"]["cpu"] > 0
    assert [each["name"] for each in read("queues")["queues"]][:2] == ["root", "default"]
    assert read("cards")["complete"]
    installed.eventually(lambda: read("queues?line=default")["line"]["found"])
    assert dashboard.request("api/jobs").status == 401
    assert dashboard.request("api/jobs", token=tokens["member"]).status == 403
    assert dashboard.request(f"api/{LOG}", token=tokens["onlooker"]).status == 403
    assert installed.status("deployment", "pyroclast-dashboard")["readyReplicas"] == 1


def test_a_member_follows_each_containers_log_in_a_browser(installed, dashboard, tokens):
    expect.set_options(timeout=PATIENCE * 1000)
    with chromium.launch() as browser:
        page = browser.new_page()
        page.goto(f"{dashboard.url}#/jobs")
        sign_in(page, tokens["member"])
        follow(page, "talk")
        follow(page, "talk-main-0")
        log = page.get_by_role("log")
        expect(log).to_have_text("<b>second</b> run \ufffd")
        page.get_by_label("Run", exact=True).select_option("The run before")
        expect(log).to_have_text("first run")
        page.get_by_label("Run", exact=True).select_option("This run")
        page.get_by_label("Container").select_option("prepare")
        expect(log).to_have_text(" ".join(map(str, range(101, 601))))

        page.get_by_label("Container").select_option("main")
        expect(log).to_contain_text("second")
        installed.sandbox.kubectl(
            "-n", NAMESPACE, "exec", "talk-main-0", "--", "touch", "/work/stop"
        )
        installed.eventually(
            lambda: installed.client.get(JOBS, NAMESPACE, "talk").phase, "Completed"
        )
        expect(log).to_contain_text("last words")
