"""The installer's own pods, and a Job's, as real containers."""

import json

from manifests import BASE_FILE, INSTALL_FILE
from pyroclast.api.gpu_rules import NOT_ASSIGNABLE
from pyroclast.api.job import JOBS
from tests.cli.invoke import invoke
from tests.e2e.harness.builders import job, pod, task
from tests.node.steps import DEPLOYMENTS

# Each pod serves its own name, then asks every peer in the host file for theirs.
GREET = """
hostname > /tmp/index.html && httpd -p 8000 -h /tmp
for peer in $(cat /etc/volcano/peer.host); do
  until printf 'GET / HTTP/1.0\\r\\n\\r\\n' | nc -w 2 "$peer" 8000 | grep peers-; do sleep 0.2; done
done 2> /dev/null
until [ -e /tmp/stop ]; do sleep 0.2; done
"""


def test_one_apply_yields_four_ready_deployments_and_a_second_changes_nothing(installed):
    ready = [installed.status("deployment", name)["readyReplicas"] for name in DEPLOYMENTS]
    assert ready == [1, 1, 1, 1]
    again = installed.kubectl("apply", "-f", BASE_FILE, "-f", INSTALL_FILE).splitlines()
    assert {line.split()[-1] for line in again} == {"unchanged"}, again


def test_the_install_refuses_a_tenants_gpu_assignment(installed):
    installed.kubectl("create", "rolebinding", "tenant", "--clusterrole=edit", "--user=tenant")
    lure = json.dumps(pod("lure", annotations={"volcano.sh/vgpu-node": "node-0"}))
    create = ("--as=tenant", "create", "--dry-run=server", "-f", "-")

    installed.eventually(
        lambda: NOT_ASSIGNABLE in installed.sandbox.kubectl(*create, stdin=lure).stderr
    )


def test_a_process_is_not_root_and_cannot_write_to_its_image(installed):
    script = "id -u; touch /opt/pyroclast/x 2>&1; true"
    said = installed.system("exec", "deployment/volcano-scheduler", "--", "sh", "-c", script)

    assert said.splitlines() == ["65532", "touch: /opt/pyroclast/x: Read-only file system"]


def test_the_image_holds_its_modules_compiled(installed):
    script = "cd /opt/pyroclast/lib/*/site-packages && ls scheduler/__pycache__"
    listed = installed.system("exec", "deployment/volcano-scheduler", "--", "sh", "-c", script)

    assert "main" in {name.partition(".")[0] for name in listed.split()}


def test_a_jobs_pods_reach_each_other_by_their_svc_names(installed):
    container = {
        "name": "main",
        "image": "busybox",
        "imagePullPolicy": "Never",
        "command": ["sh", "-c", GREET],
    }
    body = job("peers", task("peer", 2, containers=[container]), plugins={"svc": []})
    pods = ["peers-peer-0", "peers-peer-1"]

    installed.kubectl("apply", "-f", "-", stdin=json.dumps(body))

    installed.eventually(lambda: [installed.kubectl("logs", p).split() for p in pods], [pods, pods])
    for name in pods:
        installed.sandbox.kubectl("exec", name, "--", "touch", "/tmp/stop")
    installed.eventually(lambda: installed.client.get(JOBS, "default", "peers").phase, "Completed")


def test_why_reaches_the_schedulers_pod_through_the_webhooks(installed):
    installed.kubectl("apply", "-f", "-", stdin=json.dumps(job("huge", task(cpu=9999))))
    why = ("why", "huge", "-n", "default", "-o", "json", "-k", installed.sandbox.kubeconfig)

    def answer():
        [found] = json.loads(invoke("pyroclast", *why).out)["answers"]
        return found["source"], found["reason"]

    installed.eventually(answer, ("scheduler", "NeverFits"))
    installed.kubectl("delete", "vcjob", "huge")
