"""Pod templates, validated by the API server itself: a dry-run create of a core PodTemplate.

The rules are therefore always those of the cluster's own version and feature gates.
"""

import hashlib
import logging
import re
import threading
import time
from collections import OrderedDict
from typing import Any

import msgspec

from admission.problems import Problem, Problems
from admission.review import TemplateReport
from pyroclast.api.meta import Json, Object, Resource
from pyroclast.api.quantity import QuantityError, parse_quantity
from pyroclast.kube import calls
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import ApiError

log = logging.getLogger(__name__)

_POD_TEMPLATES = Resource("v1", "PodTemplate", "podtemplates", Object)
_REMEMBERED = 2048
_REMEMBER_SECONDS = 600  # an upgraded API server may judge differently
_UNKNOWN_FIELD = re.compile(r'unknown field "template\.((?:[^"\\]|\\.)*)"')
_QUANTITY_PATH = re.compile(r"\.resources\.(requests|limits)\.|^spec\.overhead\.|\.sizeLimit$")
_WRONG_TYPE = re.compile(r"cannot unmarshal (.+?) into Go struct field \w*\.(\S+) of type (\S+)")


class TemplateChecker:
    """Remembers its reports, because Jobs come in bursts with the same templates."""

    def __init__(self, client: BlockingClient, namespace: str) -> None:
        self._client = client
        self._namespace = namespace
        self._lock = threading.Lock()
        self._reports: OrderedDict[bytes, tuple[float, TemplateReport]] = OrderedDict()

    def check(self, template: Json) -> TemplateReport:
        key = hashlib.sha256(msgspec.json.encode(template)).digest()
        with self._lock:
            until, report = self._reports.get(key, (0.0, None))
        if report is not None and time.monotonic() < until:
            return report
        try:
            report = self._ask(template)
        except ApiError as error:
            if error.code == 429 or error.code >= 500:
                raise
            # A policy or quota on PodTemplates says nothing about this template's pods.
            log.warning("cannot check a pod template", extra={"code": error.code})
            return TemplateReport(warnings=(Problem("", f"was not checked: {error}"),))
        with self._lock:
            self._reports[key] = (time.monotonic() + _REMEMBER_SECONDS, report)
            self._reports.move_to_end(key)
            if len(self._reports) > _REMEMBERED:
                self._reports.popitem(last=False)
        return report

    def _ask(self, template: Json) -> TemplateReport:
        """Unknown fields end a strict request early, so a second one finds the other faults."""
        refusal = self._refusal(template, "Strict")
        unknown = unknown_fields(refusal) if refusal else ()
        if unknown:
            refusal = self._refusal(template, "Ignore")
        return TemplateReport(faults(refusal, template) if refusal else (), unknown)

    def _refusal(self, template: Json, field_validation: str) -> ApiError | None:
        meta = {"generateName": "dry-run-", "namespace": self._namespace}
        query = {"dryRun": "All", "fieldValidation": field_validation}
        try:
            self._client.send(
                calls.create(_POD_TEMPLATES, {"metadata": meta, "template": template}, query)
            )
        except ApiError as error:
            undecodable = error.code == 400 and "cannot be handled as" in str(error)
            if undecodable or any(_inside(cause) for cause in error.causes):
                return error
            raise
        return None


def _inside(cause: dict[str, str]) -> bool:
    return cause.get("field", "").startswith("template")


def unknown_fields(refusal: ApiError) -> tuple[Problem, ...]:
    found = _UNKNOWN_FIELD.findall(str(refusal)) if refusal.code == 400 else []
    return tuple(Problem(field, "unknown field") for field in found)


def faults(refusal: ApiError, template: Json) -> tuple[Problem, ...]:
    if causes := [cause for cause in refusal.causes if _inside(cause)]:
        return tuple(Problem(_path(cause["field"]), cause.get("message", "")) for cause in causes)
    if found := _WRONG_TYPE.search(str(refusal)):
        given, field, wanted = found.groups()
        return (Problem(_path(field), f"must be of type {wanted}, not {given}"),)
    cause = str(refusal).partition("as a PodTemplate: ")[2] or str(refusal)
    return tuple(_bad_quantities("spec", template.get("spec"))) or (Problem("", cause),)


def _bad_quantities(path: str, value: Any) -> Problems:
    """The API server says that a quantity is malformed, but not which."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _bad_quantities(f"{path}[{index}]", item)
    elif isinstance(value, dict):
        for key, part in value.items():
            yield from _bad_quantities(f"{path}.{key}", part)
    elif value is not None and _QUANTITY_PATH.search(path):
        try:
            parse_quantity(value)
        except QuantityError as error:
            yield Problem(path, str(error))


def _path(field: str) -> str:
    inner = field.removeprefix("template").removeprefix(".")
    return f"metadata.{inner}" if inner.startswith(("labels", "annotations")) else inner
