"""A Job's volumes. Generated names follow from its UID, so a repeated create is harmless."""

import hashlib
from typing import NamedTuple

from controllers.job.draft import Draft
from pyroclast.api.job import Job
from pyroclast.api.meta import Json


class Claim(NamedTuple):
    name: str
    mount_path: str
    spec: Json | None
    """What to create; None if the claim must exist."""


def claims(job: Job) -> list[Claim]:
    return [
        Claim(
            volume.volume_claim_name or f"{job.metadata.name}-pvc-{_suffix(job, str(position))}",
            volume.mount_path,
            volume.volume_claim,
        )
        for position, volume in enumerate(job.spec.volumes)
    ]


def mount_claims(job: Job, draft: Draft) -> None:
    stem = job.metadata.name[:50].replace(".", "-")
    for claim in claims(job):
        source = {"persistentVolumeClaim": {"claimName": claim.name}}
        volume = {"name": f"{stem}-{_suffix(job, claim.name)}"} | source
        draft.mount(volume, {"mountPath": claim.mount_path}, draft.containers)


def _suffix(job: Job, salt: str) -> str:
    return hashlib.sha256(f"{job.metadata.uid}/{salt}".encode()).hexdigest()[:12]
