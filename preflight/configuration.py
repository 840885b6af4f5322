"""The scheduler's configuration: what Pyroclast would refuse or skip of it."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from manifests.source.workloads import SCHEDULER_CONFIG_KEY, SCHEDULER_CONFIG_MAP
from preflight import scheduling
from preflight.findings import Findings, blocker, change
from preflight.programs import Program, Role
from preflight.survey import Survey, source_of
from pyroclast.api.meta import Json
from pyroclast.api.storage import CSI_DRIVERS
from scheduler.config.arguments import ConfigurationError
from scheduler.config.assembly import assemble
from scheduler.config.parsing import parse_configuration

_LINE = re.compile(r"^line \d+: ")
_SWITCHES_OF_ANY = ("JobOrder", "TaskOrder", "QueueOrder", "Predicate", "NodeOrder")
_SWITCHES_OF_EVICTION = ("Preemptable", "Reclaimable")
_SWITCHES_OF_ONE = {"gang": "JobReady", "nodegroup": "Allocatable", "overcommit": "JobEnqueued"}


def check(survey: Survey) -> Findings:
    for program in survey.running(Role.SCHEDULER):
        for body, driver in survey.each(CSI_DRIVERS):
            if driver.spec.storage_capacity and program.flag("csi-storage") != "true":
                yield change(body, "its storage capacity would count in placement")
        if found := survey.file_of(program):
            yield from _place(program, found[0])
            yield from check_text(survey, *found)
        else:
            message = "its configuration is in no ConfigMap, so it was not checked; put it in "
            yield blocker(program.workload, message + SCHEDULER_CONFIG_MAP)


def _place(program: Program, about: Json) -> Findings:
    if source_of(program) != (SCHEDULER_CONFIG_MAP, SCHEDULER_CONFIG_KEY):
        where = f"{SCHEDULER_CONFIG_KEY} in {SCHEDULER_CONFIG_MAP}"
        yield blocker(about, f"the installer reads only {where}; copy it there")


def check_text(survey: Survey, about: Json, text: str) -> Findings:
    """The scheduler stops at a file's first fault, so each part is also tried on its own."""
    for candidate in (text, *_parts(text)):
        try:
            for warning in assemble(candidate).warnings:
                yield change(about, _LINE.sub("", warning))
        except ConfigurationError as error:
            yield blocker(about, f"the scheduler would not start: {_LINE.sub('', str(error))}")
    try:
        configuration = parse_configuration(text)
    except ConfigurationError:
        return
    for entry in configuration.plugins:
        heeded = (*_SWITCHES_OF_ANY, *_SWITCHES_OF_EVICTION, _SWITCHES_OF_ONE.get(entry.name))
        for switch, on in sorted(entry.switches.items()):
            if not on and switch not in (*heeded, "Hierarchy"):
                yield change(about, f"{entry.name}: turning {switch} off would have no effect")
    yield from scheduling.check(survey, about, configuration)


def _parts(text: str) -> Iterator[str]:
    """Least configurations, each with one action, plugin or action's arguments of `text`."""
    try:
        whole = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        return
    actions = whole.get("actions") if isinstance(whole, dict) else None
    listed = actions.split(",") if isinstance(actions, str) else []
    plugins = [each for tier in _list(whole, "tiers") for each in _list(tier, "plugins")]
    parts: list[Json] = [
        *({"actions": f"allocate,{each}"} for each in listed),
        *({"tiers": [{"plugins": [each]}]} for each in plugins),
        *({"configurations": [each]} for each in _list(whole, "configurations")),
    ]
    for part in parts:
        yield yaml.safe_dump({"actions": "allocate"} | part, sort_keys=False)


def _list(parent: Any, key: str) -> list[Any]:
    found = parent.get(key) if isinstance(parent, dict) else None
    return found if isinstance(found, list) else []
