"""When a PodGroup stays `Completed`, and when it does not."""

from controllers.workload.owners import BATCH_JOBS, OWNER_KINDS
from pyroclast.api import names
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from tests.e2e.controllers.steps import on, remove_pod
from tests.e2e.controllers.test_workloads import service
from tests.e2e.harness.builders import job, pod, pod_group, task, template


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


def test_a_group_is_not_completed_while_its_pods_owner_will_make_more(cluster):
    def groups():
        return sorted(
            (g.phase, g.status.succeeded + g.status.failed) for g in cluster.list(POD_GROUPS)
        )

    cluster.add_node()
    seen = cluster.watch(POD_GROUPS)
    cluster.create(pod_group("own"))
    for name, annotations in (("indexed", {}), ("grouped", {names.GROUP_NAME: "own"})):
        pods = template(schedulerName="volcano", annotations=annotations)
        spec = {"completionMode": "Indexed", "completions": 2, "template": pods}
        cluster.create({"metadata": {"name": name}, "spec": spec}, BATCH_JOBS)
    cluster.create(service(1), OWNER_KINDS[1])
    cluster.create(job("retry", task(), policies=[on("PodFailed", "RestartPod", timeout="1h")]))
    cluster.eventually(lambda: list(cluster.phases().values()), ["Running"] * 4)
    cluster.stop("controller-manager")  # so the moment between two waves lasts

    for each in cluster.pods():
        ending = "Failed" if each.metadata.name in ("web-0", "retry-main-0") else "Succeeded"
        if ending == "Succeeded":
            cluster.finish(each)
        else:
            cluster.client.patch(PODS, each, {"status": {"phase": ending}}, sub="status")

    cluster.eventually(lambda: [count for _, count in groups()], [1] * 4)
    assert [phase for phase, _ in groups()].count("Running") == 2
    assert "Completed" not in {group.phase for _, group in seen.changes}
    cluster.restart("controller-manager")
    for name in ("indexed", "grouped"):
        second = cluster.eventually(lambda n=name: [p for p in cluster.phases() if f"{n}-1-" in p])
        cluster.finish(second[0])
    cluster.eventually(
        lambda: [each for each in groups() if each[0] == "Completed"], [("Completed", 2)] * 2
    )
