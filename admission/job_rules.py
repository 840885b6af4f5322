"""The rules for a Job's spec that need nothing but the spec, with its defaults filled in.

Paths start inside the spec, which may be a Job's, a CronJob's or a JobTemplate's.
"""

import msgspec

from admission.problems import (
    LABEL_LENGTH,
    Problem,
    Problems,
    cycles,
    dns_label,
    dns_subdomain,
    one_of,
    quoted,
    repeats,
    under,
)
from pyroclast.api import job_plugins, limits
from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.job import JobAction, JobEvent, JobSpec, JobVolume, Policy, Task
from pyroclast.api.meta import parse
from pyroclast.api.pod import PodTemplate
from pyroclast.api.podgroup import NetworkTopology
from pyroclast.api.quantity import QuantityError, amount

_TOPOLOGY_POLICIES = ("none", "best-effort", "restricted", "single-numa-node")


def size_problems(spec: JobSpec) -> Problems:
    """The stated limits. Check them first: the other rules take time in proportion."""
    if len(spec.tasks) > limits.MAX_TASKS:
        yield Problem("tasks", f"has {len(spec.tasks)} tasks; the limit is {limits.MAX_TASKS}")
    elif spec.total_replicas > limits.MAX_REPLICAS:
        largest = max(range(len(spec.tasks)), key=lambda index: spec.tasks[index].replicas)
        yield Problem(
            f"tasks[{largest}].replicas",
            f"brings the Job to {spec.total_replicas} pods; the limit is {limits.MAX_REPLICAS}",
        )


def spec_problems(spec: JobSpec, job_name: str) -> Problems:
    if not spec.tasks:
        yield Problem("tasks", "needs at least one task")
    yield from count_problems(spec, job_name)
    yield from dns_subdomain("queue", spec.queue)
    yield from _duration("runningEstimate", spec.running_estimate)
    yield from topology_problems("networkTopology", spec.network_topology)
    yield from _policies("policies", spec.policies)
    yield from _plugins(spec)
    yield from _volumes(spec.volumes)
    names = [task.name for task in spec.tasks]
    yield from repeats(((f"tasks[{i}].name", name) for i, name in enumerate(names)), "the name")
    for index, task in enumerate(spec.tasks):
        yield from under(f"tasks[{index}]", _task(task, names))
    yield from cycles("tasks", {t.name: t.depends_on.name for t in spec.tasks if t.depends_on})


def count_problems(spec: JobSpec, job_name: str) -> Problems:
    """The rules on the fields that an update may change."""
    if spec.priority_class_name:
        yield from dns_subdomain("priorityClassName", spec.priority_class_name)
    total = spec.total_replicas
    if spec.min_available > total:
        message = f"{spec.min_available} is more than the tasks' {total} replicas"
        yield Problem("minAvailable", message)
    for index, task in enumerate(spec.tasks):
        yield from under(f"tasks[{index}]", _counts(task, job_name))


def topology_problems(field: str, topology: NetworkTopology | None) -> Problems:
    if topology and topology.highest_tier_allowed is not None and topology.highest_tier_name:
        yield Problem(field, "set highestTierAllowed or highestTierName, not both")


def _counts(task: Task, job_name: str) -> Problems:
    if task.replicas < 0:
        yield Problem("replicas", "must not be negative")
    elif task.minimum > task.replicas:
        yield Problem("minAvailable", f"{task.minimum} is more than its {task.replicas} replicas")
    last_pod = f"{job_name}-{task.name}-{max(task.replicas - 1, 0)}"
    if len(last_pod) > LABEL_LENGTH:
        excess = len(last_pod) - LABEL_LENGTH
        message = f"pod name {quoted(last_pod)} is {excess} over the limit of 63 characters"
        yield Problem("name", f"{message}; shorten the Job's name or the task's")
    if partitions := task.partition_policy:
        size = partitions.partition_size
        if task.replicas != (whole := partitions.total_partitions * size):
            yield Problem("replicas", f"must be totalPartitions x partitionSize, which is {whole}")
        if (least := partitions.min_partitions * size) > 0 and task.minimum != least:
            message = f"must be minPartitions x partitionSize, which is {least}"
            yield Problem("minAvailable", message)


def _task(task: Task, names: list[str]) -> Problems:
    yield from dns_label("name", task.name)
    yield from _policies("policies", task.policies)
    if task.partition_policy:
        topology = task.partition_policy.network_topology
        yield from topology_problems("partitionPolicy.networkTopology", topology)
    if task.depends_on:
        for index, name in enumerate(task.depends_on.name):
            yield from one_of(f"dependsOn.name[{index}]", name, "task", names)
        if iteration := task.depends_on.iteration:
            yield from one_of("dependsOn.iteration", iteration, "iteration", ("any", "all"))
    if task.topology_policy:
        yield from one_of("topologyPolicy", task.topology_policy, "policy", _TOPOLOGY_POLICIES)
    if task.topology_policy in _TOPOLOGY_POLICIES[1:]:
        yield from _whole_cpus(task)


def _whole_cpus(task: Task) -> Problems:
    try:
        pod = parse(task.template, PodTemplate).spec
        lists = {"containers": pod.containers, "initContainers": pod.init_containers}
        for key, containers in lists.items():
            for index, container in enumerate(containers):
                asked = container.resources.limits | container.resources.requests
                millicores = amount("cpu", asked.get("cpu", 0))
                if millicores <= 0 or millicores % 1000:
                    field = f"template.spec.{key}[{index}].resources.requests.cpu"
                    yield Problem(field, "must be a whole number of CPUs under a topologyPolicy")
    except (msgspec.ValidationError, QuantityError):
        return  # the API server's check of the template names the fault


def _duration(field: str, text: str) -> Problems:
    try:
        if text and parse_duration(text) < 0:
            yield Problem(field, "must not be negative")
    except DurationError as error:
        yield Problem(field, str(error))


def _policies(field: str, policies: list[Policy]) -> Problems:
    events: list[tuple[str, str]] = []
    codes: list[tuple[str, str]] = []
    for index, policy in enumerate(policies):
        here = f"{field}[{index}]"
        yield from under(here, _policy(policy))
        events += [(here, event) for event in dict.fromkeys(policy.all_events)]
        if policy.exit_code is not None:
            codes.append((here, str(policy.exit_code)))
    yield from repeats(events, "event")
    yield from repeats(codes, "exit code")
    named = {event for _, event in events}
    if JobEvent.ANY in named and len(named) > 1:
        yield Problem(field, "'*' covers every event, so no other event may be listed")


def _policy(policy: Policy) -> Problems:
    if bool(policy.all_events) == (policy.exit_code is not None):
        yield Problem("", "needs either events or an exitCode, and not both")
    if policy.exit_code == 0:
        yield Problem("exitCode", "0 is success, not a failure; use the event TaskCompleted")
    if policy.event:
        yield from one_of("event", policy.event, "event", list(JobEvent))
    for index, event in enumerate(policy.events):
        yield from one_of(f"events[{index}]", event, "event", list(JobEvent))
    yield from one_of("action", policy.action, "action", list(JobAction))
    yield from _duration("timeout", policy.timeout)


def _plugins(spec: JobSpec) -> Problems:
    tasks = [task.name for task in spec.tasks]
    for name, arguments in spec.plugins.items():
        field = f"plugins.{name}"
        if name not in job_plugins.PLUGIN_NAMES:
            yield from one_of(field, name, "plugin", job_plugins.PLUGIN_NAMES)
            continue
        try:
            settings = job_plugins.parse_arguments(name, arguments)
        except job_plugins.ArgumentError as error:
            yield Problem(f"{field}[{error.index}]", str(error))
            continue
        if isinstance(settings, job_plugins.MpiArguments):
            yield from one_of(field, settings.master, "master task", tasks)
        elif isinstance(settings, job_plugins.RayArguments):
            yield from one_of(field, settings.head, "head task", tasks)


def _volumes(volumes: list[JobVolume]) -> Problems:
    paths = ((f"volumes[{i}].mountPath", volume.mount_path) for i, volume in enumerate(volumes))
    yield from repeats(paths, "the path")
    for index, volume in enumerate(volumes):
        here = f"volumes[{index}]"
        if not volume.mount_path or ":" in volume.mount_path:
            yield Problem(f"{here}.mountPath", "must be a path without ':'")
        if bool(volume.volume_claim_name) == (volume.volume_claim is not None):
            yield Problem(here, "needs either volumeClaimName or volumeClaim, and not both")
        elif volume.volume_claim_name:
            yield from dns_subdomain(f"{here}.volumeClaimName", volume.volume_claim_name)
