"""Taking over a cluster with shards, the agent scheduler, queue gates and the rarer plugins.

Each of four nodes is barred to Volcano's pods in a way of its own, and has a pod waiting for it.
"""

import contextlib
import json
import re
import sys
from datetime import datetime, timedelta

import pytest
import yaml

from manifests.source import agent_scheduler, webhooks
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.nodeshard import NODE_SHARDS, SHARDING_CONFIG_MAP
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue_gate import FEATURE, GATE
from sandbox import install, volcano
from sandbox.process import Process
from tests.e2e.harness.builders import pod, pod_group
from tests.e2e.harness.cluster import Cluster
from tests.e2e.harness.shards import entry, limit
from tests.takeover.peers import Peers
from tests.takeover.test_takeover import running

AGENT, AGENT_INSTALLER = "vc-agent-scheduler", "volcano-agent-scheduler-development.yaml"
HARD, GATES = "--scheduler-sharding-mode=hard", f"--feature-gates={FEATURE}=true"
BARRED = ("agents", "vetoed", "hot", "revocable")
LABELS = {
    "agents": {"node.volcano.sh/warmup": "true"},
    "revocable": {"volcano.sh/revocable-zone": "z"},
}
POD_HOOK = webhooks.configuration(webhooks.Webhook(PODS, "mutate", "CREATE"))


def configuration(peers, *, threshold=80, opens_in=2):
    """The zone is open for two hours, from `opens_in` hours from now."""
    start = datetime.now().astimezone() + timedelta(hours=opens_in)
    window = f"{start:%H:%M}-{start + timedelta(hours=2):%H:%M}"
    limits = {
        "thresholds": {"cpu": 20, "memory": 20},
        "targetThresholds": {"cpu": 95, "memory": 95},
    }
    strategies = [{"name": "lowNodeUtilization", "params": limits}]
    arguments = {
        "extender": {"extender.urlPrefix": peers.extender, "extender.predicateVerb": "predicate"},
        "usage": {"thresholds": {"cpu": threshold, "mem": threshold}},
        "rescheduling": {"interval": "1s", "strategies": strategies},
        "tdm": {"tdm.revocable-zone.z": window, "tdm.evict.period": "1s"},
    }
    plugins = [{"name": name} for name in ("priority", "gang", "predicates", "capacity")]
    plugins += [{"name": name, "arguments": given} for name, given in arguments.items()]
    return yaml.safe_dump(
        {
            "actions": "enqueue, allocate, backfill, shuffle",
            "tiers": [{"plugins": plugins}],
            "metrics": {"type": "prometheus", "address": peers.prometheus, "interval": "1s"},
        }
    )


def sharding(*entries):
    metadata = {"name": SHARDING_CONFIG_MAP, "namespace": "volcano-system"}
    data = {"sharding.yaml": yaml.safe_dump({"schedulerConfigs": list(entries)})}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


@pytest.fixture
def held():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def peers(held, tmp_path):
    return Peers(held, tmp_path, dict.fromkeys(("plain", *BARRED), 0.1) | {"hot": 0.9}, "vetoed")


@pytest.fixture
def run_agent_scheduler(stage, held, tmp_path):
    """Starts either system's, in place of the one that runs."""
    process = Process("agent-scheduler", stage.sandbox.state, stage.sandbox.logs)
    held.callback(process.stop)
    (file := tmp_path / "agent.conf").write_text(agent_scheduler.CONFIGURATION)

    def run(*command):
        process.stop()
        kubeconfig = install.write_credentials(stage.sandbox, "agent-scheduler")
        process.define([*command, f"--kubeconfig={kubeconfig}", f"--scheduler-conf={file}"])
        process.start()

    run.stop = process.stop
    return run


def start_volcano(stage, peers, folder):
    """With the flags in its Deployments too, where `preflight` reads them."""
    (folder / "admission.conf").write_text("resourceGroups: []\n")
    hooks = "/jobs/mutate,/jobs/validate,/queues/mutate,/queues/validate,/podgroups/validate"
    flags = {
        volcano.WEBHOOK: [
            *(GATES, f"--enabled-admission={hooks},/pods/mutate"),
            f"--admission-conf={folder}/admission.conf",
        ],
        volcano.CONTROLLERS: ["--controllers=*"],
        volcano.SCHEDULER: [GATES, HARD],
    }
    shards = sharding(
        entry("agent-scheduler", {"name": "warmup"}, limit(1)), entry("volcano", limit(0))
    )
    more = [*install.installed_objects(stage.folder / AGENT_INSTALLER), POD_HOOK, shards]
    volcano.stop(stage.sandbox)
    stage.start_volcano(scheduler_conf=configuration(peers), flags=flags, more_objects=more)
    for name, given in (
        ("admission", [GATES]),
        ("controllers", flags[volcano.CONTROLLERS]),
        ("scheduler", flags[volcano.SCHEDULER]),
        ("agent-scheduler", [HARD]),
    ):
        where = "/spec/template/spec/containers/0/args/0"
        patch = json.dumps([{"op": "add", "path": where, "value": each} for each in given])
        target = ("-n", "volcano-system", f"deployment/volcano-{name}")
        stage.sandbox.kubectl("patch", *target, "--type=json", "-p", patch).check_returncode()


def test_shards_gates_and_plugins_carry_on(stage, peers, run_agent_scheduler, tmp_path):
    cluster = Cluster(stage.sandbox)

    def shards():
        return {
            each.key: (sorted(each.spec.nodes_desired), sorted(each.status.nodes_in_use))
            for each in cluster.list(NODE_SHARDS)
        }

    def on(node, name, **options):
        return pod(name, **{"cpu": 1, "nodeSelector": {"name": node}} | options)

    def lands(body):
        return cluster.await_phase(PODS, cluster.create(body), "Running").spec.node_name

    def gated():
        return [each.metadata.name for each in cluster.pods() if each.spec.scheduling_gates]

    def unbound():
        return {each.metadata.name for each in cluster.pods() if not each.spec.node_name}

    def await_reasons(*words):
        """One for each of the barred nodes, on the group of the pod that waits for it."""
        for node, word in zip(BARRED, words, strict=True):
            name = f"podgroup-{cluster.get(PODS, f'for-{node}').metadata.uid}"
            cluster.eventually(
                lambda name=name, word=word: word in str(cluster.get(POD_GROUPS, name))
            )

    for name in ("plain", *BARRED):
        cluster.add_node(name, labels={"name": name} | LABELS.get(name, {}))
    cluster.eventually(peers.has_means, timeout=60)
    start_volcano(stage, peers, tmp_path)
    run_agent_scheduler(
        "env", "DEBUG_SOCKET_DIR=.", f"{stage.folder}/{AGENT}", HARD, "--leader-elect=false"
    )
    others = ["hot", "plain", "revocable", "vetoed"]
    divided = {"agent-scheduler": (["agents"],) * 2, "volcano": (others,) * 2}
    cluster.eventually(shards, divided)
    two_rounds = peers.queries() + 2 * 2 * len(peers.loads)
    cluster.eventually(lambda: peers.queries() >= two_rounds)

    cluster.add_queue("one", capability={"cpu": 1})
    cluster.create(pod_group("pair", queue="one"))
    asking = {"group": "pair", "annotations": {GATE: "true"}}
    assert lands(on("plain", "first", **asking)) == "plain"
    cluster.create(on("plain", "second", **asking))
    assert lands(pod("agent", cpu=1, schedulerName="agent-scheduler")) == "agents"
    cluster.create(on("plain", "agent-for-plain", schedulerName="agent-scheduler"))
    for node in BARRED:
        revocable = {"volcano.sh/preemptable": "true"} if node == "revocable" else {}
        cluster.create(on(node, f"for-{node}", annotations=revocable))
    await_reasons("node shard", "the extender says no", "CPU load", "revocable zone")
    waiting = {"second", "agent-for-plain", *(f"for-{node}" for node in BARRED)}
    assert (unbound(), gated()) == (waiting, ["second"])
    pods = running(cluster.client)

    report = json.loads(cluster.pyroclast("preflight", "-o", "json").stdout)
    said = [each["message"] for each in report["findings"] if each["severity"] != "note"]
    assert sorted(message.split()[0] for message in said if message.startswith("--")) == sorted(
        [GATES, HARD, HARD, "--controllers=*"]
    )
    assert all(re.search("add it there|agent scheduler running|gate is lifted", m) for m in said)

    run_agent_scheduler.stop()
    # It calls the port of Volcano's webhook, which in a cluster would be the Service's.
    cluster.kubectl("delete", "mutatingwebhookconfiguration", POD_HOOK["metadata"]["name"])
    stage.take_over_with_every_feature()
    ours = [sys.executable, "-P", "-m", "cli", "agent-scheduler"]
    run_agent_scheduler(*ours, *stage.added_flags("agent-scheduler"))

    assert lands(pod("new", cpu=1)) == "plain"
    assert lands(pod("new-agent", cpu=1, schedulerName="agent-scheduler")) == "agents"
    await_reasons("only shard volcano", "refused by the extender", "Overloaded", "ZoneClosed")
    assert (unbound(), gated(), shards()) == (waiting, ["second"], divided)
    assert pods.items() <= running(cluster.client).items()
    assert not cluster.get(PODS, "new-agent").group_key

    cluster.finish("first")
    cluster.await_phase(PODS, "second", "Running")
    cluster.create(on("plain", "third", **asking))
    assert gated() == ["third"]

    peers.vetoed = None
    cluster.use_scheduler_conf(configuration(peers, threshold=95, opens_in=-1))
    cluster.eventually(unbound, {"third", "agent-for-plain", "for-agents"})
    cluster.use_scheduler_conf(configuration(peers, threshold=95))
    cluster.eventually(lambda: cluster.phases().get("for-revocable") != "Running")

    cluster.client.apply(CONFIG_MAPS, sharding(entry("volcano", limit(0))))
    cluster.await_phase(PODS, "for-agents", "Running")
    cluster.eventually(shards, {"volcano": (["agents", *others],) * 2})
    assert cluster.logs.faults() == []
