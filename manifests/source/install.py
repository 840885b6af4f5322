"""The installer's two files. `kubectl delete -f` deletes all that a file has, so whatever must
outlive Pyroclast is kept out of `install.yaml`."""

from manifests.source import crds, rbac, webhooks, workloads
from manifests.source.common import cluster_object, kept
from pyroclast.api import names
from pyroclast.api.meta import Json


def base() -> list[Json]:
    """`base.yaml`. The scheduler's ConfigMap is in neither file, as an apply would overwrite it."""
    return [kept(_namespace()), *map(kept, crds.definitions())]


def objects() -> list[Json]:
    """`install.yaml`."""
    return [*rbac.objects(), *webhooks.configurations(), *workloads.objects()]


def _namespace() -> Json:
    """Pod Security warns but is not enforced: device plugins often share this namespace."""
    namespace = cluster_object("v1", "Namespace", names.SYSTEM_NAMESPACE)
    namespace["metadata"]["labels"]["pod-security.kubernetes.io/warn"] = "restricted"
    return namespace
