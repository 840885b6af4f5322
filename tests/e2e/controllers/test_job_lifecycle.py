from pyroclast.api import names
from pyroclast.api.attempts import read_history
from pyroclast.api.core import NODES, SECRETS, SERVICES
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from sandbox.nodes import keys
from tests.e2e.controllers.steps import (
    all_running,
    await_event,
    on,
    order,
    remove_pod,
    start,
    uids,
)
from tests.e2e.harness.builders import job, task


def test_a_job_and_its_group_show_each_phase_and_then_expire(cluster):
    cluster.add_node()
    jobs, groups = cluster.watch(JOBS), cluster.watch(POD_GROUPS)
    made = start(cluster, job("a", task(replicas=2), ttlSecondsAfterFinished=1))
    cluster.eventually(lambda: cluster.group_of("a").status.running, 2)
    phases = ["Pending", "Inqueue", "Running"]
    cluster.eventually(lambda: groups.values(made.group_name, lambda g: g.status.phase), phases)
    cluster.finish("a-main-0")
    cluster.finish("a-main-1")
    cluster.eventually(lambda: cluster.list(JOBS) + cluster.list(POD_GROUPS) + cluster.pods(), [])
    phases = ["", "Pending", "Running", "Completed"]
    cluster.eventually(lambda: jobs.values("a", lambda each: each.status.state.phase), phases)


def test_j1_a_resume_spends_no_retry(cluster):
    cluster.add_node()
    policies = [on("PodEvicted", "RestartJob")]
    made = start(cluster, job("a", task(replicas=2), maxRetry=3, policies=policies))
    for _ in range(3):
        order(cluster, JOBS, made, "AbortJob")
        cluster.await_phase(JOBS, "a", "Aborted")
        assert cluster.pods() == []
        order(cluster, JOBS, made, "ResumeJob")
        all_running(cluster, "a", retry_count=0)


def test_j2_the_masters_success_completes_the_job_with_true_counts(cluster):
    cluster.add_node()
    master = task("master", fields={"policies": [on("TaskCompleted", "CompleteJob")]})
    start(cluster, job("a", master, task("worker", 2), maxRetry=1))
    cluster.finish("a-master-0")
    status = cluster.await_phase(JOBS, "a", "Completed").status
    assert cluster.phases() == {"a-master-0": "Succeeded"}
    assert (status.succeeded, status.running, status.failed, status.terminating) == (1, 0, 0, 0)
    assert (status.version, status.retry_count) == (1, 0)
    labels = f'job_name="{cluster.namespace}/a",queue_name="default"'
    counted = f"volcano_job_completed_phase_count{{{labels}}} 1.0"
    cluster.eventually(lambda: counted in cluster.metrics("controllers"))


def test_j3_restarting_a_pod_touches_nothing_else(cluster):
    cluster.add_node()
    spec = {"policies": [on("PodFailed", "RestartPod")], "plugins": {"ssh": [], "svc": []}}
    start(cluster, job("a", task(replicas=2), **spec))

    def bystanders():
        group, pod = cluster.group_of("a"), cluster.get(PODS, "a-main-1")
        plugins = cluster.get(SERVICES, "a"), cluster.get(SECRETS, "a-ssh")
        return group.metadata.uid, group.spec, pod.metadata.uid, plugins

    before, pods = bystanders(), cluster.watch(PODS)
    cluster.finish("a-main-0", exit_code=1)
    all_running(cluster, "a", retry_count=1, version=0)
    assert bystanders() == before
    cluster.eventually(lambda: len(pods.values("a-main-0", lambda pod: pod.metadata.uid)), 2)
    assert "RestartPod after PodFailed" in await_event(cluster, "a", "ExecuteAction").message


def test_q6_a_job_that_lost_all_its_pods_is_not_running_and_says_why(cluster):
    cluster.add_node(cpu="2")
    start(cluster, job("a", task(replicas=2, cpu="1")))
    cluster.kubectl("cordon", "node-0")
    for pod in cluster.pods():
        cluster.client.delete(PODS, pod)
    cluster.await_phase(JOBS, "a", "Pending")
    assert await_event(cluster, "a", "PodGroupPending").type == "Warning"
    cluster.eventually(lambda: cluster.get(JOBS, "a").status.state.message)
    cluster.kubectl("uncordon", "node-0")
    all_running(cluster, "a", retry_count=0)
    cluster.eventually(lambda: cluster.get(JOBS, "a").status.state.message, "")


def test_stages_start_in_turn_and_the_minimum_rises_first(cluster):
    cluster.add_node()
    cluster.pause("node-0")
    groups, pods = cluster.watch(POD_GROUPS), cluster.watch(PODS)
    cluster.create(job("a", task("one"), task("two", 2, fields={"dependsOn": {"name": ["one"]}})))
    cluster.eventually(lambda: [pod.spec.node_name for pod in cluster.pods()], ["node-0"])
    cluster.resume("node-0")
    all_running(cluster, "a")

    def first(history, test):
        found = cluster.eventually(lambda: [each for _, each in history.changes if test(each)])
        return int(found[0].metadata.resource_version)

    raised = first(groups, lambda group: group.spec.min_member == 3)
    assert raised < first(pods, lambda pod: "two" in pod.metadata.name)


def test_a_stage_takes_over_the_room_of_the_one_before(cluster):
    cluster.add_node(cpu="2")
    second = task("two", cpu="2", fields={"dependsOn": {"name": ["one"]}})
    cluster.create(job("a", task("one", cpu="2"), second))
    cluster.eventually(lambda: cluster.group_of("a") and cluster.group_of("a").spec.min_member, 2)
    cluster.finish("a-one-0")
    cluster.finish("a-two-0")
    cluster.await_phase(JOBS, "a", "Completed")


def test_released_and_refused_pods_are_replaced_for_free(cluster):
    cluster.add_node()
    start(cluster, job("a", task(replicas=2), policies=[on("*", "TerminateJob")]))
    before, pods = uids(cluster, "a"), cluster.watch(PODS)
    cluster.annotate(NODES, "node-0", {keys.REFUSE: "a-main-0"})
    cluster.annotate(PODS, "a-main-0", {names.RELEASED: "its gang was not whole in time"})
    cluster.eventually(lambda: len(pods.values("a-main-0", lambda pod: pod.metadata.uid)), 3)
    cluster.await_phase(PODS, "a-main-0", "Running")
    all_running(cluster, "a", retry_count=0, version=0)
    assert uids(cluster, "a")["a-main-1"] == before["a-main-1"]
    (attempt,) = read_history(cluster.get(JOBS, "a").status).attempts
    assert [(run.index, run.reason) for run in attempt.pods] == [(0, "Released"), (0, "Refused")]


def test_what_happens_while_the_controllers_are_down_is_answered_once(cluster):
    cluster.add_node()
    causes = {"failed": "PodFailed", "evicted": "PodEvicted", "done": "*", "inherited": "*"}
    for name, event in causes.items():
        policies = [on(event, "RestartJob")]
        cluster.create(job(name, task(replicas=2), policies=policies, plugins={"ssh": []}))
    for name in causes:
        all_running(cluster, name)
    cluster.finish("done-main-0")
    cluster.eventually(lambda: cluster.get(JOBS, "done").status.succeeded, 1)
    before = uids(cluster, "inherited"), cluster.get(SECRETS, "inherited-ssh")

    cluster.stop("controllers")
    cluster.finish("failed-main-0", exit_code=1)
    remove_pod(cluster, "evicted-main-0")
    remove_pod(cluster, "done-main-0")
    erased = {"status": {"controlledResources": {"pyroclast.io/record": None}}}
    cluster.client.patch(JOBS, cluster.get(JOBS, "inherited"), erased, sub="status")
    cluster.restart("controllers")

    all_running(cluster, "failed", retry_count=1, version=1)
    all_running(cluster, "evicted", retry_count=1, version=1)
    cluster.eventually(
        lambda: "pyroclast.io/record" in cluster.get(JOBS, "inherited").status.controlled_resources
    )
    all_running(cluster, "inherited", retry_count=0)
    assert (uids(cluster, "inherited"), cluster.get(SECRETS, "inherited-ssh")) == before
    cluster.eventually(lambda: cluster.group_of("done").spec.min_member, 1)
    assert list(uids(cluster, "done")) == ["done-main-1"]


def test_a_timeout_fires_without_any_other_change(cluster):
    cluster.add_node()
    cluster.pause("node-0")
    cluster.create(job("a", policies=[on("PodPending", "AbortJob", timeout="1s")]))
    cluster.eventually(lambda: cluster.get(JOBS, "a").status.state.reason, "PodPending")
    cluster.resume("node-0")
    cluster.await_phase(JOBS, "a", "Aborted")


def test_a_command_reaches_only_its_own_job(cluster):
    cluster.add_node()
    made = start(cluster, job("a"))
    order(cluster, JOBS, made, "TerminateJob", uid="an-earlier-job")
    order(cluster, JOBS, made, "TerminateJob", namespace=cluster.add_namespace())
    assert "target.uid" in await_event(cluster, None, "CommandIgnored").message
    order(cluster, JOBS, made, "RestartJob")
    all_running(cluster, "a", retry_count=1)
