"""Single writes that a proxy refuses, although the API server would have taken them."""

import pytest

from pyroclast.api.job import JOBS
from tests.e2e.harness.builders import job, task
from tests.e2e.harness.claims import Claims
from tests.faults.proxy import Line, Proxy, Trap
from tests.scheduler.claim_world import from_template
from tests.scheduler.devices.dra.allocator.objects import device


@pytest.fixture
def refuse(cluster):
    def restart_behind_a_proxy(component, trap):
        proxy, line = Proxy(cluster.client.connection), Line()
        cluster.defer(proxy.close)
        line.traps.append(trap)
        cluster.use_flags(component, f"--master={proxy.listen(line, component)}")
        return trap

    return restart_behind_a_proxy


def test_a_conflict_on_a_claim_that_has_not_changed_is_not_waited_out(cluster, refuse):
    claims = Claims(cluster)
    claims.add_node("a", [device("gpu-0")])
    claims.template("gpu")
    trap = refuse("scheduler", Trap(409, left=1, path="/resourceclaims/"))

    cluster.create(job("j", task(resourceClaims=from_template("gpu"))))

    cluster.await_phase(JOBS, "j", "Running")
    assert trap.sprung == 1


def test_a_podgroup_stays_until_its_pods_are_being_deleted(cluster, refuse):
    cluster.add_node()
    trap = refuse("controllers", Trap(500, left=1000, methods=("DELETE",), path="/pods/"))
    policies = [{"event": "PodFailed", "action": "TerminateJob"}]
    cluster.create(job("j", task(replicas=2), policies=policies))
    cluster.await_phase(JOBS, "j", "Running")

    cluster.finish("j-main-0", exit_code=1)
    cluster.eventually(lambda: trap.sprung >= 3)
    assert cluster.group_of("j")

    trap.left = 0
    cluster.await_phase(JOBS, "j", "Terminated")
    cluster.eventually(lambda: cluster.group_of("j"), None)
