"""When a PodGroup stays `Completed`, and when it does not."""

from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from tests.e2e.controllers.steps import remove_pod
from tests.e2e.harness.builders import pod, pod_group


def test_a_group_stays_completed_until_it_gets_new_pods(cluster):
    def status():
        found = cluster.get(POD_GROUPS, "g").status
        return found.phase, found.succeeded

    cluster.add_node()
    cluster.create(pod_group("g", 2))
    for name in "ab":
        cluster.create(pod(name, group="g", run_for="0s"))
    cluster.eventually(status, ("Completed", 2))
    for name, left in (("a", 1), ("b", 0)):
        remove_pod(cluster, name)
        cluster.eventually(status, ("Completed", left))

    for name in "cd":
        cluster.create(pod(name, group="g"))
    cluster.eventually(lambda: cluster.phases(PODS), {"c": "Running", "d": "Running"})
    cluster.eventually(status, ("Running", 0))
