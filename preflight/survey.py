"""Reading a cluster into plain data. This is all the I/O, and every call is a GET."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from certs.secret import WEBHOOK_KINDS
from controllers.hypernode import settings as discovery
from manifests.init import gpu_names
from preflight.programs import Program, Role, programs_in
from pyroclast.api import agent, names
from pyroclast.api.autoscalers import NODE_POOLS, STATUS_CONFIG_MAP
from pyroclast.api.core import CONFIG_MAPS, NAMESPACES, NODES, RESOURCE_QUOTAS
from pyroclast.api.meta import Json, Object, Resource, T, object_key, parse
from pyroclast.api.nodeshard import SHARDING_CONFIG_MAP
from pyroclast.api.pod import PODS
from pyroclast.api.resource_claims import CLAIM_TEMPLATES, RESOURCE_CLAIMS
from pyroclast.api.resource_slices import DEVICE_CLASSES
from pyroclast.api.storage import CSI_DRIVERS
from pyroclast.client.served import versions_of
from pyroclast.kube import calls
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import NotFoundError

_DEFINITIONS = Resource(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    Object,
    namespaced=False,
)
_WORKLOADS = (
    Resource("apps/v1", "Deployment", "deployments", Object),
    Resource("apps/v1", "DaemonSet", "daemonsets", Object),
    Resource("apps/v1", "StatefulSet", "statefulsets", Object),
)
_BATCH = (
    Resource("batch/v1", "Job", "jobs", Object),
    Resource("batch/v1", "CronJob", "cronjobs", Object),
)
_FROM_TEMPLATES = ("ReplicaSet", "DaemonSet", "StatefulSet", "Job")
_BUILT_IN: tuple[Resource[Any], ...] = (NAMESPACES, NODES, RESOURCE_QUOTAS, CSI_DRIVERS)
_DRA: tuple[Resource[Any], ...] = (DEVICE_CLASSES, CLAIM_TEMPLATES, RESOURCE_CLAIMS)
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


@dataclass
class Survey:
    version: str = ""
    """The API server's, as `v1.34.3`."""
    programs: list[Program] = field(default_factory=list)
    config_maps: dict[str, Json] = field(default_factory=dict)
    """The ConfigMaps that Volcano's programs read, by key."""
    webhooks: list[Json] = field(default_factory=list)
    definitions: list[Json] = field(default_factory=list)
    """The CRDs of Volcano's API groups."""
    objects: dict[str, list[Json]] = field(default_factory=dict)
    """The objects of those CRDs, and those of Kubernetes' own that matter, by kind."""
    workloads: list[Json] = field(default_factory=list)
    """Kubernetes' own objects that have a pod template."""
    other_pods: list[Json] = field(default_factory=list)
    """Unfinished pods that no such template accounts for, with `nodeName` only if created so."""
    renamed_gpu_resources: list[str] = field(default_factory=list)
    dra_versions: list[str] = field(default_factory=list)
    """Those in which `resource.k8s.io` is served."""
    autoscalers: list[Json] = field(default_factory=list)
    """cluster-autoscaler's status ConfigMaps, and Karpenter's NodePools."""

    def running(self, role: Role) -> list[Program]:
        return [each for each in self.programs if each.role is role]

    def each(self, resource: Resource[T]) -> Iterator[tuple[Json, T]]:
        """The readable objects of a kind, both as stored and typed."""
        for body in self.objects.get(resource.kind, ()):
            with contextlib.suppress(msgspec.ValidationError):
                yield body, parse(body, resource.model)

    def file_of(self, program: Program) -> tuple[Json, str] | None:
        """The ConfigMap that holds a program's configuration, and that text."""
        name, key = source_of(program) or ("", "")
        found = self.config_maps.get(object_key(program.namespace, name), {})
        return (found, found["data"][key]) if key in found.get("data", ()) else None


def source_of(program: Program) -> tuple[str, str] | None:
    """The name and key of the ConfigMap that configures a program."""
    if program.role is Role.CONTROLLERS:
        release = program.variable("HELM_RELEASE_NAME") or "volcano"
        return f"{release}-controller-configmap", discovery.CONFIG_KEY
    if program.role is Role.AGENT:
        return agent.CONFIG_MAP, agent.CONFIG_KEY
    flag = "admission-conf" if program.role is Role.ADMISSION else "scheduler-conf"
    return program.mounted(program.flag(flag))


def sharding_source_of(controllers: Program) -> tuple[str, str]:
    """The namespace and name of the sharding controller's ConfigMap."""
    namespace = controllers.flag("sharding-configmap-namespace") or names.SYSTEM_NAMESPACE
    return namespace, controllers.flag("sharding-configmap") or SHARDING_CONFIG_MAP


def take(client: BlockingClient) -> Survey:
    survey = Survey(msgspec.json.decode(client.send(calls.Call("GET", "/version")))["gitVersion"])
    survey.workloads = [each for kind in _WORKLOADS for each in _listed(client, kind)]
    survey.programs += programs_in(survey.workloads)
    survey.workloads += [each for kind in _BATCH for each in _listed(client, kind)]
    survey.renamed_gpu_resources = gpu_names.renamed(client, names.SYSTEM_NAMESPACE)
    wanted = [(p.namespace, source[0]) for p in survey.programs if (source := source_of(p))]
    for namespace, name in (*wanted, *map(sharding_source_of, survey.running(Role.CONTROLLERS))):
        with contextlib.suppress(NotFoundError):
            text = client.send(calls.get(CONFIG_MAPS, namespace, name))
            survey.config_maps[object_key(namespace, name)] = msgspec.json.decode(text)
    survey.webhooks = [each for kind in WEBHOOK_KINDS for each in _listed(client, kind)]
    survey.definitions = [
        each
        for each in _listed(client, _DEFINITIONS)
        if each["spec"]["group"].endswith(".volcano.sh")
    ]
    survey.dra_versions = versions_of(client, DEVICE_CLASSES.group)
    dra = _DRA if DEVICE_CLASSES.version in survey.dra_versions else ()
    for resource in (*map(_resource, survey.definitions), *_BUILT_IN, *dra):
        survey.objects.setdefault(resource.kind, []).extend(_listed(client, resource))
    _take_pods(client, survey)
    statuses = _listed(client, CONFIG_MAPS, fieldSelector=f"metadata.name={STATUS_CONFIG_MAP}")
    survey.autoscalers += statuses
    with contextlib.suppress(NotFoundError):
        survey.autoscalers += _listed(client, NODE_POOLS)
    return survey


def _take_pods(client: BlockingClient, survey: Survey) -> None:
    served = _scheduler_names(survey)
    survey.objects[PODS.kind] = []
    for item in client.items(PODS, fieldSelector=_UNFINISHED):
        pod = {"kind": PODS.kind, **msgspec.json.decode(item)}
        spec, managers = pod["spec"], pod["metadata"].pop("managedFields", ())
        if spec.get("schedulerName") in served and (
            spec.get("resourceClaims") or spec.get("schedulingGates")
        ):
            survey.objects[PODS.kind].append(pod)
        owner = parse(pod, Object).metadata.controller
        if owner is None or owner.kind not in (*_FROM_TEMPLATES, NODES.kind):
            # A binding sets the field without becoming its manager.
            if not any("f:nodeName" in m.get("fieldsV1", {}).get("f:spec", ()) for m in managers):
                spec.pop("nodeName", None)
            survey.other_pods.append(pod)


def _scheduler_names(survey: Survey) -> set[str]:
    flags = (each.flags.get("scheduler-name", ()) for each in survey.running(Role.SCHEDULER))
    return {names.SCHEDULER_NAME}.union(*flags)


def _resource(definition: Json) -> Resource[Object]:
    spec = definition["spec"]
    version = next(each["name"] for each in spec["versions"] if each["storage"])
    kind, plural = spec["names"]["kind"], spec["names"]["plural"]
    return Resource(f"{spec['group']}/{version}", kind, plural, Object)


def _listed(client: BlockingClient, resource: Resource[Any], **query: str) -> Iterator[Json]:
    for item in client.items(resource, **query):
        body = msgspec.json.decode(item)
        body["metadata"].pop("managedFields", None)
        yield {"apiVersion": resource.api_version, "kind": resource.kind, **body}
