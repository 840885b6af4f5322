"""The scheduler alone, to try beside a running Volcano. No installer has any of its objects."""

from dataclasses import replace

from manifests.source import rbac, rules_scheduler, workloads
from manifests.source.common import cluster_object
from pyroclast.api import names
from pyroclast.api.meta import Json
from pyroclast.api.queue import QUEUES

NAME = "pyroclast-trial"
"""Of its namespace, its queue and its ServiceAccount."""
SCHEDULER_NAME = "pyroclast"
POOL = "pyroclast.io/trial"
"""The label of its nodes, with the value `true`."""


def objects() -> list[Json]:
    usual = workloads.SCHEDULER_PROCESS
    arguments = usual.arguments.replace(names.SYSTEM_NAMESPACE, NAME)
    arguments += f" --scheduler-name={SCHEDULER_NAME} --trial-queue={NAME}"
    arguments += f" --node-selector={POOL}:true"
    needless = ["queues/status"], ["schedulerendpoints"]
    rules = [each for each in rules_scheduler.CLUSTER_RULES if each["resources"] not in needless]
    made = [
        cluster_object("v1", "Namespace", NAME),
        cluster_object(QUEUES.api_version, QUEUES.kind, NAME, spec={"weight": 1}),
        *rbac.account(NAME, rules, rules_scheduler.NAMESPACE_RULES),
        workloads.configuration(),
        workloads.deployment(replace(usual, name=NAME, app=NAME, arguments=arguments)),
    ]
    for body in made:
        for placed in (body["metadata"], *body.get("subjects", ())):
            if "namespace" in placed:
                placed["namespace"] = NAME
    return made
