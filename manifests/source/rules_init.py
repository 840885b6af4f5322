"""What `admission-init` may do."""

from certs.secret import SECRET
from manifests.source import policies, webhooks, workloads
from manifests.source.common import ADMISSION, ADMISSION_INIT, rule

_GROUP = "admissionregistration.k8s.io"
_CONFIGURATIONS = "mutatingwebhookconfigurations validatingwebhookconfigurations"
_POLICIES = "validatingadmissionpolicies validatingadmissionpolicybindings"
_OURS = [
    webhooks.configuration(each)["metadata"]["name"]
    for each in (*webhooks.WEBHOOKS, *webhooks.OPTIONAL)
]

CLUSTER_RULES = [
    rule(_GROUP, _CONFIGURATIONS, "list"),
    rule(_GROUP, _CONFIGURATIONS, "get patch", only=_OURS),
    rule(_GROUP, _POLICIES, "get create patch delete", only=policies.NAMES),
    rule("rbac.authorization.k8s.io", "clusterroles", "get", only=[ADMISSION_INIT]),
    rule("", "configmaps", "get list"),  # the device plugins', for the names of their resources
]

NAMESPACE_RULES = [
    rule("", "secrets configmaps", "create"),
    rule("", "secrets", "get patch", only=[SECRET]),
    rule("", "configmaps", "patch", only=[workloads.SCHEDULER_CONFIG_MAP]),
    rule("apps", "deployments", "get", only=[ADMISSION]),
    rule("batch", "cronjobs", "delete", only=[workloads.EARLIER_RENEWAL]),
]
