"""Overlapping devices in the shape of NVIDIA's MIG, from the API server to the simulator."""

import json

from pyroclast.api.job import JOBS
from pyroclast.api.resource_slices import RESOURCE_SLICES
from pyroclast.api.waits import Cause
from tests.cli.invoke import invoke
from tests.e2e.harness import versions
from tests.e2e.harness.builders import job, task
from tests.e2e.harness.claims import Claims
from tests.e2e.scheduler.looking import await_cause, running, told
from tests.scheduler.claim_world import from_template
from tests.scheduler.devices.dra.allocator import mig
from tests.scheduler.devices.dra.allocator.objects import request
from tests.scheduler.world import conf


def slices_of_one_gpu(sandbox):
    counters, devices = mig.slices("a", 1)
    if versions.has(sandbox, "counters in a slice of their own"):
        return [counters, devices]
    devices["spec"]["sharedCounters"] = counters["spec"]["sharedCounters"]
    devices["spec"]["pool"]["resourceSliceCount"] = 1
    return [devices]


def test_a_whole_gpu_is_reserved_while_a_partition_runs_and_a_costly_selector_waits_alone(
    cluster, tmp_path
):
    claims = Claims(cluster, gated=True)
    cluster.use_scheduler_conf(conf(claimAfter="1s"))
    for name, spec in mig.CLASSES.items():
        claims.device_class(name, **spec)
    for body in slices_of_one_gpu(cluster.sandbox):
        claims.publish(RESOURCE_SLICES, body)
    cluster.add_node("a")
    digits = list(range(15))
    costly = f"{digits}.all(a, {digits}.all(b, {digits}.all(c, true)))"
    claims.template("costly", request("gpu", costly, of=mig.NVIDIA))
    claims.template("whole", request("gpu", of=mig.NVIDIA))
    claims.template("part", request("gpu", mig.profile("1g.5gb"), of="mig.nvidia.com"))

    def submit(name, template):
        cluster.create(job(name, task(resourceClaims=from_template(template))))

    submit("costly", "costly")
    assert "is too costly" in await_cause(cluster, "costly", Cause.UNSUPPORTED)
    submit("first", "part")
    cluster.await_phase(JOBS, "first", "Running")
    submit("whole", "whole")
    cluster.eventually(lambda: (wait := told(cluster, "whole")) and "reserved" in wait.message)

    admin, file = ("--kubeconfig", cluster.sandbox.kubeconfig), tmp_path / "snapshot.json"
    assert "is too costly" in invoke("pyroclast", "preflight", *admin).out
    invoke("pyroclast", "snapshot", file, *admin)
    done = invoke("pyroclast", "simulate", file, "--run-time", "1h", "--json", "-")
    jobs = {each["name"]: each for each in json.loads(done.out)["setups"][0]["jobs"]}
    assert jobs["first"]["finished"] == jobs["whole"]["started"] > 3000

    submit("late", "part")
    await_cause(cluster, "late", Cause.ROOM_HELD)
    cluster.finish("first-main-0")
    cluster.eventually(lambda: running(cluster), {"whole": 1})
    assert claims.devices(claims.of("whole-main-0")) == ["a/gpu-0"]
