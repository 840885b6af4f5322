"""The hook that gives a new pod its queue's scheduling gate.

It is in one of Volcano's configurations, so that installing anything older removes it. It has no
rules, and so costs nothing, until `admission-init` sees the feature gate on in the webhook.
"""

from certs.secret import SERVICE
from manifests.source.common import conditions, hook, match, outside_system_namespaces
from pyroclast.api.meta import Json
from pyroclast.api.queue_gate import GATE

CONFIGURATION = f"{SERVICE}-queues-mutate"
NAME = "queue-gate.pyroclast.io"


def installed() -> Json:
    tenants = {"matchExpressions": [outside_system_namespaces()]}
    return hook(
        NAME,
        "/pods/mutate",
        namespaceSelector=tenants,
        reinvocationPolicy="IfNeeded",
        timeoutSeconds=3,
    )


def matching(*, on: bool, minor_version: int) -> Json:
    """Pods have scheduling gates from Kubernetes 1.27, and hooks have match conditions from 1.28.

    A hook that sees every pod fails open, or an outage of the webhook would stop all workloads.
    """
    if not on or minor_version < 27:
        return {"rules": []}
    fields: Json = {"rules": [match("", "v1", "pods", "CREATE")], "failurePolicy": "Ignore"}
    if minor_version >= 28:
        asks = (
            f"has(object.metadata.annotations) && '{GATE}' in object.metadata.annotations"
            f" && object.metadata.annotations['{GATE}'] == 'true' && !has(object.spec.nodeName)"
        )
        fields |= {"failurePolicy": "Fail", "matchConditions": conditions(asks=asks)}
    return fields
