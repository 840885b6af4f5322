"""The agent scheduler, which is optional. Its objects have the names of Volcano's."""

from dataclasses import replace

from manifests.source import rbac, rules_scheduler, workloads
from manifests.source.common import system_object
from pyroclast.api.meta import Json
from pyroclast.api.nodeshard import AGENT_SCHEDULER_NAME

NAME = "volcano-agent-scheduler"
CONFIG_MAP = f"{NAME}-configmap"
CONFIG_KEY = "agent-scheduler.conf"
CONFIGURATION = """\
actions: allocate
tiers:
  - plugins: [{name: predicates}, {name: nodeorder}]
"""


def objects() -> list[Json]:
    usual = workloads.SCHEDULER_PROCESS
    process = replace(
        usual,
        name=NAME,
        app=AGENT_SCHEDULER_NAME,
        container=NAME,
        arguments=f"agent-{usual.arguments}".replace(workloads.SCHEDULER_CONFIG_KEY, CONFIG_KEY),
        volume={"name": "agent-scheduler-config", "configMap": {"name": CONFIG_MAP}},
    )
    return [
        *rbac.account(NAME, rules_scheduler.CLUSTER_RULES, rules_scheduler.NAMESPACE_RULES),
        system_object("v1", "ConfigMap", CONFIG_MAP, data={CONFIG_KEY: CONFIGURATION}),
        workloads.metrics_service(process),
        workloads.deployment(process),
    ]
