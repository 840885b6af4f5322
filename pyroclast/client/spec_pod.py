"""The pod templates of a Job that `run` makes."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyroclast.api.meta import Json
from pyroclast.api.quantity import format_amount
from pyroclast.client import options as read
from pyroclast.client.gpu_claims import CLAIM
from pyroclast.client.gpu_request import GpuRequest, GpuWish
from pyroclast.client.options import Mount, RunOptions

CONTAINER = "main"
"""The name of each pod's only container."""

_SHARED_MEMORY = "/dev/shm"
_LEAST = (1000, 2048)
_FOR_EACH_GPU = (2000, 8192)
"""The default requests, in millicores and MiB."""
_LAUNCHER = {"requests": {"cpu": "100m", "memory": "256Mi"}}
_GPU_TAINT = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
_NO_GPUS = {"NVIDIA_VISIBLE_DEVICES": "void"}
"""CUDA images set it to `all`, which would show a pod without GPUs those of others."""


def literal(text: str) -> str:
    """Kubernetes expands `$(NAME)` and `$$` in commands and variables. This survives that."""
    return re.sub(r"\$(?=[$(])", "$$", text)


@dataclass(frozen=True)
class Pods:
    """What all pods of the Job have in common."""

    image: str
    resources: Json
    gpus: GpuRequest | None
    env: Mapping[str, str]
    mounts: Sequence[Mount]
    workdir: str | None
    deadline: int | None

    @classmethod
    def of(cls, options: RunOptions, wish: GpuWish | None) -> "Pods":
        """Its `gpus` are still to be filled in, as they depend on the cluster."""
        return cls(
            read.image_name(options.image),
            _resources(options, wish),
            None,
            read.variables(options.env),
            read.mounts(options.volumes),
            None if options.workdir is None else read.directory(options.workdir),
            None if options.time is None else read.seconds(options.time),
        )

    def template(
        self,
        command: Sequence[str],
        env: Mapping[str, object] | None = None,
        *,
        launcher: bool = False,
        **more: object,
    ) -> Json:
        """`command` must be `literal` already, and `more` has further fields of the container.

        The user's variables win over `env`. A launcher only starts work in other pods.
        """
        gpus = None if launcher else self.gpus
        # Python holds its output back when that goes to a pipe, as a container's does.
        variables = {"PYTHONUNBUFFERED": 1, **({} if gpus else _NO_GPUS), **(env or {}), **self.env}
        resources: Json = copy.deepcopy(_LAUNCHER if launcher else self.resources)
        if gpus and gpus.claim_template:
            resources["claims"] = [{"name": CLAIM}]
        elif gpus:
            resources["limits"] = resources.get("limits", {}) | gpus.limits
        volumes, mounted = _volumes(self.mounts)
        container = {
            "name": CONTAINER,
            "image": self.image,
            "command": list(command),
            "workingDir": self.workdir,
            "env": [{"name": k, "value": literal(str(v))} for k, v in variables.items()],
            "resources": resources,
            "volumeMounts": mounted,
        }
        spec = {
            "restartPolicy": "Never",
            "activeDeadlineSeconds": self.deadline,
            # Otherwise the command is process 1, which ignores SIGTERM and keeps its GPUs.
            "shareProcessNamespace": True,
            "containers": [_filled(container | more)],
            "volumes": volumes,
            **(_placement(gpus) if gpus else {}),
        }
        annotations = dict(gpus.annotations) if gpus else {}
        return _filled({"metadata": _filled({"annotations": annotations}), "spec": _filled(spec)})


def _resources(options: RunOptions, wish: GpuWish | None) -> Json:
    """What the user states is a limit too. A default is only a request, so it kills nothing."""
    gpus = wish.amount if wish else 0
    cpu, memory = (max(a, int(b * gpus)) for a, b in zip(_LEAST, _FOR_EACH_GPU, strict=True))
    limits = {}
    if options.cpu is not None:
        limits["cpu"] = read.millicores(options.cpu)
    if options.memory is not None:
        limits["memory"] = read.mebibytes("memory", options.memory) * 2**20
    amounts = {"requests": {"cpu": cpu, "memory": memory * 2**20} | limits, "limits": limits}
    return {
        kind: {name: format_amount(name, value) for name, value in values.items()}
        for kind, values in amounts.items()
        if values
    }


def _volumes(mounts: Sequence[Mount]) -> tuple[list[Json], list[Json]]:
    """A pod cannot list one claim twice, so its mounts share a volume."""
    volumes: dict[tuple[str, str], Json] = {}
    mounted = []
    for mount in mounts:
        source = {
            "pvc": {"persistentVolumeClaim": {"claimName": mount.name}},
            "configmap": {"configMap": {"name": mount.name}},
            "secret": {"secret": {"secretName": mount.name}},
        }[mount.kind]
        new = {"name": f"volume-{len(volumes)}", **source}
        name = volumes.setdefault((mount.kind, mount.name), new)["name"]
        mounted.append(
            _filled({"name": name, "mountPath": mount.path, "readOnly": mount.read_only})
        )
    if all(mount.path != _SHARED_MEMORY for mount in mounts):
        # A container's own has 64 MiB, too little for PyTorch's data loaders and for NCCL.
        volumes["", ""] = {"name": "shm", "emptyDir": {"medium": "Memory"}}
        mounted.append({"name": "shm", "mountPath": _SHARED_MEMORY})
    return list(volumes.values()), mounted


def _placement(gpus: GpuRequest) -> Json:
    placement: Json = {"tolerations": [dict(_GPU_TAINT)]}
    if gpus.claim_template:
        name = gpus.claim_template["metadata"]["name"]
        placement["resourceClaims"] = [{"name": CLAIM, "resourceClaimTemplateName": name}]
    if gpus.node_terms:
        terms = {"nodeSelectorTerms": [{"matchExpressions": copy.deepcopy(gpus.node_terms)}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        placement["affinity"] = {"nodeAffinity": required}
    return placement


def _filled(fields: Mapping[str, object]) -> Json:
    return {name: value for name, value in fields.items() if value}
