"""Everything in `install.yaml`, in an order that makes one apply enough."""

from manifests.source import crds, rbac, webhooks, workloads
from manifests.source.common import cluster_object, kept
from pyroclast.api import names
from pyroclast.api.meta import Json


def objects() -> list[Json]:
    """The webhook configurations come before the init Job, which must find them all."""
    return [
        kept(_namespace()),
        *map(kept, crds.definitions()),
        *rbac.objects(),
        *webhooks.configurations(),
        *workloads.objects(),
    ]


def _namespace() -> Json:
    """Pod Security warns but is not enforced: device plugins often share this namespace."""
    namespace = cluster_object("v1", "Namespace", names.SYSTEM_NAMESPACE)
    namespace["metadata"]["labels"]["pod-security.kubernetes.io/warn"] = "restricted"
    return namespace
