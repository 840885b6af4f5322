"""The usage record, through kills of the processes, and `pyroclast usage`."""

import asyncio
import csv
import json
import re
import time

import pytest
import yaml

from controllers.usage import packing, runs
from controllers.usage.controller import UsageController
from controllers.usage.store import OvertakenError, Store
from pyroclast.api import names
from pyroclast.api.core import NODES
from pyroclast.api.job import JOBS
from pyroclast.api.meta import to_json
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.kube.client import Client
from pyroclast.process.options import ProcessOptions
from pyroclast.process.runtime import Runtime
from pyroclast.usage import record
from pyroclast.usage.periods import DAY, Unit, month_name
from pyroclast.usage.reading import read_usage
from pyroclast.usage.rows import UsageError
from pyroclast.usage.tables import Account, Ledger
from tests.e2e.harness import versions
from tests.e2e.harness.accounts import token_of
from tests.e2e.harness.builders import job, pod, pod_group, task, vgpu
from tests.e2e.harness.waiting import soon
from tests.faults import bills


def test_the_bill_is_right_through_kills_and_deletions(cluster, tmp_path):
    def recorded():
        rows = read_usage(cluster.client).rows(bills.KEYS)
        return [row for row in rows if row["namespace"] == cluster.namespace]

    def true_bill():
        changes = [
            {"at": time.time(), "key": each.key, "object": {"kind": kind.kind, **to_json(each)}}
            for kind, history in histories.items()
            for _, each in history.changes
        ]
        return bills.true_bill(changes, time.time())

    def ran_a_second(name):
        started = cluster.await_phase(PODS, name, "Running").status.start_time.timestamp()
        cluster.eventually(lambda: time.time() > started + 1)

    histories = {kind: cluster.watch(kind) for kind in (NODES, POD_GROUPS, PODS)}
    lab, team = f"lab-{cluster.namespace}", f"team-{cluster.namespace}"
    cluster.add_queue(lab)
    cluster.add_queue(team, parent=lab)
    cluster.add_node("shared", cards=2, card_memory=1000, card_type="NVIDIA-H100")
    cluster.add_node("plain", cards=2, card_type="NVIDIA A10", protocol="nvidia")
    half = {"cpu": 2, "memory": "3Gi", "limits": vgpu(500)}
    restart = [{"event": "PodEvicted", "action": "RestartJob"}]
    cluster.create(job("gang", task(replicas=2, **half), queue=team, policies=restart))
    cluster.create(job("brief", task(cpu=1), queue=team, ttlSecondsAfterFinished=0))
    cluster.create(pod_group("operator"))
    cluster.create(pod("first", group="operator", cpu=1))
    cluster.eventually(lambda: len(recorded()), 3)  # work that still runs is in the bill

    # A pod comes and goes, with its PodGroup and its node, while the controllers are down.
    cluster.stop("controllers")
    cluster.create(pod("unseen", group="operator", cpu=1, limits={"nvidia.com/gpu": 2}))
    ran_a_second("unseen")
    cluster.finish("brief-main-0")
    cluster.kubectl("delete", "pod", "unseen", "first")
    cluster.kubectl("delete", "podgroup/operator", "node/plain")
    evicted = cluster.get(PODS, "gang-main-0")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "gang-main-0"}}
    where = f"/api/v1/namespaces/{cluster.namespace}/pods/gang-main-0/eviction"
    cluster.kubectl("create", "--raw", where, "-f", "-", stdin=json.dumps(eviction))
    cluster.restart("controllers")
    cluster.eventually(lambda: cluster.get(JOBS, "brief"), None)
    cluster.eventually(
        lambda: (p := cluster.get(PODS, "gang-main-0")) and p.metadata.uid != evicted.metadata.uid
    )
    ran_a_second("gang-main-0")
    cluster.kubectl("delete", "vcjob", "gang")
    cluster.eventually(cluster.pods, [])
    cluster.restart("controllers")
    cluster.eventually(
        lambda: re.search("_usage_record_bytes [1-9]", cluster.metrics("controllers"))
    )

    cluster.eventually(
        lambda: +bills.in_seconds(recorded()) == pytest.approx(+true_bill(), abs=1e-3)
    )
    assert {row["model"] for row in recorded()} == {"", "A10", "H100"}
    lost = {row["model"]: row["lostGpuHours"] * 3600 for row in recorded() if row["lostCpuHours"]}
    first_runs = {
        each.metadata.uid: each.status.container_statuses[0].state.terminated
        for _, each in histories[PODS].changes
        if each.finished
        and each.metadata.annotations.get(names.JOB_RETRY_COUNT) == "0"
        and each.metadata.name.startswith("gang")
    }
    seconds = [(end.finished_at - end.started_at).total_seconds() for end in first_runs.values()]
    assert len(seconds) == 2
    told = versions.has(cluster.sandbox, "DisruptionTarget")  # else a drain looks like a deletion
    assert lost == ({"H100": pytest.approx(sum(seconds) / 2, abs=1e-3)} if told else {})

    # Somebody in finance needs the Role, and then gets a parent queue's total.
    config = yaml.safe_load(cluster.sandbox.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": token_of(cluster.sandbox, cluster.namespace)}
    (kubeconfig := tmp_path / "finance").write_text(json.dumps(config))
    asked = (
        "usage",
        "--kubeconfig",
        kubeconfig,
        "--queue",
        lab,
        "--by",
        "queue,model",
        "-o",
        "csv",
    )
    assert f"bind the Role {record.READER_ROLE}" in cluster.pyroclast(*asked).stderr
    binding = ("rolebinding", cluster.namespace, "-n", names.SYSTEM_NAMESPACE)
    account = f"--serviceaccount={cluster.namespace}:default"
    cluster.kubectl("create", *binding, f"--role={record.READER_ROLE}", account)
    cluster.defer(cluster.kubectl, "delete", *binding)
    text = cluster.eventually(lambda: cluster.pyroclast(*asked).stdout)
    assert {
        (row["queue"], row["model"], float(row["gpuHours"]))
        for row in csv.DictReader(text.splitlines())
    } == {(team, row["model"], row["gpuHours"]) for row in recorded() if row["queue"] == team}


async def test_a_pod_that_went_in_a_gap_of_the_watch_is_not_charged_for_the_gap(cluster):
    def seconds():
        rows = read_usage(cluster.client, namespace=cluster.namespace).rows("namespace")
        return sum(row["cpuHours"] * 3600 for row in rows if row["namespace"] == cluster.namespace)

    def still_counted():
        checkpoint = record.decode(
            cluster.get(record.RECORDS, record.CHECKPOINT), record.Checkpoint
        )
        return any(runs.pod_id(running) in each.starts for each in checkpoint.pods)

    cluster.add_node("node")
    cluster.create(pod_group("group"))
    cluster.create(pod("brief", group="group", cpu=1))
    running = cluster.await_phase(PODS, "brief", "Running")
    async with Client(cluster.client.connection) as client, asyncio.TaskGroup() as tasks:
        runtime = Runtime(client, "test", ProcessOptions(lease_namespace=cluster.namespace))
        controller, pods = UsageController(runtime), runtime.informer(PODS)
        began, watch = int(time.time()), tasks.create_task(pods.run())
        await pods.synced.wait()
        recording = tasks.create_task(controller.run())
        await soon(client.may_delete.is_set)  # the first checkpoint is stored
        assert still_counted()

        watch.cancel()
        last_heard = time.time()
        cluster.kubectl("delete", "pod", "brief")
        await soon(lambda: time.time() > last_heard + 3)
        pods._must_list = True  # as when the API server no longer has the changes
        watch = tasks.create_task(pods.run())
        await soon(lambda: not still_counted())
        watch.cancel()
        recording.cancel()
    assert seconds() <= last_heard - began + 0.01


async def test_a_batch_is_counted_once_whichever_write_comes_last(cluster):
    def hours(month=None):
        usage = read_usage(cluster.client, month, namespace=cluster.namespace)
        return [row["gpuHours"] for row in usage.rows("user")]

    now = int(time.time())
    first = Unit.MONTH.around(now)[0]
    ledger = Ledger()
    ledger.accrue(Account("q", "ann", "n", "H100"), (1, 0, 0), first - DAY, first + 3600, now)
    batch = packing.batch_of(ledger, now, {})
    with_batch = record.Checkpoint(0, now, latest=record.Batch(now), closed=batch)
    async with Client(cluster.client.connection) as client:
        former, leader = Store(client, cluster.namespace), Store(client, cluster.namespace)
        await former.load()
        await former.save(with_batch)
        for step in (leader.load, lambda: leader.archive(batch, now)) * 2:
            await step()
            assert (hours(month_name(first - 1)), hours()) == ([24], [1])
        await leader.save(record.Checkpoint(0, now, latest=record.Batch(now)))
        await former.archive(batch, now)
        with pytest.raises(OvertakenError):
            await former.save(with_batch)
        assert (hours(month_name(first - 1)), hours()) == ([24], [1])

        cluster.kubectl("patch", "configmap", record.CHECKPOINT, "-p", '{"data":{"version":"2"}}')
        with pytest.raises(record.RecordError, match="has format 2"):
            await leader.save(with_batch)
        with pytest.raises(UsageError, match="has format 2"):
            hours()


async def test_a_deletion_waits_while_other_calls_go_on(cluster):
    stored = cluster.create({"metadata": {"name": "evidence"}}, record.RECORDS)
    async with Client(cluster.client.connection) as client:
        client.may_delete.clear()
        deletion = asyncio.create_task(client.delete(record.RECORDS, stored))
        for _ in range(3):
            assert await client.patch(record.RECORDS, stored, {})
        client.may_delete.set()
        assert await deletion
