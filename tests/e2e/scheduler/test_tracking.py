from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from tests.e2e.harness.builders import job, pod_group, task


def test_only_a_jobs_own_group_loses_its_managed_fields(cluster):
    cluster.add_node()
    cluster.create(pod_group("theirs"))
    cluster.create(job("ours", task()))
    cluster.eventually(lambda: list(cluster.phases(PODS).values()), ["Running"])
    cluster.await_phase(POD_GROUPS, "theirs", "Inqueue")

    assert "managedFields" in cluster.raw(POD_GROUPS, "theirs")["metadata"]
    ours = cluster.raw(POD_GROUPS, cluster.group_of("ours").metadata.name)
    assert "managedFields" not in ours["metadata"]
