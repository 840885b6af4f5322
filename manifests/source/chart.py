"""The generated part of the Helm chart. Its templates read these files and apply the values."""

from manifests.source import (
    agent,
    agent_scheduler,
    cert_manager,
    install,
    policies,
    webhooks,
    workloads,
)
from manifests.source.common import kept, system_object
from manifests.source.monitoring import stack
from pyroclast import __version__
from pyroclast.api.meta import Json
from pyroclast.api.nodeshard import SHARDING_CONFIG_KEY, SHARDING_CONFIG_MAP


def description() -> Json:
    return {
        "apiVersion": "v2",
        "name": "pyroclast",
        "description": "A batch system for Kubernetes that replaces Volcano in place.",
        "version": __version__,
        "appVersion": __version__,
    }


def files() -> dict[str, list[Json]]:
    optional = {
        f"{hook.resource.plural}-{hook.verb}": [webhooks.configuration(hook)]
        for hook in webhooks.OPTIONAL
    }
    groups = {"volcano-admission.conf": "resourceGroups: []\n"}
    optional["pods-mutate"].append(
        system_object("v1", "ConfigMap", "volcano-admission-configmap", data=groups)
    )
    return optional | {
        "base": [*install.base(), kept(workloads.configuration())],
        "install": install.objects(),
        "policies": policies.objects(),
        "agent": agent.objects(),
        "agent-policy": agent.policy(),
        "agent-scheduler": agent_scheduler.objects(),
        "sharding": [
            system_object("v1", "ConfigMap", SHARDING_CONFIG_MAP, data={SHARDING_CONFIG_KEY: ""})
        ],
        "cert-manager": cert_manager.objects(),
        "monitoring": stack.objects(),
        "prometheus-rule": [stack.prometheus_rule()],
        "service-monitor": [stack.service_monitor()],
    }
