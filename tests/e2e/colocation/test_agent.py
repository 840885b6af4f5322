"""The agent, the controller and the scheduler together, on a real control plane."""

import json

import pytest

from colocation.config import default_text
from colocation.pods import ALL_PODS, BEST_EFFORT
from pyroclast.api.agent import BATCH_CPU, BATCH_MEMORY, CONFIG_KEY, CONFIG_MAP, EVICTING, FEATURES
from pyroclast.api.colocation import COLOCATION_CONFIGURATIONS, CONFIG_NAME
from pyroclast.api.core import CONFIG_MAPS, EVENTS, NODES
from pyroclast.api.job import JOBS
from pyroclast.api.names import SYSTEM_NAMESPACE
from pyroclast.api.pod import PODS
from pyroclast.api.quantity import amounts
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import ApiError
from tests.colocation.making import GI, MI, V2
from tests.e2e.harness import builders, versions
from tests.e2e.harness.proxy import proxied_client
from tests.e2e.harness.waiting import soon
from tests.e2e.sharing.manual import examples

ON = {"enable": True}


def offered(agent):
    status = agent.node.status
    assert status.capacity == status.allocatable
    return {name: n for name, n in amounts(status.allocatable).items() if "batch" in name}


def taints(agent):
    return [each.key for each in agent.node.spec.taints]


def messages(events, reason):
    return {each.involved_object.name: each.message for each in events if each.reason == reason}


def test_idle_resources_are_offered_and_withdrawn_with_their_users_though_the_agent_was_dead(
    agent, cluster
):
    agent.folders.set(ALL_PODS, "memory.current", 5 * GI)
    agent.start()
    agent.eventually(lambda: offered(agent), {BATCH_CPU: 4800, BATCH_MEMORY: 3 * GI})
    stored = agent.eventually(lambda: cluster.client.get(CONFIG_MAPS, SYSTEM_NAMESPACE, CONFIG_MAP))
    assert stored.data == {CONFIG_KEY: default_text()}
    user = agent.run_pod("user", "BE", limits={BATCH_CPU: 2000})
    agent.run_pod("other", "BE")
    agent.run_pod("service", "LS", limits={BATCH_CPU: 100})
    agent.eventually(lambda: agent.folders.get(user.group, "cpu.max"), ["200000 100000"])

    agent.stop(kill=True)
    agent.label(None)
    agent.start()

    agent.eventually(lambda: agent.state("OverSubscription").startswith("off"))
    assert (offered(agent), sorted(cluster.phases())) == ({}, ["other", "service"])


def test_pressure_taints_the_node_and_evicts_offline_pods_that_no_budget_protects(agent, cluster):
    for name, level, memory in [
        ("service", "LS", "4Gi"),
        ("guarded", "BE", "3Gi"),
        ("small", "BE", "1Gi"),
        ("large", "BE", "2Gi"),
    ]:
        agent.run_pod(name, level, memory=memory, labels={"app": name})
    cluster.kubectl("create", "pdb", "guard", "--selector=app=guarded", "--min-available=1")
    other = {"key": "other", "effect": "NoSchedule", "timeAdded": "2020-01-01T00:00:00Z"}
    cluster.client.patch(NODES, agent.node, {"spec": {"taints": [other]}})
    agent.folders.set(ALL_PODS, "memory.current", 6 * GI)

    agent.start()

    said = "Evict offline pod due to memory resource pressure"
    agent.eventually(lambda: messages(cluster.events(), "Evicted"), {"large": said, "small": said})
    log = map(json.loads, agent.log.read_text().splitlines())
    order = [each["object"].partition("/")[2] for each in log if each["message"] == "evicted"]
    assert (order, sorted(cluster.phases())) == (["large", "small"], ["guarded", "service"])
    assert taints(agent) == ["other", EVICTING]

    agent.folders.set(ALL_PODS, "memory.current", 3 * GI)
    agent.eventually(lambda: cluster.raw(NODES, "node-0")["spec"]["taints"], [other])

    agent.configure(cpuThrottlingConfig=ON)
    agent.folders.set(ALL_PODS, "memory.current", 6 * GI)
    agent.eventually(lambda: agent.folders.get(BEST_EFFORT, "cpu.max"), ["640000 100000"])
    agent.eventually(lambda: EVICTING in taints(agent))
    assert agent.stop() == 0
    assert (taints(agent), agent.folders.get(BEST_EFFORT, "cpu.max")) == (["other"], ["max 100000"])


def test_a_bad_configuration_keeps_the_last_good_one_even_through_a_restart(agent, cluster):
    def said(reason):
        events = cluster.client.list(EVENTS, SYSTEM_NAMESPACE)
        return messages(events, reason).get(agent.pod.metadata.name, "")

    def idle(pod):
        return agent.folders.get(pod.group, "cpu.idle") == ["1"]

    agent.configure(cpuQosConfig=ON)
    agent.start()
    agent.eventually(lambda: said("ConfigApplySuccess"))

    agent.configure(evictingConfig={"evictingCPULowWatermark": 90})
    agent.eventually(lambda: "evictingCPULowWatermark: 90 is above" in said("ConfigApplyFailed"))
    first = agent.run_pod("first", "BE")
    agent.eventually(lambda: idle(first))
    agent.stop(kill=True)
    agent.start()
    second = agent.run_pod("second", "BE")
    agent.eventually(lambda: idle(second))

    agent.configure()
    agent.eventually(lambda: agent.state("CPUQoS"), "off: not enabled in the configuration")
    assert [idle(first), idle(second)] == [False, False]


def test_a_colocation_configuration_reaches_the_containers_until_it_is_deleted(agent, cluster):
    def memory():
        return agent.folders.get(web.containers[0].group, "memory.high", "memory.low", "memory.min")

    agent.configure(memoryQosV2Config=ON)
    agent.start()
    web = agent.run_pod("web", "LS", memory="500Mi", limits={"memory": "1000Mi"}, labels={"a": "b"})
    ratios = {"highRatio": 80, "lowRatio": 50, "minRatio": 10}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "memoryQos": ratios}

    made = cluster.create({"metadata": {"name": "c"}, "spec": spec}, COLOCATION_CONFIGURATIONS)
    agent.eventually(memory, [str(size * MI) for size in (800, 250, 50)])
    cluster.create(builders.pod("later", labels={"a": "b"}))
    agent.eventually(lambda: cluster.get(PODS, "later").metadata.annotations.get(CONFIG_NAME), "c")

    cluster.client.delete(COLOCATION_CONFIGURATIONS, made)
    agent.eventually(memory, ["max", "0", "0"])
    body = {"metadata": {"name": "c"}, "spec": {"memoryQos": {"lowRatio": 101}}}
    with pytest.raises(ApiError, match=r"spec\.memoryQos\.lowRatio"):
        cluster.create(body, COLOCATION_CONFIGURATIONS)


async def test_an_agent_that_is_cut_off_goes_on_and_leaves_an_online_pod_as_it_was(agent, cluster):
    def high():
        return int(agent.folders.get(offline.group, "memory.high")[0].replace("max", "0")) / GI

    def online_files():
        return agent.folders.get(service.group, *V2)

    agent.configure(memoryQosConfig=ON, cpuQosConfig=ON)
    service, offline = agent.run_pod("service", "LS", memory="1Gi"), agent.run_pod("offline", "BE")
    async with proxied_client(cluster.sandbox) as (client, proxy):
        direct = cluster.client.connection.server
        text = agent.kubeconfig.read_text().replace(direct, client.connection.server)
        agent.kubeconfig.write_text(text)
        agent.start()
        await soon(lambda: (high(), agent.folders.get(ALL_PODS, "memory.low")), (9, [str(GI)]))
        before = online_files()

        proxy.silence()
        for used in (7, 4):
            agent.folders.set(ALL_PODS, "memory.current", used * GI)
            await soon(high, 9 - used)
        agent.stop(kill=True)

    assert (online_files(), sorted(cluster.phases())) == (before, ["offline", "service"])


def test_the_manuals_job_waits_for_batch_resources_and_then_runs(agent, cluster):
    for text in examples("docs/administrators/colocation.md").values():
        cluster.kubectl("apply", "-f", "-", stdin=text)
    why = ("why", "on-idle-cores", "-n", cluster.namespace)
    agent.eventually(lambda: "kubernetes.io/batch-" in cluster.pyroclast(*why).stdout)

    agent.start()

    cluster.await_phase(JOBS, "on-idle-cores", "Running")


def test_the_agents_account_may_change_only_its_own_part_of_its_own_node(agent, cluster):
    versions.require(cluster.sandbox, "ValidatingAdmissionPolicy")
    client = BlockingClient(Connection(agent.kubeconfig))
    own, other = agent.node, cluster.add_node("node-1")
    report = {"metadata": {"annotations": {FEATURES: "{}"}}}
    offer = {"status": {"capacity": {BATCH_CPU: "1"}}}

    def refusal(call, *arguments, **options):
        try:
            call(*arguments, **options)
        except ApiError as error:
            return str(error)
        return ""

    def patch(node, body, sub=""):
        return refusal(client.patch, NODES, node, body, sub=sub)

    agent.eventually(lambda: "only the Node that it runs on" in patch(other, report))
    assert "only the Node that it runs on" in patch(other, offer, "status")
    assert patch(own, report) == patch(own, offer, "status") == ""
    for body in (
        {"metadata": {"labels": {"pool": "secret"}}},
        {"metadata": {"annotations": {"volcano.sh/node-vgpu-register": ""}}},
        {"spec": {"unschedulable": True}},
        {"spec": {"taints": [{"key": "other", "effect": "NoSchedule"}]}},
        {"spec": {"taints": [{"key": EVICTING, "effect": "NoExecute"}]}},
    ):
        assert "only its taint" in patch(own, body), body
    stray = {"metadata": {"namespace": SYSTEM_NAMESPACE, "name": "stray"}}
    assert "only its own ConfigMap" in refusal(client.create, CONFIG_MAPS, stray)
