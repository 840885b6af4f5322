"""Leader election, and the life of a process that uses it."""

import contextlib
import json
import signal
import subprocess
import sys

import pytest
import urllib3

from pyroclast.api.core import CONFIG_MAPS
from pyroclast.kube.lease import LEASES, Elector, LeaseLostError, LeaseTimes
from sandbox import ports
from tests.e2e.harness.proxy import proxied_client
from tests.e2e.harness.waiting import soon

QUICK = LeaseTimes(duration=3, renew_deadline=2, retry_period=0.1)
PATIENT = LeaseTimes(duration=3600, renew_deadline=600, retry_period=0.05)

# Writes a ConfigMap of its own name once it leads. Its lease is too long to be waited out.
REPLICA = """
import sys
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.process.options import ProcessOptions
from pyroclast.process.runtime import serve

kubeconfig, namespace, name, address = sys.argv[1:]

def set_up(runtime):
    async def work():
        metadata = {"namespace": namespace, "name": name}
        await runtime.client.create(CONFIG_MAPS, {"metadata": metadata})
    runtime.informer(CONFIG_MAPS, namespace)
    runtime.add_worker(work)

options = ProcessOptions(
    kubeconfig, healthz_address=address, lease_namespace=namespace,
    lease_duration=3600, lease_renew_deadline=600, lease_retry_period=1,
)
sys.exit(serve("test", "lease", options, set_up))
"""


# Its main loop never yields again once it leads.
COMPUTING = REPLICA.replace(
    '{"metadata": metadata})', '{"metadata": metadata})\n        while True: pass'
)


async def test_one_of_many_leads_and_hands_over(cluster, client, spawn):
    electors = [Elector(client, cluster.namespace, "lease", PATIENT) for _ in range(4)]
    for each in electors:
        spawn(each.acquire())

    await soon(lambda: sum(each.standing_by() for each in electors), 3)
    (first,) = await soon(lambda: [each for each in electors if each.leading()])
    await first.release()

    (second,) = await soon(lambda: [each for each in electors if each.leading()])
    lease = cluster.get(LEASES, "lease").spec
    assert second is not first
    assert (lease.holder_identity, lease.lease_transitions) == (second.identity, 1)


async def test_a_cut_off_leader_gives_up_before_the_standby_takes_over(cluster, client, spawn):
    async with proxied_client(cluster.sandbox) as (distant, proxy):
        leader = Elector(distant, cluster.namespace, "lease", QUICK)
        await leader.acquire()
        keeping = spawn(leader.keep())

        proxy.silence()
        await Elector(client, cluster.namespace, "lease", QUICK).acquire()

        assert not leader.leading()
        with pytest.raises(LeaseLostError):
            await keeping


async def test_releasing_a_deleted_lease_is_harmless(cluster, client):
    leader = Elector(client, cluster.namespace, "lease", LeaseTimes(3600, 600, retry_period=60))
    await leader.acquire()
    cluster.client.delete(LEASES, cluster.get(LEASES, "lease"))

    await leader.release()

    assert not leader.leading()


class Replica:
    def __init__(self, cluster, name, kubeconfig=None, program=REPLICA):
        held = contextlib.ExitStack()
        cluster.defer(held.close)
        self.address = f"{ports.HOST}:{ports.reserve(held)}"
        arguments = [
            kubeconfig or cluster.sandbox.kubeconfig,
            cluster.namespace,
            name,
            self.address,
        ]
        command = [sys.executable, "-c", program, *arguments]
        self.process = held.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE))
        held.callback(self.process.kill)

    def get(self, path):
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return urllib3.request(
                "GET", f"http://{self.address}{path}", retries=False
            ).data.decode()

    def outcome(self):
        entries = [json.loads(line) for line in self.process.communicate()[1].splitlines()]
        return self.process.returncode, entries


def test_a_process_serves_probes_and_hands_over_on_sigterm(cluster):
    first = Replica(cluster, "first")
    cluster.eventually(lambda: cluster.get(CONFIG_MAPS, "first"))
    second = Replica(cluster, "second")

    cluster.eventually(lambda: second.get("/readyz"), "ok")
    assert first.get("/healthz") == first.get("/readyz") == "ok"
    assert 'pyroclast_api_requests_total{code="201",method="POST"}' in first.get("/metrics")
    assert cluster.get(CONFIG_MAPS, "second") is None

    first.process.send_signal(signal.SIGTERM)

    code, entries = first.outcome()
    assert (code, [entry["message"] for entry in entries]) == (0, ["leading", "working", "stopped"])
    cluster.eventually(lambda: cluster.get(CONFIG_MAPS, "second"))


def test_the_lease_is_renewed_while_the_main_loop_computes(cluster):
    Replica(cluster, "busy", program=COMPUTING)
    cluster.eventually(lambda: cluster.get(CONFIG_MAPS, "busy"))
    renewals = set()

    def renewed_twice_more():
        renewals.add(cluster.raw(LEASES, "lease")["spec"]["renewTime"])
        return len(renewals) >= 3

    cluster.eventually(renewed_twice_more)


def test_a_process_that_cannot_start_says_why_in_one_line(cluster, tmp_path):
    code, (entry,) = Replica(cluster, "lost", tmp_path / "absent").outcome()

    assert code == 1
    assert "absent: no such file" in entry["error"]
