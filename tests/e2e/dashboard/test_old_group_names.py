"""Early versions of Volcano gave a PodGroup the very name of its Job."""

from pyroclast.api.job import JOBS
from pyroclast.api.podgroup import POD_GROUPS
from tests.e2e.harness.builders import job, pod_group


def test_a_job_keeps_such_a_group_and_its_page_shows_it_but_never_a_strangers(cluster, local):
    cluster.add_node()
    cluster.stop("controllers")
    old = pod_group("old")
    old["metadata"]["ownerReferences"] = [JOBS.owner_reference(cluster.create(job("old")))]
    cluster.create(old)
    cluster.create(job("namesake"))
    cluster.create(pod_group("namesake"))

    def shown(name):
        page = local.read(f"jobs/{cluster.namespace}/{name}")
        return page["group"], [pod["name"] for pod in page["pods"]["items"]]

    assert shown("namesake") == (None, [])
    cluster.restart("controllers")
    cluster.await_phase(JOBS, "old", "Running")

    cluster.eventually(lambda: shown("old"), ("old", ["old-main-0"]))
    assert [name for name in cluster.phases(POD_GROUPS) if name.startswith("old")] == ["old"]
