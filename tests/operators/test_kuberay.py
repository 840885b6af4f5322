"""The unmodified KubeRay operator, set up as in docs/researchers/operators.md."""

import dataclasses

import pytest

from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from tests.frameworks.images import RECIPES
from tests.operators import peers
from tests.operators.cluster import FRAMEWORK_PATIENCE, example
from tests.scheduler.world import conf

CLUSTER, JOB, SERVICE = "kuberay-cluster.yaml", "kuberay-job.yaml", "kuberay-service.yaml"
RAY_JOBS = Resource("ray.io/v1", "RayJob", "rayjobs", Object)
WORKERS = "/spec/workerGroupSpecs/0/replicas"
RAY = dataclasses.replace(RECIPES["ray"], pypi=("ray[serve]==2.52.0", "protobuf<7"))
"""This Ray Serve fails with later versions of protobuf."""


def podgroup_rights():
    """KubeRay's chart grants these when a batch scheduler is named; its kustomization does not."""
    common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "kuberay-gangs"}}
    verbs = ["create", "delete", "get", "list", "update", "watch"]
    rule = {"apiGroups": ["scheduling.volcano.sh"], "resources": ["podgroups"], "verbs": verbs}
    binding = {
        "roleRef": {
            "apiGroup": "rbac.authorization.k8s.io",
            "kind": "ClusterRole",
            "name": "kuberay-gangs",
        },
        "subjects": [
            {"kind": "ServiceAccount", "namespace": "default", "name": "kuberay-operator"}
        ],
    }
    return [
        common | {"kind": "ClusterRole", "rules": [rule]},
        common | {"kind": "ClusterRoleBinding", **binding},
    ]


@pytest.fixture(scope="module", autouse=True)
def kuberay(request):
    program = peers.named("PYROCLAST_KUBERAY", "KubeRay's operator, statically linked")
    config = peers.named("PYROCLAST_KUBERAY_MANIFESTS", "KubeRay's ray-operator/config/default")
    flags = ("--batch-scheduler=volcano", "--enable-leader-election=false")
    sandbox = request.getfixturevalue("sandbox")
    peers.install(sandbox, program, config, *flags, beside=podgroup_rights())


def job_state(cluster, name):
    return cluster.raw(RAY_JOBS, name).get("status", {}).get("jobDeploymentStatus")


def test_a_cluster_starts_whole_or_not_at_all(cluster):
    cluster.add_node(cpu=2)
    cluster.apply_example(CLUSTER)
    cluster.eventually(lambda: len(cluster.members("ray-first-pg")), 3)
    cluster.await_refusal("ray-first-pg", Cause.NEVER_FITS)

    cluster.add_node("node-1", cpu=2)

    cluster.await_running("ray-first-pg", 3)
    cluster.await_phase(POD_GROUPS, "ray-first-pg", "Running")
    cluster.kubectl("wait", "raycluster/first", "--for=condition=RayClusterProvisioned")


def test_a_second_cluster_waits_for_its_queue_and_starts_when_the_first_goes(cluster):
    cluster.add_node()
    cluster.apply_example(CLUSTER)
    cluster.await_running("ray-first-pg", 3)
    cluster.apply(example(CLUSTER, "second"))
    cluster.await_refusal("ray-second-pg", Cause.QUEUE_LIMIT)
    assert "QueueLimit" in cluster.why("second")

    cluster.kubectl("delete", "raycluster/first")

    cluster.await_running("ray-second-pg", 3)


def test_a_resized_cluster_keeps_its_pods_and_gives_back_what_it_sheds(cluster):
    cluster.add_node()
    cluster.apply_example(CLUSTER)
    before = cluster.await_running("ray-first-pg", 3)
    cluster.await_phase(POD_GROUPS, "ray-first-pg", "Running")
    history = cluster.watch(POD_GROUPS)

    cluster.set("raycluster/first", WORKERS, 4)
    cluster.await_refusal("ray-first-pg", Cause.OVER_CAPABILITY, bound=3)
    assert cluster.await_running("ray-first-pg", 3) == before
    cluster.await_phase(POD_GROUPS, "ray-first-pg", "Unknown")

    cluster.set("queue/ray-clusters", "/spec/capability/cpu", 5)
    assert before < cluster.await_running("ray-first-pg", 5)
    cluster.apply(example(CLUSTER, "second"))
    cluster.await_refusal("ray-second-pg", Cause.QUEUE_LIMIT)

    cluster.set("raycluster/first", WORKERS, 1)
    cluster.await_running("ray-second-pg", 3)
    cluster.await_running("ray-first-pg", 2)
    cluster.await_phase(POD_GROUPS, "ray-first-pg", "Running")
    assert "Pending" not in history.values("ray-first-pg", lambda group: group.phase)


def test_the_autoscalers_replicas_start_one_by_one_and_each_with_all_its_hosts(cluster):
    cluster.add_node()
    cluster.add_queue("ray-clusters", capability={"cpu": 5})
    scaled = example(CLUSTER, "scaled")
    scaled["spec"]["enableInTreeAutoscaling"] = True  # which adds 500m to the head
    scaled["spec"]["workerGroupSpecs"][0] |= {"minReplicas": 0, "replicas": 0, "numOfHosts": 2}
    cluster.apply(scaled)
    cluster.await_running("ray-scaled-pg", 1)

    cluster.set("raycluster/scaled", WORKERS, 2)  # as Ray's autoscaler does
    cluster.eventually(lambda: len(cluster.members("ray-scaled-pg")), 5)
    cluster.await_running("ray-scaled-pg", 3)
    cluster.eventually(lambda: Cause.QUEUE_LIMIT in cluster.why("scaled"))
    assert len(cluster.bound("ray-scaled-pg")) == 3

    cluster.set("queue/ray-clusters", "/spec/capability/cpu", 6)
    cluster.await_running("ray-scaled-pg", 5)


def test_a_lost_worker_is_replaced_ahead_of_a_cluster_that_waits(cluster):
    cluster.add_node()
    cluster.apply_example(CLUSTER)
    before = cluster.await_running("ray-first-pg", 3)
    small = example(CLUSTER, "small")
    small["spec"]["workerGroupSpecs"][0]["replicas"] = 1
    cluster.apply(small)
    cluster.await_refusal("ray-small-pg", Cause.QUEUE_LIMIT)

    lost = next(pod for pod in cluster.members("ray-first-pg") if "worker" in pod.metadata.name)
    cluster.client.delete(PODS, lost)

    cluster.eventually(lambda: len(cluster.await_running("ray-first-pg", 3) - before), 1)
    assert cluster.bound("ray-small-pg") == []


def test_an_urgent_cluster_preempts_a_whole_one_which_returns_afterwards(cluster):
    cluster.use_scheduler_conf(conf(actions="preempt"))
    cluster.add_node()
    cluster.add_priority_class("urgent", 1000)
    cluster.apply_example(CLUSTER)
    cluster.await_running("ray-first-pg", 3)
    urgent = example(CLUSTER, "urgent")
    urgent["metadata"]["labels"]["ray.io/priority-class-name"] = "urgent"

    cluster.apply(urgent)
    cluster.await_running("ray-urgent-pg", 3)
    cluster.await_refusal("ray-first-pg", Cause.QUEUE_LIMIT)

    cluster.kubectl("delete", "raycluster/urgent")
    cluster.await_running("ray-first-pg", 3)


@pytest.mark.parametrize(
    ("file", "kind", "name", "pods"),
    [(CLUSTER, "raycluster", "first", 3), (JOB, "rayjob", "cubes", 3)],
    ids=["cluster", "job"],
)
def test_suspension_gives_the_quota_back(cluster, file, kind, name, pods):
    """The job's third pod is its submitter, which comes once its cluster is ready."""
    cluster.add_node()
    cluster.apply_example(file)
    cluster.await_running(f"ray-{name}-pg", pods)
    cluster.apply(example(file, "other"))
    cluster.await_refusal("ray-other-pg", Cause.QUEUE_LIMIT)

    cluster.set(f"{kind}/{name}", "/spec/suspend", True)
    cluster.await_running("ray-other-pg", pods)
    cluster.eventually(lambda: cluster.get(POD_GROUPS, f"ray-{name}-pg").spec.min_member, 0)

    cluster.set(f"{kind}/{name}", "/spec/suspend", False)
    cluster.await_refusal(f"ray-{name}-pg", Cause.QUEUE_LIMIT)
    cluster.kubectl("delete", f"{kind}/other")
    cluster.await_running(f"ray-{name}-pg", pods)
    cluster.await_phase(POD_GROUPS, f"ray-{name}-pg", "Running")


def test_a_cluster_gets_no_pods_until_its_queue_exists(cluster):
    cluster.add_node()
    cluster.apply(example(CLUSTER, "early"))
    log = ("logs", "-n", "default", "deployment/kuberay-operator", "--since=3m")
    cluster.eventually(lambda: "there is no queue" in cluster.kubectl(*log).stdout)
    assert cluster.pods() == []

    cluster.add_queue("ray-clusters")

    cluster.await_running("ray-early-pg", 3)


def test_a_job_runs_on_real_ray_and_gives_its_quota_back_when_it_ends(cluster):
    cluster.use_real_node(RAY.archive())
    cluster.apply_example(JOB)
    cluster.eventually(lambda: len(cluster.bound("ray-cubes-pg")) >= 2)
    cluster.apply(example(JOB, "next"))
    cluster.await_refusal("ray-next-pg", Cause.QUEUE_LIMIT)

    cluster.eventually(
        lambda: job_state(cluster, "cubes") in ("Complete", "Failed"), timeout=FRAMEWORK_PATIENCE
    )

    assert job_state(cluster, "cubes") == "Complete", cluster.describe()
    assert "[0, 1, 8, 27, 64]" in cluster.kubectl("logs", "job/cubes").stdout
    cluster.eventually(lambda: len(cluster.bound("ray-next-pg")) >= 2)
    cluster.kubectl("delete", "rayjob/next")
    cluster.await_cpu("ray-jobs", 0)


def on_head(cluster, *command):
    """Run a command on the oldest head, and return what it prints."""
    heads = cluster.list(PODS, labelSelector="ray.io/node-type=head")
    head = min(heads, key=lambda pod: pod.metadata.creation_timestamp)
    return cluster.kubectl("exec", head.metadata.name, "-c", "ray", "--", *command).stdout


def test_rays_own_autoscaler_grows_a_cluster_to_its_queues_limit_and_shrinks_it(cluster):
    cluster.use_real_node(RAY.archive())
    cluster.add_queue("ray-clusters", capability={"cpu": 1})
    scaled = example(CLUSTER, "scaled")
    spec = scaled["spec"]
    spec["enableInTreeAutoscaling"] = True  # which adds 500m to the head
    spec["autoscalerOptions"] = {"idleTimeoutSeconds": 5}
    spec["workerGroupSpecs"][0] |= {"minReplicas": 0, "replicas": 0}
    for cpus, group in enumerate([spec["headGroupSpec"], *spec["workerGroupSpecs"]]):
        group["rayStartParams"] = {"num-cpus": str(cpus)}
        group["template"]["spec"]["containers"][0]["resources"]["requests"] = {"cpu": "250m"}
    cluster.apply(scaled)
    cluster.await_running("ray-scaled-pg", 1)
    cluster.await_condition("raycluster/scaled", "HeadPodReady")

    def demand(cpus):
        ask = f"import ray.autoscaler.sdk as sdk; sdk.request_resources(num_cpus={cpus})"
        on_head(cluster, "python", "-c", f"import ray; ray.init(); {ask}")

    demand(2)
    cluster.eventually(lambda: len(cluster.members("ray-scaled-pg")), 3)
    cluster.await_running("ray-scaled-pg", 2)
    cluster.eventually(lambda: Cause.QUEUE_LIMIT in cluster.why("scaled"))
    assert len(cluster.bound("ray-scaled-pg")) == 2

    cluster.set("queue/ray-clusters", "/spec/capability/cpu", 2)
    cluster.await_running("ray-scaled-pg", 3)

    demand(0)
    cluster.await_cpu("ray-clusters", "750m")


def test_a_service_keeps_answering_while_its_upgrade_waits_for_the_queue(cluster):
    cluster.use_real_node(RAY.archive())
    cluster.apply_example(SERVICE)
    cluster.set("rayservice/greeter", "/spec/rayClusterDeletionDelaySeconds", 0)
    cluster.set("queue/ray-services", "/spec/capability/cpu", "750m")
    request = ("wget", "-qO-", "--timeout=5", "--tries=1", "greeter-serve-svc:8000")
    cluster.await_condition("rayservice/greeter", "Ready")
    cluster.eventually(lambda: on_head(cluster, *request), "hello")
    (old,) = cluster.phases(POD_GROUPS)

    environment = "/spec/rayClusterConfig/headGroupSpec/template/spec/containers/0/env/-"
    cluster.set("rayservice/greeter", environment, {"name": "RELEASE", "value": "2"})
    (new,) = cluster.eventually(lambda: cluster.phases(POD_GROUPS).keys() - {old})
    cluster.await_refusal(new, Cause.QUEUE_LIMIT)
    assert Cause.QUEUE_LIMIT in cluster.why("rayservice/greeter")
    assert on_head(cluster, *request) == "hello"

    cluster.set("queue/ray-services", "/spec/capability/cpu", 1)
    cluster.eventually(lambda: cluster.phases(POD_GROUPS), {new: "Running"}, timeout=300)
    cluster.await_cpu("ray-services", "500m")
    cluster.eventually(lambda: on_head(cluster, *request), "hello")

    cluster.kubectl("delete", "rayservice/greeter")
    cluster.await_cpu("ray-services", 0)
