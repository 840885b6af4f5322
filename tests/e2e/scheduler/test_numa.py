"""From a Job's topologyPolicy to the bind, on a real control plane."""

from pyroclast.api.job import JOBS
from pyroclast.api.numatopology import NUMATOPOLOGIES
from tests.e2e.sharing.manual import examples, reason
from tests.scheduler.devices.numa.machines import EXPECTED, RESTRICTED, topology
from tests.scheduler.world import conf


def test_the_manuals_job_waits_for_whole_numa_nodes_and_starts_when_they_are_reported(cluster):
    def export(body):
        stored = cluster.client.create(NUMATOPOLOGIES, body)
        cluster.defer(cluster.client.delete, NUMATOPOLOGIES, stored)
        assert cluster.raw(NUMATOPOLOGIES, stored.key)["spec"] == body["spec"]
        return stored

    cluster.use_scheduler_conf(conf("numa-aware"))
    for name in ("single", "other"):
        cluster.add_node(name, cpu=16)
    cluster.kubectl("apply", "-f", "-", stdin=examples("docs/administrators/numa.md")["Job"])
    cluster.eventually(lambda: "no node has a Numatopology" in reason(cluster, "solver"))

    held = [{"name": "main", "allocations": {"cpu": "0-3,8-12", "memory": "4Gi"}}]
    listed = [{"uid": "u", "name": "old", "namespace": "gone", "containerAllocations": held}]
    export(topology("other", RESTRICTED, reserved="500m"))
    single = export(topology("single", free="4-7,13-15", podAllocations=listed))
    cluster.eventually(lambda: "8 exclusive CPUs together, and 7 are" in reason(cluster, "solver"))

    held[0]["allocations"]["cpu"] = "0-3,8-11"
    spec = {"numares": {"cpu": {"allocatable": "4-7,12-15"}}, "podAllocations": listed}
    cluster.client.patch(NUMATOPOLOGIES, single, {"spec": spec})
    cluster.await_phase(JOBS, "solver", "Running")
    places = {(p.spec.node_name, p.metadata.annotations[EXPECTED]) for p in cluster.pods("solver")}
    assert places == {("single", "0=4"), ("single", "1=4")}
