"""`pyroclast run --dry-run`: the Job's YAML, with as much as can be learnt of the cluster."""

from cli import output
from cli.common import Cluster
from pyroclast.api.gpu_pools import GpuPool
from pyroclast.api.meta import Json
from pyroclast.client import InvalidError
from pyroclast.client.gpu_pools import find_pools
from pyroclast.client.options import RunOptions
from pyroclast.client.spec import job_manifest
from pyroclast.client.spec_namespace import conform, read_rules
from pyroclast.kube.errors import KubeError

_PATIENCE = 10


def print_job(
    cluster: Cluster, namespace: str | None, options: RunOptions, *, interactive: bool
) -> None:
    """As with kubectl, the YAML names a namespace only if `--namespace` does."""
    cluster.timeout = _PATIENCE
    unanswered: list[KubeError] = []

    def pools() -> list[GpuPool]:
        try:
            return find_pools(cluster.client, cluster.namespace(namespace))
        except KubeError as error:
            unanswered.append(error)
            return []

    named = cluster.namespace(namespace) if namespace else ""
    needed: list[Json] = []
    try:
        manifest = job_manifest(options, named, pools, interactive=interactive, needs=needed.append)
    except InvalidError as error:
        if unanswered and error.field.startswith("gpu"):
            raise InvalidError(error.field, f"needs the cluster: {unanswered[0]}") from None
        raise
    if unanswered:
        cluster.warn(f"the GPUs are asked of NVIDIA's own device plugin: {unanswered[0]}")
    try:
        rules = read_rules(cluster.client, cluster.namespace(namespace))
    except KubeError as error:
        if not unanswered:
            cluster.warn(f"the namespace's limits are not taken into account: {error}")
    else:
        conform(manifest, rules)
    if not named:
        del manifest["metadata"]["namespace"]
    for template in needed:
        template["metadata"] |= {"namespace": named} if named else {}
        output.dump(template, "yaml")
        print("---")
    output.dump(manifest, "yaml")
