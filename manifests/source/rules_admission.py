"""What the webhook may do."""

from manifests.source.common import rule
from pyroclast.api.meta import Json

CLUSTER_RULES = [
    rule("", "namespaces", "get"),
    rule("", "podtemplates", "create"),  # as a dry run, to validate a task's template
    rule("scheduling.volcano.sh", "queues podgroups", "get list"),
]

NAMESPACE_RULES: list[Json] = []
