"""Objects shaped as a Volcano installation's are, for tests that have no Volcano. None runs."""

import json

CONFIGURATION = """
actions: enqueue, allocate, backfill
tiers:
- plugins: [{name: priority}, {name: gang, enablePreemptable: false}]
- plugins: [{name: predicates}, {name: proportion}]
"""


def _system(api_version, kind, name, **fields):
    metadata = {"name": name, "namespace": "volcano-system"}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def workload(name, program, *arguments, kind="Deployment", config_map=None, **pod):
    container = {
        "name": "main",
        "image": f"registry.example/{program}:v1.15.1",
        "args": ["--logtostderr", *arguments, "-v=3", "2>&1"],
    }
    labels = {"app": name.replace("controllers", "controller")}
    if config_map:
        container["volumeMounts"] = [{"name": "settings", "mountPath": "/settings"}]
        pod["volumes"] = [{"name": "settings", "configMap": {"name": config_map}}]
    spec = {
        "replicas": 0,
        "selector": {"matchLabels": labels},
        "template": {
            "metadata": {"labels": labels},
            "spec": {"containers": [container], **pod},
        },
    }
    return _system("apps/v1", kind, name, spec=spec)


def deployments(*, admission=(), controllers=(), scheduler=()):
    return [
        workload(
            "volcano-admission",
            "vc-webhook-manager",
            "--admission-conf=/settings/volcano-admission.conf",
            *admission,
            config_map="volcano-admission-configmap",
        ),
        workload("volcano-controllers", "vc-controller-manager", *controllers),
        workload(
            "volcano-scheduler",
            "vc-scheduler",
            "--scheduler-conf=/settings/volcano-scheduler.conf",
            *scheduler,
            config_map="volcano-scheduler-configmap",
        ),
    ]


def init_job():
    container = {"name": "main", "image": "registry.example/vc-webhook-manager:v1.15.1"}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    spec = {"suspend": True, "template": template}
    return _system("batch/v1", "Job", "volcano-admission-init", spec=spec)


def config_map(component, text):
    data = {f"volcano-{component}.conf": text}
    return _system("v1", "ConfigMap", f"volcano-{component}-configmap", data=data)


def scheduler_config_map(text=CONFIGURATION):
    return config_map("scheduler", text)


def webhook(plural, verb, *, service="volcano-admission-service", **fields):
    """It has no rules, so the API server never calls it."""
    target = {"name": service, "namespace": "volcano-system", "path": f"/{plural}/{verb}"}
    hook = {
        "name": f"{verb}{plural[:-1]}.volcano.sh",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": target},
        **fields,
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": f"{verb[:-1].title()}ingWebhookConfiguration",
        "metadata": {"name": f"{service}-{plural}-{verb}"},
        "webhooks": [hook],
    }


def _crd(group, kind, plural):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1alpha1", "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "shortNames": [f"vc{kind.lower()}"]},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def chart(folder):
    """Write a chart that has a kind and a ConfigMap which Pyroclast's lacks."""
    objects = [
        _crd("batch.volcano.sh", "Job", "jobs"),
        _crd("shard.volcano.sh", "Newer", "newers"),
        *deployments(),
        scheduler_config_map(),
        config_map("controller", ""),
    ]
    (folder / "templates").mkdir(parents=True)
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: volcano, version: 1.15.1}")
    (folder / "values.yaml").write_text("basic: {image_tag_version: v1.15.1}")
    for index, body in enumerate(objects):
        (folder / f"templates/{index}.yaml").write_text(json.dumps(body))
    return folder
