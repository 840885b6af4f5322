"""What the webhook may do."""

from certs.secret import POD_HOOKS
from manifests.source.common import rule

CLUSTER_RULES = [
    rule("", "namespaces pods", "get"),
    rule("scheduling.volcano.sh", "queues", "list"),
    rule("scheduling.k8s.io", "priorityclasses", "list"),
    rule("batch.volcano.sh", "jobs cronjobs", "get"),
    rule("batch.volcano.sh", "jobs/status", "patch"),  # with the outcome of a pod that is deleted
    rule("flow.volcano.sh", "jobtemplates", "list"),
    rule("pyroclast.io", "schedulerendpoints", "get"),
    rule("authorization.k8s.io", "subjectaccessreviews", "create"),
    rule(
        "admissionregistration.k8s.io",
        "validatingwebhookconfigurations",
        "get",
        only=[POD_HOOKS],
    ),
]

NAMESPACE_RULES = [
    rule("", "podtemplates", "create"),  # as a dry run, to validate a task's template
    rule("coordination.k8s.io", "leases", "get"),  # to tell whether a scheduler is running
]
