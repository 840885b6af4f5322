"""The rules on GPUs as installed, and as the webhook enforces them before Kubernetes 1.30."""

import json

import pytest

from certs.secret import POD_HOOKS, VALIDATING_WEBHOOKS
from manifests.init import pod_rules
from manifests.source import pod_hooks, policies
from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.gpu_rules import EXEMPT, NOT_ASSIGNABLE, NOT_LIMITED, NOT_SCHEDULED
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.connection import Connection
from tests.e2e.harness import versions
from tests.e2e.harness.builders import job, pod, task, template, vgpu
from tests.e2e.harness.waiting import eventually

FORGED = {names.VGPU_ASSIGNED: "GPU-node-0-0,NVIDIA,16384,100:"}
WHOLE = {"nvidia.com/gpu": 1}
DISABLE = {"name": "CUDA_DISABLE_CONTROL", "value": "true"}


def run_init(sandbox):
    client = BlockingClient(Connection(str(sandbox.account_kubeconfig("admission-init"))))
    pod_rules.ensure(client, names.SYSTEM_NAMESPACE)


@pytest.fixture(scope="module", params=["policies", "webhook"])
def enforcer(request, sandbox):
    """On a newer cluster, the webhook is put in the policies' place as it is on an older one."""
    if request.param == "policies":
        versions.require(sandbox, "ValidatingAdmissionPolicy")
    if request.param == "policies" or not versions.has(sandbox, "ValidatingAdmissionPolicy"):
        yield lambda: run_init(sandbox)
        return

    def as_on_an_older_cluster():
        run_init(sandbox)
        fields = pod_hooks.matching(names.SYSTEM_NAMESPACE, has_cel=False)[pod_hooks.GPUS]
        stored = sandbox.client.get(VALIDATING_WEBHOOKS, "", POD_HOOKS)
        body = {"webhooks": [{"name": pod_hooks.GPUS, **fields}]}
        sandbox.client.patch(VALIDATING_WEBHOOKS, stored, body, kind="strategic-merge")
        sandbox.kubectl("delete", policies.BINDING, "--ignore-not-found", *policies.NAMES)

    def await_refusals_by(text):
        """The API server follows these changes a moment late."""
        create = ("--as=probe", "create", "--validate=false", "--dry-run=server", "-f", "-")
        for body in (pod("lure", annotations=FORGED), pod("pinned", nodeName="a", limits=WHOLE)):
            stdin = json.dumps(body)
            eventually(lambda stdin=stdin: text in sandbox.kubectl(*create, stdin=stdin).stderr)

    sandbox.kubectl("create", "rolebinding", "probe", "--clusterrole=edit", "--user=probe")
    try:
        as_on_an_older_cluster()
        await_refusals_by(pod_hooks.GPUS)
        yield as_on_an_older_cluster
    finally:
        run_init(sandbox)
        await_refusals_by(policies.POLICY)
        sandbox.kubectl("delete", "rolebinding", "probe")


@pytest.fixture
def complaint(cluster, tenant, enforcer):
    """What a pod with the options of `template` is refused for."""

    def create(user="tenant", groups=(), **options):
        who = [f"--as={user}", *(f"--as-group={group}" for group in groups)]
        command = (*who, "create", "--validate=false", "--dry-run=server", "-f", "-")
        return cluster.kubectl(*command, stdin=json.dumps(pod("p", **options)), check=False).stderr

    return create


def container(name="main", limits=None, **fields):
    return template(limits=limits)["spec"]["containers"][0] | {"name": name, **fields}


def test_no_gpu_is_taken_by_skipping_the_scheduler(cluster, complaint):
    early = [container("early", vgpu(1))]

    assert "spec.nodeName: a pod that asks" in complaint(limits=vgpu(1), nodeName="a")
    assert "spec.nodeName: a pod that asks" in complaint(nodeName="a", initContainers=early)
    assert "asks for nvidia.com/gpu" in complaint(limits=WHOLE, nodeName="a")
    assert "spec.schedulerName" in complaint(limits=vgpu(1), schedulerName="default-scheduler")
    assert complaint(limits=WHOLE, schedulerName="default-scheduler") == ""
    for name in (names.GPU_SHARE_MEMORY, names.GPU_SHARE_NUMBER):
        assert f"assign {name};" in complaint(limits={name: 1}, schedulerName="default-scheduler")
    assert complaint(limits={"nvidia.com/gpu": 0, "example.com/nic": 1}, nodeName="a") == ""

    cluster.kubectl("label", "namespace", cluster.namespace, f"{EXEMPT}=allow")
    cluster.eventually(lambda: complaint(limits=vgpu(1), nodeName="a"), "")
    assert NOT_ASSIGNABLE in complaint(annotations=FORGED)


def test_no_variable_lifts_the_limits_of_a_slice(complaint):
    def given(variable, limits=WHOLE):
        return complaint(containers=[container(limits=limits, env=[variable])])

    indirect = {"name": DISABLE["name"], "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    early = [container("early", env=[DISABLE])]

    assert f"env: CUDA_DISABLE_CONTROL {NOT_LIMITED}" in given(DISABLE, vgpu(1))
    assert NOT_LIMITED in given(indirect)
    assert NOT_LIMITED in given({"name": "CUDA_DEVICE_MEMORY_LIMIT_0", "value": "80g"})
    assert NOT_LIMITED in complaint(limits=WHOLE, initContainers=early)
    assert given({"name": "CUDA_DEVICE_ORDER", "value": "PCI_BUS_ID"}) == given(DISABLE, {}) == ""


def test_only_the_scheduler_and_the_plugins_write_assignments(cluster, tenant, complaint):
    cluster.add_node(cards=1)
    create = ("create", "--validate=false", "-f", "-")

    for key in (
        "volcano.sh/vgpu-node",
        "volcano.sh/gpu-index",
        "hami.io/Ascend310P-devices-allocated",
    ):
        assert f"{key} {NOT_ASSIGNABLE}" in complaint(annotations={key: "0"})
    assert tenant(*create, body=pod("honest", limits=vgpu(1000))) == ""
    cluster.await_phase(PODS, "honest", "Running")
    assert tenant("annotate", "pod", "honest", "note=mine") == ""
    for change in (f"{names.VGPU_ASSIGNED}=x", f"{names.VGPU_ASSIGNED}-"):
        refusal = tenant("annotate", "--overwrite", "pod", "honest", change)
        assert f"annotation {names.VGPU_ASSIGNED} {NOT_ASSIGNABLE}" in refusal
    refusal = tenant("label", "pod", "honest", "hami.io/vgpu-node=other")
    assert f"label hami.io/vgpu-node {NOT_ASSIGNABLE}" in refusal

    assert tenant(*create, body=job("smuggler", task(limits=vgpu(1), annotations=FORGED))) == ""
    cluster.eventually(lambda: NOT_ASSIGNABLE in cluster.get(JOBS, "smuggler").status.state.message)
    assert cluster.pods("smuggler") == []


def test_the_gpu_operators_validator_is_known_by_its_rights_not_its_name(cluster, complaint):
    """Its pod names the node, and asks for a GPU in an init container."""
    name = cluster.namespace
    user = f"system:serviceaccount:{name}:nvidia-operator-validator"
    shape = {"nodeName": "a", "initContainers": [container("plugin-validation", WHOLE)]}
    shape["schedulerName"] = "default-scheduler"
    cluster.kubectl("create", "rolebinding", "pods", "--clusterrole=edit", f"--user={user}")
    cluster.eventually(lambda: NOT_SCHEDULED in complaint(user, **shape))

    rule = {"apiGroups": ["nvidia.com"], "resources": ["clusterpolicies/finalizers"]}
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    role |= {"metadata": {"name": name}, "rules": [rule | {"verbs": ["update"]}]}
    cluster.kubectl("create", "-f", "-", stdin=json.dumps(role))
    cluster.kubectl("create", "clusterrolebinding", name, f"--clusterrole={name}", f"--user={user}")
    cluster.defer(cluster.kubectl, "delete", "clusterrole,clusterrolebinding", name)

    cluster.eventually(lambda: complaint(user, **shape), "")
    assert NOT_ASSIGNABLE in complaint(user, annotations=FORGED)
    assert complaint(groups=["system:nodes", "system:authenticated"], **shape) == ""


def test_a_renamed_resource_is_guarded_but_a_tenant_renames_none(cluster, enforcer, complaint):
    def rename(namespace, resource):
        labels = {"app.kubernetes.io/component": "hami-scheduler"}
        metadata = {"namespace": namespace, "name": "hami-scheduler-device", "labels": labels}
        data = {"device-config.yaml": f"nvidia: {{resourceCountName: {resource}}}"}
        return cluster.create({"metadata": metadata, "data": data}, CONFIG_MAPS)

    def pinned(resource):
        return complaint(limits={resource: 1}, nodeName="a")

    rename(cluster.namespace, "example.com/nic")
    cluster.defer(enforcer)
    cluster.defer(cluster.client.delete, CONFIG_MAPS, rename("kube-system", "example.com/slice"))
    enforcer()

    cluster.eventually(
        lambda: f"asks for example.com/slice {NOT_SCHEDULED}" in pinned("example.com/slice")
    )
    assert pinned("example.com/nic") == ""


def test_ordinary_pods_are_created_while_the_webhook_is_down(cluster, complaint):
    cluster.stop("admission")

    assert complaint(schedulerName="default-scheduler") == ""
    assert complaint(limits=WHOLE, schedulerName="default-scheduler") == ""


def test_setting_the_hooks_up_keeps_the_installers_order(sandbox):
    stored = sandbox.client.get(VALIDATING_WEBHOOKS, "", POD_HOOKS)
    ours = [hook["name"] for hook in pod_hooks.hooks()]
    assert [hook.name for hook in stored.webhooks if hook.name in ours] == ours
