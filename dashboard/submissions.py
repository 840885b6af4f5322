"""Checking and creating objects from YAML, with the viewer's own credentials."""

from collections import Counter
from typing import Any

import msgspec
from werkzeug.exceptions import BadRequest

from dashboard import failures
from pyroclast.api.command import COMMANDS
from pyroclast.api.custom import CUSTOM_RESOURCES
from pyroclast.api.documents import DocumentError, read_documents
from pyroclast.api.meta import Json, Resource
from pyroclast.kube import calls, submitting
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import ApiError, KubeError

MOST_OBJECTS = 100

_SUBMITTABLE = [each for each in CUSTOM_RESOURCES if each.namespaced and each is not COMMANDS]


class Submission(msgspec.Struct, rename="camel"):
    text: str
    namespace: str
    dry_run: bool


class Outcome(msgspec.Struct):
    kind: str
    namespace: str = ""
    name: str = ""
    created: bool = False
    problem: str = ""
    unsure: bool = False
    """Whether it may have been created in spite of the problem."""
    warnings: list[str] = []


def submit(client: BlockingClient, submission: Submission) -> list[Outcome]:
    """Check every object with a dry run, and create them only if all pass."""
    bodies = prepare(submission.text, submission.namespace)
    checks = [_create(client, resource, body, dry_run=True) for resource, body in bodies]
    if submission.dry_run or any(check.problem for check in checks):
        return checks
    return [_create(client, resource, body, dry_run=False) for resource, body in bodies]


def prepare(text: str, namespace: str) -> list[tuple[Resource[Any], Json]]:
    try:
        documents = read_documents(text)
    except DocumentError as error:
        raise BadRequest(str(error)) from None
    if not 0 < len(documents) <= MOST_OBJECTS:
        raise BadRequest(f"Give 1 to {MOST_OBJECTS} objects, not {len(documents)}.")
    bodies = [_body(each, namespace, f"object {at}") for at, each in enumerate(documents, 1)]
    names = Counter(
        f"{resource.kind} {body['metadata']['namespace']}/{body['metadata']['name']}"
        for resource, body in bodies
        if body["metadata"].get("name")
    )
    if twice := [name for name, count in names.items() if count > 1]:
        raise BadRequest(f"{twice[0]} is given more than once.")
    return bodies


def _body(document: Json, namespace: str, where: str) -> tuple[Resource[Any], Json]:
    stated = document.get("apiVersion"), document.get("kind")
    resource = next((r for r in _SUBMITTABLE if (r.api_version, r.kind) == stated), None)
    if resource is None:
        kinds = ", ".join(f"{each.api_version} {each.kind}" for each in _SUBMITTABLE)
        found = " ".join(str(part or "(none)")[:80] for part in stated)
        raise BadRequest(f"{where}: apiVersion and kind are {found}; expected one of {kinds}.")
    if problem := submitting.metadata_problem(document):
        raise BadRequest(f"{where}: {problem}")
    body = submitting.placed(document, namespace or "default")
    if not submitting.fits_path(body["metadata"]["namespace"]):
        raise BadRequest(f"{where}: metadata.namespace is not a valid name")
    return resource, body


def _create(
    client: BlockingClient, resource: Resource[Any], body: Json, *, dry_run: bool
) -> Outcome:
    metadata = body["metadata"]
    name = metadata.get("name") or metadata["generateName"]
    outcome = Outcome(resource.kind, metadata["namespace"], name)
    try:
        response = client.respond(calls.create(resource, body, {"dryRun": "All" * dry_run}))
    except KubeError as error:
        if dry_run and (not isinstance(error, ApiError) or error.code == 401):
            raise
        outcome.problem = failures.in_words(error)
        outcome.unsure = not dry_run and failures.may_have_happened(error)
        return outcome
    outcome.warnings = submitting.warnings(response.headers.getlist("Warning"))
    if not dry_run:
        outcome.created = True
        outcome.name = msgspec.json.decode(response.data)["metadata"]["name"]
    return outcome
