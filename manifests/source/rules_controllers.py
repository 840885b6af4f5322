"""What the controllers may do."""

from manifests.source.common import READ, rule

CLUSTER_RULES = [
    rule("", "pods", f"{READ} create patch delete"),
    rule("", "pods/status", "patch"),
    rule("", "configmaps secrets", "get create patch delete"),
    rule("", "configmaps", "list watch"),  # the sharding controller's may be in any namespace
    rule("", "services", "get create delete"),
    rule("", "persistentvolumeclaims", "get create"),
    rule("", "nodes", READ),
    # Not `nodes` itself: whoever may patch those is exempt from the rules for GPU pods.
    rule("", "nodes/status", "patch"),
    rule("", "events", "list create patch"),  # they tell why a pod cannot start
    rule("networking.k8s.io", "networkpolicies", "get create delete"),
    rule("apps", "replicasets statefulsets daemonsets", READ),
    rule("batch", "jobs", READ),
    rule("scheduling.k8s.io", "priorityclasses", READ),
    rule("resource.k8s.io", "resourceclaims resourceslices", READ),  # for bills
    rule("batch.volcano.sh", "jobs", f"{READ} create patch delete"),
    rule("batch.volcano.sh", "cronjobs", READ),
    rule("batch.volcano.sh", "jobs/status cronjobs/status", "patch"),
    rule("batch.volcano.sh", "jobs/finalizers cronjobs/finalizers", "update"),
    rule("flow.volcano.sh", "jobflows jobtemplates", READ),
    rule("flow.volcano.sh", "jobflows/status jobtemplates/status", "patch"),
    rule("flow.volcano.sh", "jobflows/finalizers", "update"),
    rule("bus.volcano.sh", "commands", f"{READ} delete"),
    rule("scheduling.volcano.sh", "podgroups", f"{READ} create patch delete"),
    rule("scheduling.volcano.sh", "queues", f"{READ} create patch"),
    rule("scheduling.volcano.sh", "queues/status", "patch"),
    rule("topology.volcano.sh", "hypernodes", f"{READ} create patch delete"),
    rule("topology.volcano.sh", "hypernodes/status", "patch"),
    rule("config.volcano.sh", "colocationconfigurations", READ),
    rule("shard.volcano.sh", "nodeshards", f"{READ} create patch delete"),
]

NAMESPACE_RULES = [rule("coordination.k8s.io", "leases", "get create patch")]
