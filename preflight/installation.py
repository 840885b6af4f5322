"""How Volcano is installed: whether the installer would replace all of it and keep its settings."""

from collections.abc import Iterator

from certs.secret import SERVICE
from controllers.hypernode import settings as discovery
from manifests.source import webhooks
from preflight import colocation, flags
from preflight.findings import Finding, Findings, Severity, blocker, change, note
from preflight.programs import DEPLOYMENTS, Program, Role
from preflight.survey import Survey
from pyroclast.api import names
from pyroclast.api.documents import DocumentError, read_settings
from pyroclast.api.meta import Json

_POD_SETTINGS = ("nodeSelector", "affinity", "tolerations", "imagePullSecrets", "hostNetwork")
_HOOK_SETTINGS = ("failurePolicy", "namespaceSelector", "objectSelector", "matchConditions")
_STOCK_HOOKS = (
    "/jobs/mutate",
    "/jobs/validate",
    "/queues/mutate",
    "/queues/validate",
    "/podgroups/validate",
)


def check(survey: Survey) -> Findings:
    for role, name in DEPLOYMENTS.items():
        if not survey.running(role):
            message = f"no workload runs Volcano's {role}, so its settings were not checked"
            yield Finding(Severity.CHANGE, message, (f"Deployment {name}",))
    for program in survey.programs:
        if program.role is Role.AGENT:
            yield from colocation.check(survey, program)
        else:
            yield from _placement(program)
            yield from flags.check(program)
    yield from _webhooks(survey)
    for program in survey.running(Role.ADMISSION):
        yield from _admission(survey, program)
    for program in survey.running(Role.CONTROLLERS):
        yield from _discovery(survey, program)


def _placement(program: Program) -> Findings:
    about, meta = program.workload, program.workload["metadata"]
    replaced = ("Deployment", names.SYSTEM_NAMESPACE, DEPLOYMENTS.get(program.role))
    if program.role in DEPLOYMENTS and (about["kind"], meta["namespace"], meta["name"]) != replaced:
        message = f"the installer replaces only {replaced[1]}/{replaced[2]}, so this one would go "
        yield blocker(about, message + "on running; delete it too")
    own = [name for name in _POD_SETTINGS if program.pod.get(name)]
    own += ["replicas"] if about["spec"].get("replicas", 1) > 1 else []
    if own:
        yield change(about, f"the installer does not carry over its {', '.join(own)}")
    if release := meta.get("annotations", {}).get("meta.helm.sh/release-name"):
        message = f"Helm installed it. Never uninstall or roll back the release {release}: "
        yield note(about, message + "that deletes the CRDs, and with them every Job")


def _calls_volcano(survey: Survey) -> Iterator[Json]:
    services = {SERVICE, *(p.flag("webhook-service-name") for p in survey.running(Role.ADMISSION))}
    prefixes = tuple(f"{name}-" for name in services if name)
    for each in survey.webhooks:
        called = {hook["clientConfig"].get("service", {}).get("name") for hook in _hooks(each)}
        if called & services or each["metadata"]["name"].startswith(prefixes):
            yield each


def _webhooks(survey: Survey) -> Findings:
    applied = {each["metadata"]["name"]: each for each in webhooks.configurations()}
    optional = [webhooks.configuration(each)["metadata"]["name"] for each in webhooks.OPTIONAL]
    for stored in _calls_volcano(survey):
        name = stored["metadata"]["name"]
        if name in applied:
            ours, *_ = _hooks(applied[name])
            for setting in _HOOK_SETTINGS:
                if any(
                    hook.get(setting) and hook[setting] != ours.get(setting)
                    for hook in _hooks(stored)
                    if not hook["name"].endswith(".pyroclast.io")
                ):
                    yield change(stored, f"the installer does not carry over its {setting}")
        elif name in optional:
            message = "it stays and Pyroclast answers it, but during the takeover it refuses all "
            yield note(stored, message + "that it covers")
        else:
            message = "the installer does not replace it, and nothing would answer it; delete it"
            yield blocker(stored, message)


def _hooks(configuration: Json) -> list[Json]:
    return list(configuration.get("webhooks", ()))


def _admission(survey: Survey, program: Program) -> Findings:
    enabled = program.flag("enabled-admission")
    if enabled and (off := [path for path in _STOCK_HOOKS if path not in enabled]):
        yield change(program.workload, f"the installer turns on {', '.join(off)}")
    config_map, text = survey.file_of(program) or ({}, "")
    try:
        settings = read_settings(text)
    except DocumentError:
        return  # Volcano cannot read it either
    in_force = not enabled or "/pods/mutate" in enabled
    if in_force and settings.get("resourceGroups"):
        message = "its resourceGroups would no longer steer pods: the installer does not mount it. "
        yield blocker(config_map, message + "Use the chart's admission_config_override")


def _discovery(survey: Survey, program: Program) -> Findings:
    config_map, text = survey.file_of(program) or ({}, "")
    try:
        settings = discovery.read_settings(text)
    except discovery.SettingsError as error:
        yield blocker(config_map, f"its network discovery would be refused: {error}")
        return
    for source in settings.unsupported:
        message = f"discovery from {source} is not built, so its HyperNodes would go stale"
        yield blocker(config_map, message)
    if settings.layouts and config_map["metadata"]["name"] != discovery.CONFIG_MAP:
        yield blocker(config_map, f"discovery is read only from {discovery.CONFIG_MAP}; copy it")
