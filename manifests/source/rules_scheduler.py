"""What the scheduler may do."""

from manifests.source.common import READ, rule

CLUSTER_RULES = [
    rule("", "nodes", f"{READ} patch"),
    rule("", "pods", f"{READ} patch delete"),
    rule("", "pods/binding", "create"),
    rule("", "pods/status", "patch"),
    rule("", "namespaces resourcequotas configmaps", READ),
    rule("", "persistentvolumes persistentvolumeclaims", f"{READ} patch"),
    rule("", "events", "create patch"),
    rule("policy", "poddisruptionbudgets", READ),
    rule("scheduling.k8s.io", "priorityclasses", READ),
    rule("storage.k8s.io", "storageclasses csinodes csidrivers csistoragecapacities", READ),
    rule("storage.k8s.io", "volumeattachments", READ),
    rule("resource.k8s.io", "deviceclasses resourceslices devicetaintrules", READ),
    rule("resource.k8s.io", "resourceclaimtemplates", READ),
    rule("resource.k8s.io", "resourceclaims", f"{READ} create patch delete"),
    rule("resource.k8s.io", "resourceclaims/status resourceclaims/binding", "patch"),
    rule("nodeinfo.volcano.sh", "numatopologies", READ),
    rule("scheduling.volcano.sh", "podgroups", f"{READ} patch"),
    rule("scheduling.volcano.sh", "queues", READ),
    rule("scheduling.volcano.sh", "queues/status", "patch"),
    rule("topology.volcano.sh", "hypernodes", READ),
    rule("shard.volcano.sh", "nodeshards", f"{READ} patch"),
    rule("shard.volcano.sh", "nodeshards/status", "patch"),
    rule("custom.metrics.k8s.io", "nodes/node_cpu_usage_avg nodes/node_memory_usage_avg", "get"),
    rule("pyroclast.io", "schedulerendpoints", "get create patch"),
]

AUTOSCALING_CLUSTER_RULES = [
    rule("karpenter.sh", "nodepools", READ),
    rule("autoscaling.x-k8s.io", "provisioningrequests", f"{READ} create delete"),
    rule("", "podtemplates", "get create delete"),
]
AUTOSCALING_NAMESPACE_RULES = [rule("", "pods", "create")]

NAMESPACE_RULES = [
    rule("coordination.k8s.io", "leases", "get create patch"),
    rule("", "configmaps", "get create patch"),
]
