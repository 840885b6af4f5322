"""Each thing that preflight reports, on a cluster that differs from a plain one in that alone."""

import pytest

from preflight.programs import programs_in
from preflight.review import review
from preflight.survey import Survey
from pyroclast.api.arrays import ARRAY
from sandbox.nodes.builder import node
from tests.e2e.harness.builders import job, pod, pod_group, task
from tests.preflight import volcano
from tests.scheduler.devices.numa.machines import topology

VGPU = "{name: deviceshare, arguments: {deviceshare.VGPUEnable: true, %s}}"


def found(*bodies, conf=volcano.CONFIGURATION, dra_versions=(), **flags):
    """The findings, as lines. A body takes the place of any plain one of its kind and name."""
    plain = [*volcano.deployments(**flags), volcano.scheduler_config_map(conf), queue("default")]
    survey = Survey(dra_versions=list(dra_versions))
    for body in {(b["kind"], b["metadata"]["name"]): b for b in (*plain, *bodies)}.values():
        kind = body["kind"]
        if kind in ("Deployment", "DaemonSet"):
            survey.programs += programs_in([body])
        elif kind == "ConfigMap":
            survey.config_maps[f"volcano-system/{body['metadata']['name']}"] = body
        elif "webhooks" in body:
            survey.webhooks.append(body)
        elif kind == "CustomResourceDefinition":
            survey.definitions.append(body)
        else:
            survey.objects.setdefault(kind, []).append(body)
    return [
        f"{each.severity}: {', '.join(each.objects)}: {each.message}" for each in review(survey)
    ]


def says(lines, *wanted):
    """There is a line for each of `wanted`, which starts with its first part and has the rest."""
    assert len(lines) == len(wanted), lines
    for line, text in zip(lines, wanted, strict=True):
        first, *rest = text.split("...")
        assert line.startswith(first), lines
        assert all(part in line for part in rest), lines


def stored(kind, name, status=None, **spec):
    return {"kind": kind, "metadata": {"name": name}, "spec": spec} | (
        {"status": status} if status else {}
    )


def queue(name, **spec):
    return stored("Queue", name, weight=1, **spec)


def conf(*plugins, actions="enqueue, allocate", more=""):
    return f"actions: {actions}\ntiers:\n- plugins: [{', '.join(plugins)}]\n{more}"


def definition(name, kind, versions=("v1alpha1",)):
    body = stored("CustomResourceDefinition", name, names={"kind": kind})
    return body | {"status": {"storedVersions": list(versions)}}


def test_a_plain_cluster_with_plain_work_would_not_change():
    claimed = {"mountPath": "/data", "volumeClaim": {}, "volumeClaimName": "a-pvc-given"}
    work = [job("a", volumes=[claimed], queue="gone"), pod_group("b"), node("cpu")]
    assert found(*work, volcano.webhook("jobs", "validate"), definition("a.volcano.sh", "A")) == []


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        (["--kube-api-qps=9", "--leader-elect", "--worker-threads-for-gc", "5"], []),
        (["--scheduler-name=volcano", "--default-queue", "default", "--priority-class"], []),
        (
            ["--scheduler-name=volcano", "--scheduler-name", "gpu"],
            ["blocker...-name=gpu is not in"],
        ),
        (["--node-selector=pool:a"], ["blocker: Deployment volcano-system/volcano-scheduler"]),
        (["--plugins-dir", "/plugins"], ["blocker...Go plugins"]),
        (["--default_queue=other"], ["change...--default-queue=other has no equal"]),
        (["--newer-flag"], ["change...--newer-flag=true is not known"]),
        (["--feature-gates=WorkLoadSupport=true,ResourceTopology=true"], []),
        (
            ["--feature-gates", "SchedulingGatesQueueAdmission=true,Newer=false"],
            ["blocker...QueueAdmission=true is not in the installer", "change...Newer=false"],
        ),
    ],
)
def test_flags(flags, wanted):
    says(found(scheduler=flags), *wanted)


def test_flags_are_read_through_a_shell_and_from_a_renamed_image():
    body = volcano.workload("volcano-controllers", "mirrored")
    container = body["spec"]["template"]["spec"]["containers"][0]
    arguments = "exec /bin/x \\\n --controllers='*,-gc-controller' 2>&1"
    container |= {"command": ["sh", "-c"], "args": [arguments]}
    says(found(body), "change...--controllers=*,-gc-controller")


def test_what_the_installer_would_not_replace_or_carry_over():
    placed = volcano.workload("volcano-controllers", "vc-controller-manager", tolerations=[{}])
    placed["metadata"]["annotations"] = {"meta.helm.sh/release-name": "batch"}
    says(
        found(
            placed,
            volcano.workload("second", "vc-controller-manager"),
            volcano.workload("unrelated", "nginx"),
        ),
        "blocker: Deployment volcano-system/second...delete it too",
        "change...does not carry over its tolerations",
        "note...Never uninstall or roll back the release batch",
    )


def test_the_colocation_agent_blocks_nothing_and_its_settings_are_checked():
    settings = volcano.config_map("agent", "") | {"data": {"colocation-config": '{"global": {}}'}}
    settings["metadata"]["name"] = "volcano-agent-configuration"
    says(
        found(
            volcano.workload("agent", "vc-agent", "--supported-features=*", kind="DaemonSet"),
            settings,
            stored("ColocationConfiguration", "web", memoryQos={"highRatio": 80}),
        ),
        "change: ConfigMap volcano-system/volcano-agent-configuration...did you mean globalConfig",
        "note: DaemonSet volcano-system/agent...agent.yaml, with --supported-features=* added",
    )


def test_a_cluster_without_volcano_is_not_called_unchanged():
    assert [each.severity for each in review(Survey())] == ["change"] * 3


def test_webhooks():
    says(
        found(
            volcano.webhook("pods", "mutate"),
            volcano.webhook("jobs", "validate", failurePolicy="Ignore"),
            volcano.webhook("jobs", "mutate", service="other-admission"),
            volcano.webhook("jobs", "mutate", service="unrelated"),
            admission=[
                "--webhook-service-name=other-admission",
                "--enabled-admission=/jobs/mutate",
            ],
        ),
        "blocker: MutatingWebhookConfiguration other-admission-jobs-mutate...delete it",
        "change...its failurePolicy",
        "change...turns on /jobs/validate, /queues/mutate",
        "note...pods-mutate...Pyroclast answers it",
    )


def test_the_other_two_config_maps():
    groups = volcano.config_map("admission", "resourceGroups: [{resourceGroup: gpu}]")
    source = "networkTopologyDiscovery: [{source: ufm, enabled: true}]"
    says(
        found(groups, volcano.config_map("controller", source)),
        "blocker...resourceGroups would no longer steer pods",
        "blocker...discovery from ufm is not built",
    )
    stock = "/jobs/mutate,/jobs/validate,/queues/mutate,/queues/validate,/podgroups/validate"
    assert found(groups, admission=[f"--enabled-admission={stock}"]) == []


def test_every_fault_of_a_configuration_is_listed_once():
    plugins = (
        "{name: tdm, enabledVictim: false, arguments: {tdm.revocable-zone.night: late}}",
        "{name: gnag}",
        "{name: rescheduling}",
        "{name: drf, arguments: {a: 1}}",
    )
    says(
        found(conf=conf(*plugins, actions="allocate, shuffle")),
        "blocker...tdm.revocable-zone.night",
        "blocker...did you mean gang",
        "blocker...drf",
        "change...plugin rescheduling",
    )


@pytest.mark.parametrize(
    "text", ["", "[", "- a", "actions: [1]\ntiers: 3", "tiers: [{plugins: [3]}]"]
)
def test_a_configuration_that_is_none_is_a_blocker(text):
    lines = found(conf=text)
    assert lines
    assert all("the scheduler would use its default" in line for line in lines)


@pytest.mark.parametrize(
    ("text", "bodies", "wanted"),
    [
        (conf("{name: proportion}"), [queue("b")], ["change...strictShares"]),
        (
            conf(
                "{name: proportion}",
                more="configurations: [{name: allocate, arguments: {strictShares: true}}]",
            ),
            [queue("b")],
            [],
        ),
        (conf(), [queue("b", parent="default")], ["change: Queue b...parent's limits"]),
        (conf("{name: capacity, enableHierarchy: true}"), [queue("b", parent="default")], []),
        (conf(), [queue("b", dequeueStrategy="fifo")], ["change: Queue b...fifo"]),
        (conf(), [queue("b", capability={"volcano.sh/vgpu-cores": 1})], ["change...cards give"]),
        (
            conf("{name: conformance}", actions="allocate, preempt"),
            [],
            ["change...lower priority", "change...evicted whole", "change...pdb, cdp would spare"],
        ),
        (conf("{name: gang, enableJobPipelined: false}"), [], ["change...JobPipelined off"]),
        (conf(), [node("n", cards=1)], ["change...vGPU would be on"]),
        (conf(VGPU % ""), [node("n", cards=1)], ["change...dense"]),
        (conf(VGPU % "deviceshare.SchedulePolicy: binpack"), [node("n", cards=1)], []),
        (conf(), [stored("ResourceQuota", "q")], ["change: ResourceQuota q"]),
        (conf(), [stored("CSIDriver", "d", storageCapacity=True)], ["change: CSIDriver d"]),
        (
            conf(),
            [pod_group("g", networkTopology={"mode": "hard", "highestTierAllowed": 1})],
            ["change: PodGroup g...hard"],
        ),
    ],
)
def test_scheduling_differs_only_where_the_cluster_would_notice(text, bodies, wanted):
    says(found(*bodies, conf=text), *wanted)


def test_kinds_versions_and_fields_that_pyroclast_lacks():
    says(
        found(
            definition("nodeshards.shard.volcano.sh", "NodeShard", ["v1alpha1"]),
            stored("NodeShard", "n"),
            definition("newers.shard.volcano.sh", "Newer"),
            stored("Newer", "n"),
            definition("queues.scheduling.volcano.sh", "Queue", ["v1alpha2", "v1beta1"]),
            job("a", task(fields={"newer": 1})),
            job("b", maxRetry="many"),
        ),
        "blocker...lacks the stored v1alpha2",
        "blocker: Job a...spec.tasks[].newer is not in",
        "blocker: Job b...could not read it: spec.maxRetry",
        "change: Newer n...does not serve",
    )


def test_a_numatopology_is_kept_and_reported_only_if_the_plugin_could_not_read_it():
    bodies = (
        definition("numatopologies.nodeinfo.volcano.sh", "Numatopology", ["v1alpha1"]),
        topology("good"),
        topology("bad", free="0-x"),
    )
    says(found(*bodies))
    says(
        found(*bodies, conf=conf("{name: numa-aware}")),
        "change: Numatopology bad...spec.numares.cpu.allocatable is not a set",
    )


def test_what_admission_would_refuse_blocks_only_where_it_makes_jobs():
    spec = job("", plugins={"ssh": ["--no-such-flag"]})["spec"]
    done = {"state": {"phase": "Completed"}}
    says(
        found(
            stored("Job", "a", done, **spec),
            stored("Job", "b", done, **spec),
            stored("CronJob", "c", schedule="@daily", jobTemplate={"spec": spec}),
        ),
        "blocker: CronJob c...spec.jobTemplate.spec.plugins.ssh",
        "change: Job a, Job b...if submitted again: spec.plugins.ssh",
    )


def test_work_that_would_take_another_course():
    two = task(initContainers=[{"name": "first"}])
    gate = {"name": "scheduling.volcano.sh/queue-allocation-gate"}
    says(
        found(
            job("a", two, policies=[{"exitCode": 3, "action": "RestartJob"}]),
            job("b", task("x"), task("y", fields={"dependsOn": {"name": ["x"]}})),
            pod("d", schedulingGates=[gate]),
        ),
        "blocker: Pod d...lifted only if the scheduler has",
        "change: Job a...any container",
        "change: Job b...dependsOn",
    )


@pytest.mark.parametrize(("after", "wanted"), [("a", []), ("b", ["change...start at once"])])
def test_a_failed_flow_whose_other_branch_would_wake(after, wanted):
    ended = {"f-a": "Failed", "f-b": "Completed"}
    status = {
        "state": {"phase": "Failed"},
        "jobStatusList": [{"name": name, "state": state} for name, state in ended.items()],
    }
    steps = [{"name": "a"}, {"name": "b"}, {"name": "c", "dependsOn": {"targets": [after]}}]
    templates = [stored("JobTemplate", name, **job("")["spec"]) for name in "abc"]
    says(found(stored("JobFlow", "f", status, flows=steps), *templates), *wanted)


def test_a_job_that_volcano_began_does_not_become_an_array():
    waiting = job("a", annotations={ARRAY: "0-9"})
    says(found(waiting), "change...would take effect")
    says(found(waiting | {"status": {"state": {"phase": "Running"}}}), "change...make no trials")


@pytest.mark.parametrize("kind", ["elasticsearch", "graphite"])
def test_no_finding_shows_the_password_of_a_source_of_metrics(kind):
    metrics = f"metrics: {{type: {kind}, address: 'http://me:hunter2@host', hunter2: ''}}\n"
    lines = found(conf=conf("{name: usage}") + "\n" + metrics)
    assert ("a key is not known" in str(lines), "hunter2" in str(lines)) == (True, False)
