"""What the webhook may do."""

from manifests.source.common import rule

CLUSTER_RULES = [
    rule("", "namespaces", "get"),
    rule("scheduling.volcano.sh", "queues", "list"),
    rule("batch.volcano.sh", "cronjobs", "get"),
    rule("flow.volcano.sh", "jobtemplates", "list"),
    rule("authorization.k8s.io", "subjectaccessreviews", "create"),
]

NAMESPACE_RULES = [
    rule("", "podtemplates", "create"),  # as a dry run, to validate a task's template
]
