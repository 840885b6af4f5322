"""What shards need carried over: the controllers, their ConfigMap, and the agent scheduler."""

from controllers import selection
from controllers.sharding.settings import SettingsError, read_settings
from manifests.source import agent_scheduler
from preflight import flags
from preflight.findings import Findings, blocker, change
from preflight.programs import Program, Role
from preflight.survey import Survey, sharding_source_of
from pyroclast.api import names
from pyroclast.api.documents import DocumentError, read_documents
from pyroclast.api.meta import object_key
from pyroclast.api.nodeshard import AGENT_SCHEDULER_NAME, SHARDING_CONFIG_MAP
from pyroclast.process.options import words_in


def check(survey: Survey) -> Findings:
    for program in survey.running(Role.CONTROLLERS):
        yield from _controllers(survey, program)
    for program in survey.running(Role.SCHEDULER):
        yield from _mode(program, names.SCHEDULER_NAME)
    for program in survey.running(Role.AGENT_SCHEDULER):
        yield from _agent_scheduler(survey, program)
        yield from _mode(program, AGENT_SCHEDULER_NAME)


def _controllers(survey: Survey, program: Program) -> Findings:
    words = words_in(program.flags.get("controllers", ()))
    about, given = program.workload, f"--controllers={','.join(words)}"
    try:
        chosen = selection.select(words)
    except ValueError as error:
        yield change(about, f"{given} has no equal: {error}")
        return
    unnamed = chosen.difference(word.lstrip("+") for word in words)
    if words and "*" not in words and unnamed:
        yield change(about, f"{given} would not turn off the controllers that it does not name")
    if selection.SHARDING in chosen:
        yield blocker(about, flags.missing(program, given))
        yield from _sharding(survey, program)
    elif chosen != selection.DEFAULT:
        yield change(about, flags.missing(program, given))


def _sharding(survey: Survey, program: Program) -> Findings:
    namespace, name = sharding_source_of(program)
    if (namespace, name) != (names.SYSTEM_NAMESPACE, SHARDING_CONFIG_MAP):
        given = f"--sharding-configmap={name} --sharding-configmap-namespace={namespace}"
        yield blocker(program.workload, flags.missing(program, given))
    for flag in flags.SHARDING_SETTINGS:
        if flag in program.flags:
            yield change(program.workload, f"--{flag} has no equal: set it in the ConfigMap {name}")
    if config_map := survey.config_maps.get(object_key(namespace, name)):
        try:
            read_settings(config_map.get("data", {}))
        except SettingsError as error:
            yield blocker(config_map, f"the sharding controller would refuse it: {error}")


def _mode(program: Program, usual_name: str) -> Findings:
    """Volcano's default for the shard's name is fixed. Ours is the first scheduler name."""
    mode = program.flag("scheduler-sharding-mode")
    if mode in ("", "none"):
        return
    given = f"--scheduler-sharding-mode={mode}"
    shard = program.flag("scheduler-sharding-name") or usual_name
    if shard != program.flags.get("scheduler-name", [usual_name])[0].partition(",")[0]:
        given += f" --scheduler-sharding-name={shard}"
    yield blocker(program.workload, flags.missing(program, given))


def _agent_scheduler(survey: Survey, program: Program) -> Findings:
    message = "the installer would leave Volcano's agent scheduler running; delete it, and apply "
    yield change(program.workload, message + flags.AGENT_SCHEDULER_FILE)
    config_map, text = survey.file_of(program) or ({}, "")
    if config_map and not _is_stock(text):
        message = "has another configuration; copy this one into it"
        yield change(config_map, f"{flags.AGENT_SCHEDULER_FILE} {message}")


def _is_stock(text: str) -> bool:
    try:
        return read_documents(text) == read_documents(agent_scheduler.CONFIGURATION)
    except DocumentError:
        return False
