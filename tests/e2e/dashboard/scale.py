"""Times the dashboard over 10,000 Jobs and 1,000 nodes: `python -m tests.e2e.dashboard.scale`.

The sandbox is bare but for the CRDs, so the objects are written here as a full cluster would hold
them. Nothing is asserted about the times.
"""

import os
import re
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from manifests import FOLDER
from pyroclast.api import names
from pyroclast.api.core import NODES
from pyroclast.api.job import JOBS
from pyroclast.api.meta import to_json
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.stored_waits import to_condition
from pyroclast.api.waits import Cause, Wait
from sandbox import launch
from sandbox.nodes import builder
from tests.e2e.dashboard import chromium, served
from tests.e2e.harness import builders
from tests.e2e.harness.waiting import eventually

JOB_COUNT, NODE_COUNT, RUNNING = 10_000, 1_000, 4_000
ROUNDS = 7
VIEWS = {
    "overview": ".reasons li",
    "jobs": "text=10,000 in all",
    "cards": ".slice",
    "jobs?q=job-99": "text=111 found",
    "jobs/default/job-17": "text=job-17-main-0",
    "podgroups?sort=name&page=150": "text=Page 150 of 200",
}
"""Each view, and what shows that it has been drawn."""


def add_node(client, number):
    client.create(NODES, builder.node(f"node-{number}", cards=8, simulated=False))


def add_job(client, number):
    name, limits = f"job-{number}", builders.vgpu(8192)
    job = client.create(JOBS, in_default(builders.job(name, builders.task(cpu=1, limits=limits))))
    group = in_default(builders.pod_group(job.group_name))
    if number < RUNNING:
        node = f"node-{number % NODE_COUNT}"
        card = builder.card_id(node, number // NODE_COUNT)
        pod = builders.pod(
            f"{name}-main-0",
            group=job.group_name,
            nodeName=node,
            cpu=1,
            limits=limits,
            labels={names.JOB_NAME: name},
            annotations={names.VGPU_ASSIGNED: f"{card},NVIDIA,8192,0:"},
        )
        client.create(PODS, in_default(pod))
        group["status"] = {"phase": "Running", "running": 1}
    else:
        wait = Wait(Cause.IN_LINE, "Others come first.", ahead=number - RUNNING)
        group["status"] = {"conditions": [to_json(to_condition(wait, 0))]}
    client.create(POD_GROUPS, group)


def in_default(body):
    body["metadata"]["namespace"] = "default"
    return body


def fill(sandbox):
    sandbox.kubectl("create", "-f", str(FOLDER / "crds"))
    sandbox.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=120s")
    sandbox.kubectl("-n", "default", "create", "serviceaccount", "default")
    for idle in ("nodes", "controller-manager"):
        sandbox.stop(idle)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(partial(add_node, sandbox.client), range(NODE_COUNT)))
        list(pool.map(partial(add_job, sandbox.client), range(JOB_COUNT)))


def measure(dashboard):
    began = time.monotonic()
    for path in ("jobs", "podgroups", "cards"):
        eventually(partial(dashboard.read, path), timeout=600)
    print(f"first read of the cluster: {time.monotonic() - began:.1f} s")
    times = {view: [] for view in VIEWS}
    with chromium.launch() as browser:
        page = browser.new_page()
        page.goto(dashboard.link_to("submit"))
        for view, drawn in [*VIEWS.items()] * ROUNDS:
            began = time.monotonic()
            page.goto(f"{dashboard.url}#/{view}")
            page.wait_for_selector(drawn)
            times[view].append(1000 * (time.monotonic() - began))
    for view, taken in times.items():
        size = len(dashboard.request(f"api/{view}").data) / 1000
        median, worst = statistics.median(taken), max(taken)
        print(f"{view:32} median {median:5.0f} ms, worst {worst:5.0f} ms, {size:4.0f} kB")
    print(re.search("VmHWM.*", worker_status(dashboard))[0])
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


def worker_status(dashboard):
    worker = Path(f"/proc/{dashboard.pid}/task/{dashboard.pid}/children").read_text().split()[0]
    return Path(f"/proc/{worker}/status").read_text()


def main():
    with tempfile.TemporaryDirectory() as scratch, launch.exit_on_termination():
        sandbox = launch.up(Path(scratch) / "sandbox", launch.Options(nodes=0, bare=True))
        try:
            fill(sandbox)
            with served.serve(Path(scratch), sandbox.kubeconfig) as dashboard:
                measure(dashboard)
        finally:
            sandbox.down()


if __name__ == "__main__":
    main()
