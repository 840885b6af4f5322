"""The ResourceClaimTemplate with which a pod of `run` asks for GPUs under DRA.

Its name follows from its content, so all Jobs that ask for the same share one. Were it a Job's
own, it could be made only after the Job, and a client that died in between would strand the Job.
"""

import hashlib
import json
import re
from collections.abc import Sequence

from pyroclast.api.gpu_pools import GpuResources
from pyroclast.api.meta import Json, parse
from pyroclast.api.resource_claims import CLAIM_TEMPLATES
from pyroclast.client.errors import InvalidError
from pyroclast.kube import calls
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import ApiError

CLAIM = "gpus"
"""The name of the claim within a pod, and of its one request."""


def claim_template(resources: GpuResources, count: int, models: Sequence[str], memory: int) -> Json:
    """`models` are as the driver writes them, and `memory` is the least MiB of each GPU."""
    domain, tests = json.dumps(resources.driver), []
    if models:
        model = f'device.attributes[{domain}].?{resources.model_attribute}.orValue("")'
        tests.append(f"{model} in {json.dumps(list(models), ensure_ascii=False)}")
    if memory:
        sizes = f"device.capacity[{domain}]"
        tests.append(
            f'"memory" in {sizes} && {sizes}.memory.compareTo(quantity("{memory}Mi")) >= 0'
        )
    exactly: Json = {"deviceClassName": resources.device_class, "count": count}
    if tests:
        exactly["selectors"] = [{"cel": {"expression": each}} for each in tests]
    spec = {"spec": {"devices": {"requests": [{"name": CLAIM, "exactly": exactly}]}}}
    digest = hashlib.sha256(json.dumps(spec).encode()).hexdigest()[:10]
    return {
        "apiVersion": CLAIM_TEMPLATES.api_version,
        "kind": CLAIM_TEMPLATES.kind,
        "metadata": {"name": f"pyroclast-gpus-{count}-{digest}"},
        "spec": spec,
    }


def gpus_in(template_name: str) -> int | None:
    """How many GPUs a template asks for, if `claim_template` has named it."""
    found = re.fullmatch("pyroclast-gpus-([0-9]{1,2})-[0-9a-f]{10}", template_name)
    return int(found[1]) if found else None


def ensure(api: BlockingClient, namespace: str, template: Json, *, dry_run: bool) -> None:
    """Creates it unless it exists. A user who may not create it can use one that exists."""
    name = template["metadata"]["name"]
    body = template | {"metadata": {"name": name, "namespace": namespace}}
    try:
        api.send(calls.create(CLAIM_TEMPLATES, body, {"dryRun": "All"} if dry_run else {}))
    except ApiError as error:
        if error.code not in (403, 409):
            raise
        try:
            stored = api.get(CLAIM_TEMPLATES, namespace, name)
        except ApiError:
            stored = None
        if stored is None and error.code == 403:
            problem = "this cluster gives out GPUs by ResourceClaim, and their template was refused"
            raise InvalidError("gpus", f"{problem}: {error}") from None
        if stored and stored.spec != parse(body, CLAIM_TEMPLATES.model).spec:
            problem = f"{CLAIM_TEMPLATES.kind} {name} asks for something else; delete it"
            raise InvalidError("gpus", problem) from None
