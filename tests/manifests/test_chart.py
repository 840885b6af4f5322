"""The Helm chart and the kustomization, as the real tools render them."""

import json

from certs.secret import POD_HOOKS
from manifests import AGENT_FILE, AGENT_SCHEDULER_FILE, BASE_FILE, FOLDER, INSTALL_FILE
from manifests.source import workloads
from manifests.source.monitoring import alerts
from tests.manifests.tools import by_name, images, pod_of, rendered, run

INIT = "Deployment/volcano-admission-init"
ADMISSION, CONTROLLERS, SCHEDULER = (
    f"Deployment/volcano-{name}" for name in ("admission", "controllers", "scheduler")
)


def webhooks(objects):
    return [each for each in objects.values() if "webhooks" in each]


def test_the_kustomization_is_the_installer():
    assert by_name(run("kustomize", "build", FOLDER)) == by_name(INSTALL_FILE.read_text())


def test_the_installer_has_nothing_that_holds_work_or_that_cannot_be_applied_again():
    kinds = {each["kind"] for each in by_name(INSTALL_FILE.read_text()).values()}

    assert not kinds & {"Namespace", "CustomResourceDefinition", "ConfigMap", "Secret", "Job"}


def test_the_chart_is_the_installer_with_the_configuration_in_place_of_the_namespace():
    chart = rendered()
    installer = by_name(BASE_FILE.read_text()) | by_name(INSTALL_FILE.read_text())
    del installer["Namespace/volcano-system"]
    settings = chart.pop("ConfigMap/volcano-scheduler-configmap")
    for objects in (chart, installer):
        pod_of(objects[ADMISSION])["containers"][0]["args"].sort()

    assert chart == installer
    assert settings["data"] == workloads.configuration()["data"]


def test_the_policies_come_only_to_a_cluster_that_has_their_kind():
    objects = rendered("--api-versions=admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy")

    assert by_name((FOLDER / "policies.yaml").read_text()).items() <= objects.items()


def test_nothing_names_the_usual_namespace_or_secret_when_others_are_chosen():
    objects = rendered(
        namespace="batch",
        basic={"admission_secret_name": "own-secret"},
        custom={"metrics_enable": True},
        serviceMonitor={"enabled": True},
    )

    assert "Deployment/prometheus" in objects
    assert "volcano-system" not in json.dumps(objects)
    assert "volcano-admission-secret" not in json.dumps(objects)


def test_volcanos_basic_values_reach_every_pod():
    objects = rendered(
        basic={
            "image_registry": "registry.example/team",
            "image_tag_version": "v2",
            "image_pull_secret": "pull",
            "admission_port": 9443,
        }
    )

    assert images(objects) == {"registry.example/team/pyroclast:v2"}
    assert pod_of(objects[INIT])["imagePullSecrets"] == [{"name": "pull"}]
    assert "8443" not in json.dumps(
        [objects[ADMISSION], objects["Service/volcano-admission-service"]]
    )
    assert "--port=9443" in pod_of(objects[ADMISSION])["containers"][0]["args"]


def test_a_components_own_value_wins_over_the_default():
    objects = rendered(
        custom={
            "default_ns": {"pool": "system"},
            "default_tolerations": [{"operator": "Exists"}],
            "default_sc": {"runAsUser": 1000},
            "scheduler_ns": {"pool": "fast"},
            "scheduler_replicas": 0,
            "scheduler_resources": {"limits": {"memory": "2Gi"}},
            "scheduler_log_level": 4,
            "scheduler_podLabels": {"team": "a", "app": "would break the selector"},
            "scheduler_name": "trial",
            "scheduler_config_override": "actions: allocate\n",
            "common_labels": {"owner": "platform"},
        }
    )
    scheduler, controllers = pod_of(objects[SCHEDULER]), pod_of(objects[CONTROLLERS])
    labels = objects[SCHEDULER]["spec"]["template"]["metadata"]["labels"]

    assert [pod["nodeSelector"]["pool"] for pod in (scheduler, controllers)] == ["fast", "system"]
    assert scheduler["tolerations"] == controllers["tolerations"] == [{"operator": "Exists"}]
    assert {"runAsUser": 1000, "runAsNonRoot": True}.items() <= scheduler["securityContext"].items()
    assert [objects[name]["spec"]["replicas"] for name in (SCHEDULER, CONTROLLERS)] == [0, 1]
    assert scheduler["containers"][0]["resources"] == {"limits": {"memory": "2Gi"}}
    assert scheduler["containers"][0]["args"][-2:] == ["--v=4", "--scheduler-name=trial"]
    assert (labels["team"], labels["app"]) == ("a", "volcano-scheduler")
    assert objects["ConfigMap/volcano-scheduler-configmap"]["data"] == {
        "volcano-scheduler.conf": "actions: allocate\n"
    }
    assert {each["metadata"]["labels"]["owner"] for each in objects.values()} == {"platform"}


def test_a_disabled_webhook_leaves_nothing_that_would_refuse_requests():
    objects = rendered(custom={"admission_enable": False}, certManager={"enabled": True})

    assert [name for name in objects if "admission" in name] == []
    assert SCHEDULER in objects


def test_the_pod_hook_comes_with_its_resource_groups_and_admission_init_may_patch_it():
    name = "volcano-admission-service-pods-mutate"
    skipped = {"key": "batch", "operator": "Exists"}
    objects = rendered(
        custom={
            "enabled_admissions": "/jobs/mutate,/pods/mutate",
            "admission_config_override": "resourceGroups: [{resourceGroup: a}]",
            "webhooks_namespace_selector_expressions": [skipped],
        }
    )
    (hook,) = objects[f"MutatingWebhookConfiguration/{name}"]["webhooks"]

    assert hook["rules"][0]["apiGroups"] == [""]
    assert hook["namespaceSelector"]["matchExpressions"][1:] == [skipped]
    assert name in objects["ClusterRole/volcano-admission-init"]["rules"][1]["resourceNames"]
    assert "resourceGroup: a" in str(objects["ConfigMap/volcano-admission-configmap"]["data"])
    assert pod_of(objects[ADMISSION])["containers"][0]["args"][-1].startswith("--admission-conf=")


def test_a_namespace_that_the_webhooks_skip_does_not_expose_the_crds():
    skipped = {"key": "batch", "operator": "Exists"}
    objects = rendered(custom={"webhooks_namespace_selector_expressions": [skipped]})

    for hook in objects[f"ValidatingWebhookConfiguration/{POD_HOOKS}"]["webhooks"]:
        narrowed = skipped in hook.get("namespaceSelector", {}).get("matchExpressions", ())
        assert narrowed != hook["name"].startswith("keep-")


def test_cert_manager_makes_the_certificate_in_place_of_admission_init():
    objects = rendered(namespace="batch", certManager={"enabled": True})
    certificate = objects["Certificate/volcano-admission"]["spec"]
    sources = {
        each["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]
        for each in webhooks(objects)
    }

    assert "--no-certificate" in pod_of(objects[INIT])["containers"][0]["args"]
    assert sources == {"batch/volcano-admission"}
    assert "volcano-admission-service.batch.svc" in certificate["dnsNames"]
    assert {"secretName": certificate["secretName"]} in [
        volume.get("secret") for volume in pod_of(objects[ADMISSION])["volumes"]
    ]
    assert f"Issuer/{certificate['issuerRef']['name']}" in objects


def test_an_issuer_of_ones_own_replaces_the_charts():
    issuer = {"kind": "ClusterIssuer", "name": "company"}
    objects = rendered(certManager={"enabled": True, "issuerRef": issuer})

    made = [each for each in objects.values() if each["apiVersion"] == "cert-manager.io/v1"]
    assert [each["spec"]["issuerRef"] for each in made] == [issuer]


def test_the_service_monitor_finds_a_port_of_each_process():
    wanted = {"enabled": True, "labels": {"release": "stack"}}
    objects = rendered(serviceMonitor=wanted, prometheusRule=wanted)
    monitor, rule = objects["ServiceMonitor/pyroclast"], objects["PrometheusRule/pyroclast"]
    ports = {endpoint["port"] for endpoint in monitor["spec"]["endpoints"]}

    jobs = {
        each["metadata"]["labels"][monitor["spec"]["jobLabel"]]
        for each in objects.values()
        if each["kind"] == "Service"
        and monitor["spec"]["selector"]["matchLabels"].items() <= each["metadata"]["labels"].items()
        and each["spec"]["ports"][0]["name"] in ports
    }
    assert jobs == {"volcano-admission", "volcano-controller", "volcano-scheduler"}
    assert rule["spec"]["groups"] == alerts.groups()
    assert [each["metadata"]["labels"]["release"] for each in (monitor, rule)] == ["stack"] * 2


def test_the_agent_is_its_manifest_and_its_policy_needs_kubernetes_1_30():
    new, old = (
        rendered(f"--kube-version={version}", custom={"colocation_enable": True})
        for version in ("1.30.0-eks", "1.29.9")
    )

    assert {k: v for k, v in new.items() if "agent" in k} == by_name(AGENT_FILE.read_text())
    assert {name.partition("/")[2] for name in new.keys() - old.keys()} == {
        "volcano-agent-own-node"
    }


def test_volcanos_values_for_the_agent_take_nothing_away_that_it_needs():
    custom = {
        "colocation_enable": True,
        "agent_supported_features": "*",
        "agent_extend_resource_cpu_name": "example.com/cpu",
        "agent_tolerations": [{"key": "gpu", "operator": "Exists"}],
        "agent_main_csc": {"runAsNonRoot": True, "runAsUser": 1000, "capabilities": {"add": []}},
    }
    pod = pod_of(rendered(custom=custom)["DaemonSet/volcano-agent"])
    (container,) = pod["containers"]

    flags = ["--supported-features=*", "--extend-resource-cpu-name=example.com/cpu"]
    assert container["args"][-2:] == flags
    assert [each["key"] for each in pod["tolerations"]] == [
        "volcano.sh/offline-job-evicting",
        "gpu",
    ]
    usual = pod_of(by_name(AGENT_FILE.read_text())["DaemonSet/volcano-agent"])["containers"][0]
    assert container["securityContext"] == usual["securityContext"]


def test_volcanos_values_for_shards_gates_and_the_agent_scheduler():
    gates = "SchedulingGatesQueueAdmission=true,CSIStorage=true"
    objects = rendered(
        custom={
            "admission_feature_gates": gates,
            "scheduler_feature_gates": gates,
            "controller_enabled_controllers": "*",
            "sharding_configmap_data": "schedulerConfigs: [{name: a}]",
            "scheduler_sharding_mode": "hard",
            "scheduler_config_override": "actions: enqueue",
            "scheduler_resources": {"limits": {"memory": "2Gi"}},
            "agent_scheduler_enable": True,
            "agent_scheduler_name": "fast",
            "agent_scheduler_replicas": 2,
            "agent_scheduler_worker_count": 2,
            "agent_scheduler_tolerations": [{"operator": "Exists"}],
            "agent_scheduler_sharding_mode": "soft",
            "agent_scheduler_sharding_name": "a",
        }
    )
    plain = by_name(INSTALL_FILE.read_text()) | by_name(AGENT_SCHEDULER_FILE.read_text())
    agent, settings = "Deployment/volcano-agent-scheduler", "volcano-agent-scheduler-configmap"

    def added(name):
        now, before = (pod_of(each[name])["containers"][0]["args"] for each in (objects, plain))
        return " ".join(word for word in now if word not in before)

    assert added(ADMISSION) == f"--feature-gates={gates}"
    assert added(CONTROLLERS) == "--controllers=*"
    assert added(SCHEDULER) == (
        f"--feature-gates={gates} --scheduler-sharding-mode=hard --scheduler-sharding-name=volcano"
    )
    assert added(agent) == (
        "--scheduler-name=fast --scheduler-sharding-mode=soft --scheduler-sharding-name=a"
    )
    assert objects.keys() >= plain.keys()
    assert objects[agent]["metadata"]["labels"]["app"] == "agent-scheduler"
    assert objects[agent]["spec"]["replicas"] == 2
    assert pod_of(objects[agent])["tolerations"] == [{"operator": "Exists"}]
    assert pod_of(objects[agent])["containers"][0]["resources"] == {"limits": {"memory": "2Gi"}}
    assert objects[f"ConfigMap/{settings}"] == plain[f"ConfigMap/{settings}"]
    assert objects["ConfigMap/volcano-sharding-configmap"]["data"] == {
        "sharding.yaml": "schedulerConfigs: [{name: a}]"
    }
