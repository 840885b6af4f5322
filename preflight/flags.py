"""The flags and feature gates of Volcano's three programs, against what the installer runs."""

from collections.abc import Callable

from preflight.findings import Finding, Findings, blocker, change
from preflight.programs import Program, Role
from pyroclast.api import limits, names
from pyroclast.api.booleans import parse_bool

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
scheduler-sharding-name sharding-configmap sharding-configmap-namespace
disable-default-scheduler-config
"""
"""Flags that do not affect placement or admission. They tune logs, addresses and speed."""
_FAMILIES_WITHOUT_EFFECT = ("leader-elect", "worker-threads")
_CHECKED_ELSEWHERE = "scheduler-conf admission-conf enabled-admission feature-gates csi-storage"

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
    "scheduler-sharding-mode": ("none", change, "one scheduler uses every node"),
    "controllers": ("*,-sharding-controller", change, "every controller runs, but for sharding"),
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
    "SchedulingGatesQueueAdmission": (False, "pods that wait for their queue get no gate"),
    "ResourceTopology": (True, "Numatopologies count if the numa-aware plugin is listed"),
    "DynamicResourceAllocation": (True, "claims are allocated unless predicates is told not to"),
}
_A_PART_OF_DRA = True, "each part of DRA is on wherever the API server has it on"


def check(program: Program) -> Findings:
    about = program.workload
    for name, values in program.flags.items():
        given = " ".join(f"--{name}={value}" for value in values)
        if name in _SUPPORTED:
            if set(values) != {_SUPPORTED[name]}:
                report = blocker if name in _NEEDED else change
                yield report(about, f"{given} is not in the installer; add it there")
        elif name in _UNSUPPORTED:
            same, report, outcome = _UNSUPPORTED[name]
            if values[-1] != same:
                yield report(about, f"{given} has no equal: {outcome}")
        elif not _harmless(name):
            yield change(about, f"{given} is not known to Pyroclast, and would be dropped")
    yield from _gates(program)
    if program.role is Role.SCHEDULER and program.variable("MULTI_SCHEDULER_ENABLE") == "true":
        yield change(about, "MULTI_SCHEDULER_ENABLE has no equal: one scheduler uses every node")


def _harmless(name: str) -> bool:
    known = f"{_WITHOUT_EFFECT} {_CHECKED_ELSEWHERE}".split()
    return name in known or name.startswith(_FAMILIES_WITHOUT_EFFECT)


def _gates(program: Program) -> Findings:
    for setting in ",".join(program.flags.get("feature-gates", ())).split(","):
        name, _, value = (part.strip() for part in setting.partition("="))
        unknown = (
            _A_PART_OF_DRA if name.startswith("DRA") else (None, "Pyroclast has no feature gates")
        )
        same, outcome = _GATES.get(name, unknown)
        if name and bool(parse_bool(value)) is not same:
            yield change(program.workload, f"feature gate {name}={value} has no equal: {outcome}")
