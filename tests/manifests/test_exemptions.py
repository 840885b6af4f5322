from manifests.source.rules_controllers import CLUSTER_RULES
from pyroclast.api.gpu_rules import PATCH_NODES


def test_the_controllers_are_not_exempt_from_the_rules_for_gpu_pods():
    """They create pods from users' templates."""
    on_nodes = [rule for rule in CLUSTER_RULES if PATCH_NODES.resource in rule["resources"]]
    assert {verb for rule in on_nodes for verb in rule["verbs"]} == {"get", "list", "watch"}
