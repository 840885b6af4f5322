"""Creates and removes what a Job's pods rely on: volume claims and the plugins' objects.

These are read by name when needed, never cached, and an object that the Job does not own is
reported and left as it is.
"""

import asyncio

from controllers.job.blueprint import Blueprint
from controllers.job.plugins.base import Owned
from controllers.job.problem import JobError, reported
from controllers.job.volumes import Claim, claims
from pyroclast.api.core import Data
from pyroclast.api.job import JOBS, Job
from pyroclast.api.meta import Json, Object, Resource
from pyroclast.kube.client import Client

_CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", Object)


def owns(job: Job, other: Object) -> bool:
    owner = other.metadata.controller
    return owner is not None and owner.uid == job.metadata.uid


async def ensure_claims(client: Client, job: Job) -> None:
    for volume, claim in zip(job.spec.volumes, claims(job), strict=True):
        with reported("PVCError", f"provide PersistentVolumeClaim {claim.name}"):
            await _ensure_claim(client, job, claim, named=bool(volume.volume_claim_name))


async def ensure(client: Client, job: Job, blueprint: Blueprint) -> None:
    await ensure_claims(client, job)
    for wanted in _objects(blueprint):
        with reported("PluginError", f"provide {wanted.resource.kind} {wanted.name}"):
            await _ensure_object(client, job, wanted)


async def remove(client: Client, job: Job, blueprint: Blueprint) -> None:
    """Claims stay until the Job is deleted: they hold its results."""
    for each in _objects(blueprint):
        with reported("PluginError", f"delete {each.resource.kind} {each.name}"):
            found = await client.get(each.resource, job.metadata.namespace, each.name)
            if found and owns(job, found):
                await client.delete(each.resource, found)


def _objects(blueprint: Blueprint) -> list[Owned]:
    return [each for plugin in blueprint.plugins for each in plugin.objects()]


async def _ensure_claim(client: Client, job: Job, claim: Claim, *, named: bool) -> None:
    found = await client.get(_CLAIMS, job.metadata.namespace, claim.name)
    if found is None and claim.spec is None:
        raise JobError("PVCError", f"PersistentVolumeClaim {claim.name} does not exist")
    if found is None:
        await client.create(_CLAIMS, _metadata(job, claim.name) | {"spec": claim.spec})
    elif not named and not owns(job, found):
        raise JobError("PVCError", _foreign(_CLAIMS.kind, claim.name))


async def _ensure_object(client: Client, job: Job, wanted: Owned) -> None:
    found = await client.get(wanted.resource, job.metadata.namespace, wanted.name)
    if found is None:
        body = _metadata(job, wanted.name)
        if wanted.spec:
            body["spec"] = wanted.spec
        else:
            once = await asyncio.to_thread(wanted.initial_data) if wanted.initial_data else {}
            body["data"] = once | wanted.data
        await client.create(wanted.resource, body)
    elif not owns(job, found):
        raise JobError("PluginError", _foreign(wanted.resource.kind, wanted.name))
    elif isinstance(found, Data) and not wanted.data.items() <= found.data.items():
        await client.patch(wanted.resource, found, {"data": wanted.data})


def _metadata(job: Job, name: str) -> Json:
    owners = [JOBS.owner_reference(job)]
    return {
        "metadata": {"name": name, "namespace": job.metadata.namespace, "ownerReferences": owners}
    }


def _foreign(kind: str, name: str) -> str:
    return f"{kind} {name} exists and does not belong to this Job; remove it or rename the Job"
