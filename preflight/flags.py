"""The flags and feature gates of Volcano's programs, against what the installer runs."""

from collections.abc import Callable

from preflight.findings import Finding, Findings, blocker, change
from preflight.programs import Program, Role
from pyroclast.api import limits, names, queue_gate
from pyroclast.api.nodeshard import AGENT_SCHEDULER_NAME
from pyroclast.process import feature_gates

_WITHOUT_EFFECT = """
add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size
log-flush-frequency logtostderr one-output skip-headers skip-log-headers stderrthreshold v vmodule
legacy-stderr-threshold-behavior alsologtostderrthreshold
ca-cert-file tls-cert-file tls-private-key-file port listen-address healthz-address
enable-healthz enable-metrics enable-pprof graceful-shutdown-time
webhook-namespace webhook-service-name lock-object-namespace
kube-api-qps kube-api-burst max-requeue-num resync-period resource-sync-timeout schedule-period
node-worker-threads gate-removal-worker-num cache-dumper cache-dump-dir
minimum-feasible-nodes minimum-percentage-nodes-to-find percentage-nodes-to-find
scheduler-worker-count disable-default-scheduler-config
"""
"""Flags that do not affect placement or admission. They tune logs, addresses and speed."""
_FAMILIES_WITHOUT_EFFECT = ("leader-elect", "worker-threads")
_CHECKED_ELSEWHERE = """
scheduler-conf admission-conf enabled-admission feature-gates csi-storage controllers
scheduler-sharding-mode scheduler-sharding-name sharding-configmap sharding-configmap-namespace
"""
SHARDING_SETTINGS = ("scheduler-configs", "shard-sync-period", "enable-node-event-trigger")
"""Flags of Volcano's sharding controller for which Pyroclast's has only the ConfigMap."""
AGENT_SCHEDULER_FILE = "manifests/agent-scheduler.yaml"

_SUPPORTED = {
    "scheduler-name": names.SCHEDULER_NAME,
    "node-selector": "",
    "kubeconfig": "",
    "master": "",
    "inherit-owner-annotations": "true",
    "max-queue-depth": str(limits.DEFAULT_QUEUE_DEPTH),
    "enable-root-queue-protection": "true",
    "enable-queue-allocated-pods-check": "false",
}
"""Flags that Pyroclast has too, with their defaults."""
_NEEDED = ("scheduler-name", "node-selector", "kubeconfig", "master")

_UNSUPPORTED: dict[str, tuple[str, Callable[..., Finding], str]] = {
    "default-queue": (names.DEFAULT_QUEUE, change, "work with no queue goes to the queue default"),
    "priority-class": ("true", change, "PriorityClasses count if the priority plugin is listed"),
    "plugins-dir": ("", blocker, "Go plugins cannot be loaded"),
    "ignored-provisioners": ("", change, "the volumes of every provisioner count"),
    "webhook-url": ("", change, "the webhook is reached through its Service"),
}
"""Flags that Pyroclast lacks: the value that matches its behaviour, and what to report if not."""

_GATES = {
    "WorkLoadSupport": (True, "plain workloads always get PodGroups"),
    "VolcanoJobSupport": (True, "Jobs are always run"),
    "CronVolcanoJobSupport": (True, "CronJobs are always run"),
    "PodDisruptionBudgetsSupport": (True, "PodDisruptionBudgets always protect pods"),
    "QueueCommandSync": (True, "Commands always open and close queues"),
    "PriorityClass": (True, "PriorityClasses count if the priority plugin is listed"),
    "CSIStorage": (True, "a CSI driver's storage capacity always counts"),
    "ResourceTopology": (True, "Numatopologies count if the numa-aware plugin is listed"),
    "DynamicResourceAllocation": (True, "claims are allocated unless predicates is told not to"),
}
_A_PART_OF_DRA = True, "each part of DRA is on wherever the API server has it on"


def check(program: Program) -> Findings:
    about, defaults = program.workload, _SUPPORTED
    if program.role is Role.AGENT_SCHEDULER:
        defaults = defaults | {"scheduler-name": AGENT_SCHEDULER_NAME}
    for name, values in program.flags.items():
        given = " ".join(f"--{name}={value}" for value in values)
        if name in defaults:
            if set(values) != {defaults[name]}:
                report = blocker if name in _NEEDED else change
                yield report(about, missing(program, given))
        elif name in _UNSUPPORTED:
            same, report, outcome = _UNSUPPORTED[name]
            if values[-1] != same:
                yield report(about, f"{given} has no equal: {outcome}")
        elif not _harmless(name):
            yield change(about, f"{given} is not known to Pyroclast, and would be dropped")
    yield from _gates(program)
    if program.role is Role.SCHEDULER and program.variable("MULTI_SCHEDULER_ENABLE") == "true":
        yield change(about, "MULTI_SCHEDULER_ENABLE has no equal: use NodeShards")


def missing(program: Program, given: str) -> str:
    """What to say of flags that Pyroclast has, but is not installed with."""
    place = AGENT_SCHEDULER_FILE if program.role is Role.AGENT_SCHEDULER else "the installer"
    return f"{given} is not in {place}; add it there"


def _harmless(name: str) -> bool:
    known = f"{_WITHOUT_EFFECT} {_CHECKED_ELSEWHERE}".split()
    return name in (*known, *SHARDING_SETTINGS) or name.startswith(_FAMILIES_WITHOUT_EFFECT)


def _gates(program: Program) -> Findings:
    try:
        gates = feature_gates.parse(program.flags.get("feature-gates", ()))
    except ValueError:
        return  # Volcano does not start either
    if feature_gates.has_queue_gate(gates) and program.role in (Role.SCHEDULER, Role.ADMISSION):
        given = f"{feature_gates.FLAG}={queue_gate.FEATURE}=true"
        yield blocker(program.workload, missing(program, given))
    for name, value in gates.items():
        unknown = _A_PART_OF_DRA if name.startswith("DRA") else (None, "it would have no effect")
        same, outcome = _GATES.get(name, unknown)
        if name != queue_gate.FEATURE and value is not same:
            setting = f"{name}={str(value).lower()}"
            yield change(program.workload, f"feature gate {setting} has no equal: {outcome}")
