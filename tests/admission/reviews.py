"""Runs the hooks on stated facts about a cluster. tests/e2e/admission covers the real look-ups."""

import base64
import json
from dataclasses import dataclass, field

import jsonpatch

from admission.hooks import respond
from admission.review import Context, Request, TemplateReport
from admission.settings import Settings
from pyroclast.api.jobflow import JobTemplate
from pyroclast.api.meta import parse
from pyroclast.api.queue import Queue


@dataclass
class Facts:
    stored_queues: list = field(default_factory=list)
    templates: dict = field(default_factory=dict)
    annotations: dict = field(default_factory=dict)
    report: TemplateReport = field(default_factory=TemplateReport)

    def queues(self, *, exact):
        stored = [queue("root"), queue("default"), *self.stored_queues]
        return {each["metadata"]["name"]: parse(each, Queue) for each in stored}

    def namespace_annotations(self, name):
        return self.annotations

    def job_templates(self, namespace):
        return {name: parse({"spec": spec}, JobTemplate) for name, spec in self.templates.items()}

    def priorities(self):
        return {"low": 10, "normal": 100, "urgent": 1000}

    def may_update_queue(self, user, name):
        return user.username == "admin"

    def has_right(self, user, right):
        return user.username == "admin"

    def namespace_labels(self, name):
        return {}

    def renamed_gpu_resources(self):
        return []

    def check_template(self, template):
        return self.report


def queue(name, *, annotations=None, status=None, **spec):
    metadata = {"name": name, "annotations": annotations or {}}
    return {"metadata": metadata, "spec": spec, "status": status or {}}


def review(
    path, new, old=None, *, facts=None, settings=None, groups=(), user="ada", user_groups=(), **more
):
    operation = "DELETE" if new is None else "UPDATE" if old else "CREATE"
    request = {"uid": "1", "operation": operation, "namespace": "team", **more}
    request = parse(
        request | {"userInfo": {"username": user, "groups": list(user_groups)}}, Request
    )
    request.object, request.old_object = new, old
    return respond(path, request, Context(settings or Settings(), facts or Facts(), lambda: groups))


def problems(path, new, old=None, **options):
    """The refusal's messages by field; empty if the object is admitted."""
    response = review(path, new, old, **options)
    if response["allowed"]:
        return {}
    found = {}
    status = response["status"]
    for cause in status.get("details", {}).get("causes", []):
        found[cause["field"]] = f"{found.get(cause['field'], '')} {cause['message']}".strip()
    return found or {"": status["message"]}


def mutated(path, new, old=None, **options):
    response = review(path, new, old, **options)
    assert response["allowed"]
    patch = json.loads(base64.b64decode(response["patch"])) if "patch" in response else []
    return jsonpatch.apply_patch(new, patch)
