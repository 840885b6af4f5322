"""Volcano's colocation agent, which the installer leaves running, against Pyroclast's."""

from colocation import config
from preflight.findings import Findings, change, note
from preflight.programs import Program
from preflight.survey import Survey

_CARRIED_OVER = (
    "supported-features",
    "kube-cgroup-root",
    "oversubscription-ratio",
    "include-system-usage",
    "extend-resource-cpu-name",
    "extend-resource-memory-name",
)


def check(survey: Survey, program: Program) -> Findings:
    flags = " ".join(
        f"--{name}" if name == "include-system-usage" else f"--{name}={value}"
        for name in _CARRIED_OVER
        for value in program.flags.get(name, ())
        if value != "false"
    )
    message = "the installer leaves this agent running. To replace it, delete it and apply "
    message += "manifests/agent.yaml" + (f", with {flags} added" if flags else "")
    yield note(program.workload, message)
    if stored := survey.file_of(program):
        try:
            config.for_node(stored[1], {})
        except config.ConfigError as error:
            yield change(stored[0], f"Pyroclast's agent would refuse it: {error}")
