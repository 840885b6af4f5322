"""The simulator beside the three real processes."""

import json

import yaml

from pyroclast.api.job import JOBS
from pyroclast.api.waits import Cause
from sandbox.nodes.builder import node
from tests.cli.invoke import invoke
from tests.e2e.harness.builders import job, task, vgpu
from tests.simulator.runs import later, queue

NODES = {
    "node-0": {"cpu": 8, "cards": 2},
    "node-1": {"cpu": 16, "cards": 4},
    "node-2": {"cpu": 16, "cards": 2, "card_memory": 40960, "labels": {"pool": "large"}},
    "node-3": {"cpu": 32},
}
CAPPED = {"capability": {"cpu": 6}}


def backlog():
    return [
        job("slices", task(replicas=5, cpu=1, limits=vgpu(6000, cores=20))),
        job("two-cards", task(replicas=2, cpu=2, limits=vgpu(9000, cards=2))),
        job("too-big", task(limits=vgpu(50000))),
        job("plain", task(replicas=4, cpu=5)),
        job(
            "capped",
            task("chief", cpu=1),
            task("worker", 2, cpu=2, limits=vgpu(3000)),
            queue="capped",
        ),
        job("choosy", task(cpu=1, limits=vgpu(percent=25), nodeSelector={"pool": "large"})),
        job("crumbs", task(replicas=4, cpu="500m", limits=vgpu(1000))),
        job("over-the-cap", task(cpu=2), queue="capped"),
    ]


def run(*arguments):
    done = invoke("pyroclast", *arguments)
    assert done.code == 0, done.err
    return done.out


def simulated(*arguments):
    (setup,) = json.loads(run("simulate", *arguments, "--json", "-"))["setups"]
    return {work["name"]: work for work in setup["jobs"]}


def settled(cluster, name):
    """Once the Job runs or has been told why not: its pods' nodes and cards, and the cause."""

    def state():
        found = cluster.get(JOBS, name)
        told = found.status.state.reason in set(Cause) - {Cause.MISSING_PODS, Cause.IN_LINE}
        return found if told or found.status.running == found.spec.total_replicas else None

    reason = cluster.eventually(state).status.state.reason
    placements = {
        pod.metadata.name: {
            "node": pod.spec.node_name,
            "cards": [part["card"] for parts in cluster.devices(pod).values() for part in parts],
        }
        for pod in cluster.pods(name)
        if pod.spec.node_name
    }
    return placements, None if placements else reason


def outcome(work):
    return work["placements"], None if work["placements"] else work["reason"]["cause"]


def test_the_same_ordered_input_gets_the_same_nodes_cards_and_reasons(cluster, tmp_path):
    for name, options in NODES.items():
        cluster.add_node(name, **options)
    cluster.add_queue("capped", **CAPPED)
    cluster.restart("scheduler")  # so that it knows these nodes, in this order, and no past
    live = {}
    for body in backlog():
        name = cluster.create(body).metadata.name
        live[name] = settled(cluster, name)
    nodes = [node(name, **options) for name, options in NODES.items()]
    jobs = [later(body, f"{at}s") for at, body in enumerate(backlog())]
    (tmp_path / "input.yaml").write_text(
        yaml.safe_dump_all([*nodes, queue("capped", **CAPPED), *jobs])
    )

    found = simulated(tmp_path / "input.yaml")

    assert {name: outcome(work) for name, work in found.items()} == live
    assert [name for name, (_, cause) in live.items() if cause] == ["too-big", "over-the-cap"]
    assert sum(len(pods) for pods, _ in live.values()) == 19


def test_a_snapshot_holds_no_secret_and_tells_what_comes_next(cluster, tmp_path):
    cluster.add_node(cards=1)
    first = job("first", task(limits=vgpu(12000)), runningEstimate="1h", plugins={"ssh": []})
    first["spec"]["tasks"][0]["template"]["spec"]["containers"][0] |= {
        "command": ["train", "--password=hunter2"],
        "env": [{"name": "TOKEN", "value": "hunter2"}],
    }
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(first))
    live = settled(cluster, "first")
    cluster.create(job("second", task(limits=vgpu(12000)), runningEstimate="10m"))
    settled(cluster, "second")
    file = tmp_path / "snapshot.json"

    run("snapshot", file, "--kubeconfig", cluster.sandbox.kubeconfig)
    found = simulated(file)

    assert "hunter2" in json.dumps(cluster.raw(JOBS, "first")["metadata"])
    assert "hunter2" not in file.read_text()
    assert outcome(found["first"]) == live
    assert found["first"]["finished"] - found["first"]["started"] == 3600
    assert found["second"]["runs"] == [
        [found["first"]["finished"], found["first"]["finished"] + 600]
    ]
