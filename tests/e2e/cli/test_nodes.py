"""`node` and `gpu`, with the scheduler and the controllers that act on them."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from cli.common import Cluster
from cli.gpus import _cordoned
from cli.node_edits import annotate
from controllers.hardware.settings import CONFIG_KEY
from controllers.hypernode.settings import CONFIG_MAP
from pyroclast.api import names
from pyroclast.api.attempts import read_history
from pyroclast.api.cordons import gpu_cordons
from pyroclast.api.core import CONFIG_MAPS, NODES
from pyroclast.api.job import JOBS
from pyroclast.api.maintenance import MAINTENANCE
from pyroclast.api.pod import PODS
from pyroclast.gpus.assigned import gpu_ids
from tests.e2e.harness.builders import job, task, vgpu

RESTART = [{"event": "PodFailed", "action": "RestartJob"}]


def by_name(result, key="Name"):
    return {row[key]: row for row in result.rows}


def node_events(cluster, name):
    uid = cluster.get(NODES, name).metadata.uid
    shown = cluster.sandbox.kubectl("get", "events", f"--field-selector=involvedObject.uid={uid}")
    return shown.stdout


def test_a_cordoned_gpu_gets_nothing_new(cluster, call):
    node = cluster.add_node("a", cards=2, card_type="NVIDIA-H100")
    cluster.add_node("plain", cards=4, card_type="NVIDIA-A10", protocol="nvidia")
    cluster.create(job("old", task(limits=vgpu(8192))))
    assert gpu_ids(cluster.await_phase(PODS, "old-main-0", "Running")) == ("GPU-a-0",)

    assert "did you mean GPU-a-0?" in call("pyroclast gpu cordon GPU-a0", check=False).error
    assert "`kubectl cordon plain`" in call("pyroclast gpu cordon plain", check=False).error
    call("pyroclast gpu cordon GPU-a-0 --reason 'Xid: 79'")
    nodes = by_name(call("pyroclast node list"))
    assert [" ".join(row.values()) for row in nodes.values()] == [
        "a Ready H100 2 0.5 1 0 <none>",
        "plain Ready A10 4 0 0 0 <none>",
    ]
    first, _ = json.loads(call("pyroclast gpu list -o json").out)["items"]
    assert (first["state"], first["reason"], first["inUse"]) == ("Cordoned", "Xid: 79", 0.5)

    cluster.create(job("both", task(limits=vgpu(100, cards=2))))
    cordoned = "without GPU GPU-a-0 on node a, which is cordoned"
    cluster.eventually(lambda: cordoned in call("pyroclast why both", check=False).out)
    call("pyroclast gpu uncordon GPU-a-0")
    cluster.await_phase(JOBS, "both", "Running")
    assert cluster.phases()["old-main-0"] == "Running"

    def cordon(gpu):  # each begins with the same, outdated copy of the Node
        annotate(Cluster(), node, lambda latest: _cordoned(gpu, "", latest))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(cordon, "uvwxyz"))
    assert sorted(gpu_cordons(cluster.get(NODES, "a"))) == list("uvwxyz")


def test_maintenance_is_planned_listed_and_cancelled_and_ends_by_itself(cluster, call):
    cluster.add_node("a", labels={"rack": "r1"})
    planned = call("pyroclast node maintain -l rack=r1 --at +2h --for 4h --reason firmware")
    assert time.strftime("%Z") in planned.out
    (window,) = call("pyroclast node maintain --list").rows
    assert (window["Node"], window["Reason"]) == ("a", "firmware")
    assert call("pyroclast node list").rows[0]["Maintenance"] == "{Start}/{End}".format(**window)
    cluster.create(job("short", runningEstimate="1h"))
    cluster.create(job("long", runningEstimate="3h"))
    cluster.await_phase(JOBS, "short", "Running")
    cluster.eventually(lambda: "Maintenance:" in call("pyroclast why long", check=False).out)
    assert f"until {window['End']}" in call("pyroclast why long").out

    call("pyroclast node maintain a --at now --for 3s")
    assert call("pyroclast node list").rows[0]["State"] == "Maintenance"
    (brief, _) = call("pyroclast node maintain a --list").rows
    assert "Cancelled" in call(f"pyroclast node maintain a --cancel --at {window['Start']}").out
    started = cluster.await_phase(PODS, "long-main-0", "Running").status.start_time
    assert f"{started:%Y-%m-%dT%H:%M:%SZ}" >= brief["End"]
    assert cluster.phases()["short-main-0"] == "Running"

    cluster.annotate(NODES, "a", {MAINTENANCE: "2031-01-05T08:00/4h"})
    listed = call("pyroclast node list")
    assert (listed.rows[0]["Maintenance"], "has no time zone" in listed.err) == ("<invalid>", True)
    cluster.eventually(lambda: "BadMaintenanceAnnotation" in node_events(cluster, "a"))
    cluster.annotate(NODES, "a", {MAINTENANCE: None, "pyroclast.io/maintainance": "x"})
    listed = call("pyroclast node list")
    assert (listed.rows[0]["Maintenance"], "did you mean" in listed.err) == ("<none>", True)
    cluster.eventually(lambda: "SettingIgnored" in node_events(cluster, "a"))


def test_retries_move_on_and_failures_are_counted_and_lead_to_quarantine(cluster, call):
    def failures():
        return {row["ID"]: int(row["Failures"]) for row in call("pyroclast gpu list").rows}

    for name in "ab":
        cluster.add_node(name, cards=2)
    failing = task(limits=vgpu(1000), run_for="0s", exit_code=1)
    cluster.create(job("broken", failing, policies=RESTART, maxRetry=4))
    attempts = read_history(cluster.await_phase(JOBS, "broken", "Failed").status).attempts
    assert len({gpu for each in attempts for gpu in each.gpus}) == len(attempts) == 4
    assert attempts[0].nodes != attempts[1].nodes
    cluster.eventually(lambda: set(failures().values()), {1})

    metadata = {"name": CONFIG_MAP, "namespace": names.SYSTEM_NAMESPACE}
    body = {"metadata": metadata, "data": {CONFIG_KEY: "enabled: true"}}
    cluster.defer(cluster.client.delete, CONFIG_MAPS, cluster.client.create(CONFIG_MAPS, body))
    cluster.restart("controllers")
    for index in range(3):
        unlucky = task(limits=vgpu(1000), run_for="0s", exit_code=1)
        unlucky["template"]["metadata"]["annotations"]["volcano.sh/vgpu-use-gpuuuid"] = "GPU-b-1"
        unlucky["template"]["spec"]["containers"][0]["image"] = f"model-{index}"
        cluster.create(job(f"unlucky-{index}", unlucky, ttlSecondsAfterFinished=0))
    gpu = lambda: by_name(call("pyroclast gpu list"), "ID")["GPU-b-1"]  # noqa: E731
    cluster.eventually(lambda: gpu()["State"], "Quarantined")
    assert failures() == {"GPU-a-0": 1, "GPU-a-1": 1, "GPU-b-0": 1, "GPU-b-1": 4}
    assert 'pyroclast_node_failures{node="b"} 5.0' in cluster.metrics("controllers")
    cluster.eventually(lambda: "pyroclast node release b" in node_events(cluster, "b"))
    call("pyroclast node release b")
    assert gpu()["State"] == "Ready"
