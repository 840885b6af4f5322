"""Who may do what: each process's ServiceAccount, and the roles that reach a cluster's users."""

from manifests.source import rules_admission, rules_controllers, rules_init, rules_scheduler
from manifests.source.common import (
    ADMISSION,
    ADMISSION_INIT,
    CONTROLLERS,
    READ,
    SCHEDULER,
    cluster_object,
    rule,
    system_object,
)
from pyroclast.api import names
from pyroclast.api.custom import CUSTOM_RESOURCES
from pyroclast.api.endpoint import SCHEDULER_ENDPOINTS
from pyroclast.api.meta import Json
from pyroclast.api.queue import QUEUES
from pyroclast.usage import record

_GROUP = "rbac.authorization.k8s.io"
_RBAC = f"{_GROUP}/v1"
_WRITE = "create update patch delete deletecollection"


def objects() -> list[Json]:
    return [
        *account(ADMISSION, rules_admission.CLUSTER_RULES, rules_admission.NAMESPACE_RULES),
        *account(ADMISSION_INIT, rules_init.CLUSTER_RULES, rules_init.NAMESPACE_RULES),
        *account(CONTROLLERS, rules_controllers.CLUSTER_RULES, rules_controllers.NAMESPACE_RULES),
        *account(
            SCHEDULER,
            rules_scheduler.CLUSTER_RULES + rules_scheduler.AUTOSCALING_CLUSTER_RULES,
            rules_scheduler.NAMESPACE_RULES + rules_scheduler.AUTOSCALING_NAMESPACE_RULES,
        ),
        _user_role("view", READ),
        _user_role("edit", f"{READ} {_WRITE}"),
        *_questions(),
        _usage_reader(),
        *_for_everybody("pyroclast-queue-viewer", [rule(QUEUES.group, QUEUES.plural, READ)]),
    ]


def account(name: str, cluster_rules: list[Json], namespace_rules: list[Json]) -> list[Json]:
    made = [system_object("v1", "ServiceAccount", name)]
    subject = {"kind": "ServiceAccount", "name": name, "namespace": names.SYSTEM_NAMESPACE}
    for make, kind, rules in (
        (cluster_object, "ClusterRole", cluster_rules),
        (system_object, "Role", namespace_rules),
    ):
        if rules:
            role = {"apiGroup": _GROUP, "kind": kind, "name": name}
            made += [
                make(_RBAC, kind, name, rules=rules),
                make(_RBAC, f"{kind}Binding", f"{name}-role", roleRef=role, subjects=[subject]),
            ]
    return made


def _user_role(built_in: str, verbs: str) -> Json:
    """Adds our namespaced kinds to a built-in role. Only administrators change Queues."""
    rules = [rule(each.group, each.plural, verbs) for each in CUSTOM_RESOURCES if each.namespaced]
    role = cluster_object(_RBAC, "ClusterRole", f"volcano-{built_in}", rules=rules)
    role["metadata"]["labels"][f"{_GROUP}/aggregate-to-{built_in}"] = "true"
    return role


def _questions() -> list[Json]:
    """Lets every user send the scheduler a question. The webhook checks what each may be told.

    A patch of the status cannot change the rest of the object, and the webhook refuses to store it.
    """
    kind = SCHEDULER_ENDPOINTS
    rules = [
        rule(kind.group, kind.plural, "list"),
        rule(kind.group, f"{kind.plural}/status", "patch"),
    ]
    return _for_everybody("pyroclast-questions", rules)


def _for_everybody(name: str, rules: list[Json]) -> list[Json]:
    """For kinds that are in no namespace, which a team's RoleBinding cannot reach."""
    role = {"apiGroup": _GROUP, "kind": "ClusterRole", "name": name}
    users = {"apiGroup": _GROUP, "kind": "Group", "name": "system:authenticated"}
    return [
        cluster_object(_RBAC, "ClusterRole", name, rules=rules),
        cluster_object(_RBAC, "ClusterRoleBinding", name, roleRef=role, subjects=[users]),
    ]


def _usage_reader() -> Json:
    """Bound to nobody. It shows every team's usage, and nothing else in the namespace."""
    rules = [rule("", "configmaps", "get", only=record.all_names())]
    return system_object(_RBAC, "Role", record.READER_ROLE, rules=rules)
