"""Two replicas of each process: a frozen leader, and a rolling upgrade under load."""

import contextlib
import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from pyroclast.api.job import JOBS
from pyroclast.api.waits import Cause
from pyroclast.kube.errors import KubeError
from tests.e2e.harness.builders import job, task
from tests.e2e.resilience.balancer import Balancer
from tests.e2e.resilience.fleet import NEVER_EXPIRES, Fleet
from tests.e2e.scheduler.looking import await_cause
from tests.faults.rig import ELECTED, lease_flags
from tests.scheduler.world import conf


@pytest.fixture
def fleet(cluster):
    cluster.add_node(pods=1000)
    return Fleet(cluster)


def brief(name):
    return job(name, task(replicas=2, run_for="1ms"))


def test_a_leader_frozen_past_its_lease_writes_nothing_when_it_wakes(cluster, fleet):
    sleepers = [fleet.start(component, lease_flags(5)) for component in ELECTED]

    def frozen_at_work(replica):
        if not replica.running:  # a busy machine can cost it so short a lease
            replica.log.write_text("")
            replica.start()
        if working := '"working"' in replica.log.read_text():
            replica.signal(signal.SIGSTOP)
        return working and replica.running

    for each in sleepers:
        cluster.eventually(lambda each=each: frozen_at_work(each))
    cluster.create(brief("meanwhile"))
    successors = [fleet.start(component) for component in ELECTED]
    cluster.await_phase(JOBS, "meanwhile", "Completed")

    for each in sleepers:
        each.signal(signal.SIGCONT)
    cluster.eventually(lambda: [each.running for each in sleepers], [False, False])

    writers = {replica for replica, path in fleet.proxy.writes if cluster.namespace in path}
    assert writers == {each.name for each in successors}
    assert all("lost the lease" in each.log_tail(1) for each in sleepers)
    assert all(map(fleet.leads, successors))


def test_a_stalled_watch_gets_no_running_pod_released(cluster, fleet):
    cluster.use_scheduler_conf(conf(releaseAfter="3s"))
    fleet.start("controllers", NEVER_EXPIRES)
    scheduler = fleet.start("scheduler", NEVER_EXPIRES)
    cluster.create(job("unseen", task(nodeSelector={"late": "yes"})))
    await_cause(cluster, "unseen", Cause.NEVER_FITS)
    (before,) = cluster.pods()

    fleet.lines["scheduler"].stalled = "/pods"
    cluster.add_node("late", labels={"late": "yes"})
    cluster.eventually(lambda: "release called off" in scheduler.log.read_text())
    fleet.lines["scheduler"].stalled = None

    cluster.finish(before)
    cluster.await_phase(JOBS, "unseen", "Completed")
    assert [pod.metadata.uid for pod in cluster.pods()] == [before.metadata.uid]


def test_a_rolling_upgrade_under_load_refuses_no_job(cluster, fleet):
    def start_all():
        flags = dict.fromkeys(ELECTED, NEVER_EXPIRES) | {"admission": ()}
        started = {component: fleet.start(component, flags[component]) for component in flags}
        for each in started.values():
            fleet.await_ready(each)
        return started

    def route_to(*generations):
        balancer.route_to(fleet.ports[each["admission"].name] for each in generations)

    serving = [start_all()]
    cluster.stop("admission")
    balancer = Balancer(urlsplit(cluster.sandbox.process("admission").record.url).port)
    with contextlib.closing(balancer), ThreadPoolExecutor(3) as users:
        route_to(*serving)
        cluster.eventually(lambda: admits(cluster))
        serving.append(start_all())
        route_to(*serving)
        done = threading.Event()
        load = [users.submit(submit, cluster, f"user{n}", done) for n in range(3)]
        try:
            for upgrade in (start_all, None):
                serving += [upgrade()] if upgrade else []
                old = serving.pop(0)
                route_to(*serving)
                retire(cluster, old.values())
                count = len(cluster.list(JOBS))
                cluster.eventually(lambda count=count: len(cluster.list(JOBS)) > count)
        finally:
            done.set()
        submitted = [name for each in load for name in each.result()]

    cluster.eventually(lambda: cluster.phases(JOBS), dict.fromkeys(submitted, "Completed"))
    assert all(fleet.leads(serving[0][component]) for component in ELECTED)


def retire(cluster, replicas):
    for each in replicas:
        each.signal(signal.SIGTERM)
    cluster.eventually(lambda: not any(each.running for each in replicas))


def admits(cluster):
    with contextlib.suppress(KubeError):
        return cluster.create(brief("probe"), dryRun="All")


def submit(cluster, user, done):
    """Reviews without pause, and every tenth is a real Job. A refusal raises."""
    made = []
    for number in itertools.takewhile(lambda _: not done.wait(0.1), itertools.count()):
        real = number % 10 == 0
        stored = cluster.create(brief(f"{user}-{number}"), dryRun="" if real else "All")
        made += [stored.metadata.name] if real else []
    return made
