"""From the options of `run` to an ordinary Volcano Job. Nothing here talks to a cluster."""

import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from pyroclast.api import arrays, limits, names
from pyroclast.api.gpu_pools import GpuPool
from pyroclast.api.job import JOBS, JobAction, JobEvent, JobSpec
from pyroclast.api.meta import Json, parse
from pyroclast.client import frameworks
from pyroclast.client import options as read
from pyroclast.client.errors import InvalidError
from pyroclast.client.gpu_request import gpu_request
from pyroclast.client.options import RunOptions
from pyroclast.client.spec_pod import Pods, literal
from pyroclast.spelling import did_you_mean

SESSION_PATIENCE = 60
"""The seconds for which an interactive Job outlives the last sign of its client."""

_START_ERROR_TIMEOUT = "15m"
_LONGEST_POD_NAME = 63
_LONGEST_STEM = 20
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_MOST_RESTARTS = 1000
_GANG_POLICIES = (
    (JobEvent.POD_EVICTED, JobAction.RESTART_JOB, ""),
    # A pod's peers fail a moment before its eviction is known. The restart then calls this off.
    (JobEvent.POD_FAILED, JobAction.TERMINATE_JOB, "10s"),
)
_SESSION = f"""\
# Holds the pod while its client sends lines. The command is started beside this, by exec.
watch() {{ (sleep {SESSION_PATIENCE}; kill $$) & timer=$!; }}
trap 'exit 0' TERM
watch
while read -r _; do kill "$timer"; watch; done
"""
_SESSION_KEPT = 600
_OPTION_OF_FIELD = {
    "metadata.name": "name",
    "metadata.labels": "labels",
    "spec.queue": "queue",
    "priorityClassName": "priority",
    "activeDeadlineSeconds": "time",
    arrays.ARRAY: "array",
    ".volume": "volumes",
    ".env": "env",
    ".replicas": "nodes",
}


def job_manifest(
    options: RunOptions,
    namespace: str,
    find_pools: Callable[[], Sequence[GpuPool]],
    *,
    interactive: bool = False,
    needs: Callable[[Json], object] = lambda _: None,
) -> Json:
    """`find_pools` is called only if GPUs are wanted. Raises `InvalidError`.

    `needs` is given the ResourceClaimTemplate that the Job names, if it names one.
    """
    command = [literal(word) for word in read.command_words(options.command)]
    wish = read.gpu_wish(options)
    pods, lay_out = Pods.of(options, wish), _layout(options)
    name = _generated_name(command) if options.name is None else options.name
    metadata = _metadata(options, name, namespace)
    spec: Json = {}
    if options.queue is not None:
        spec["queue"] = read.object_name("queue", options.queue, "queue")
    if options.priority is not None:
        spec["priorityClassName"] = read.object_name("priority", options.priority, "PriorityClass")
    if wish:
        pods = replace(pods, gpus=gpu_request(wish, find_pools()))
    work = frameworks.Work(name, command, options.nodes, wish.count if wish else 0, pods)
    spec |= _session(work) if interactive else _batch(lay_out(work))
    _check_name(metadata, parse(spec, JobSpec))
    if pods.gpus and pods.gpus.claim_template:
        needs(pods.gpus.claim_template)
    return {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "metadata": metadata, "spec": spec}


def in_terms_of_options(error: InvalidError) -> InvalidError:
    """The cluster names a field of the Job, which the user never wrote."""
    option = next((name for part, name in _OPTION_OF_FIELD.items() if part in error.field), None)
    return InvalidError(option, error.problem) if option else error


def _layout(options: RunOptions) -> Callable[[frameworks.Work], frameworks.Layout]:
    nodes, framework, known = options.nodes, options.framework, frameworks.LAYOUTS
    if type(nodes) is not int or not 0 < nodes < limits.MAX_REPLICAS:
        raise InvalidError("nodes", f"must be a whole number from 1 to {limits.MAX_REPLICAS - 1}")
    if framework is None:
        return frameworks.plain
    if (name := str(framework).strip().lower()) not in known:
        hint = did_you_mean(name, known) or f"; there are {', '.join(known)}"
        raise InvalidError("framework", f"{name[:40]!r} is not a framework{hint}")
    return known[name]


def _batch(layout: frameworks.Layout) -> Json:
    """A lone pod needs no policy: an evicted one is replaced, and a failed one fails the Job."""
    spec: Json = {"plugins": layout.plugins} if layout.plugins else {}
    if sum(task["replicas"] for task in layout.tasks) > 1:
        spec["maxRetry"] = _MOST_RESTARTS
        spec["policies"] = [_policy(*each) for each in _GANG_POLICIES]
    return spec | {"tasks": layout.tasks}


def _session(work: frameworks.Work) -> Json:
    """The pod ends when its input closes or falls silent, so a lost client holds nothing."""
    command = frameworks.script(_SESSION, *work.command)
    template = work.pods.template(command, stdin=True, stdinOnce=True)
    template["spec"]["terminationGracePeriodSeconds"] = 5
    return {
        "ttlSecondsAfterFinished": _SESSION_KEPT,
        "policies": [_policy(JobEvent.POD_EVICTED, JobAction.TERMINATE_JOB)],
        "tasks": [{"name": "main", "replicas": 1, "template": template}],
    }


def _policy(event: JobEvent, action: JobAction, timeout: str = "") -> Json:
    return {"event": event.value, "action": action.value} | (
        {"timeout": timeout} if timeout else {}
    )


def _metadata(options: RunOptions, name: str, namespace: str) -> Json:
    # The Job's name is also that of a Service, which must begin with a letter.
    if not (isinstance(name, str) and re.fullmatch("[a-z]([-a-z0-9]*[a-z0-9])?", name)):
        rule = "use lower-case letters, digits and -, beginning with a letter"
        raise InvalidError("name", f"{str(name)[:80]!r} is not a name for a Job; {rule}")
    metadata: Json = {"name": name, "namespace": namespace}
    if labels := read.label_values(options.labels):
        metadata["labels"] = labels
    metadata["annotations"] = {names.START_ERROR_TIMEOUT: _START_ERROR_TIMEOUT}
    if options.array is not None:
        metadata["annotations"][arrays.ARRAY] = _array(options.array)
    return metadata


def _array(array: str | range) -> str:
    if isinstance(array, range):
        if not array:
            raise InvalidError("array", "the range is empty")
        low, high = sorted((array[0], array[-1]))
        array = f"{low}-{high}" + (f":{abs(array.step)}" if abs(array.step) > 1 else "")
    if not isinstance(array, str):
        raise InvalidError("array", 'must be a range, or text such as "0-199%8"')
    try:
        arrays.parse(array)
    except arrays.ArrayError as error:
        raise InvalidError("array", str(error)) from None
    return array.strip()


def _generated_name(command: list[str]) -> str:
    """After the script if there is one, as `train-x7k2p`. It is short enough for any Job."""
    script = next((word for word in command if re.fullmatch(r"[\w./-]+\.(py|sh)", word)), None)
    stem = re.sub("[^a-z0-9]+", "-", PurePosixPath(script or command[0]).stem.lower())
    stem = stem.lstrip("-0123456789")[:_LONGEST_STEM].rstrip("-") or "job"
    return f"{stem}-{''.join(secrets.choice(_SUFFIX_LETTERS) for _ in range(5))}"


def _check_name(metadata: Json, spec: JobSpec) -> None:
    if array := metadata["annotations"].get(arrays.ARRAY):
        longest = arrays.longest_name(arrays.parse(array).indexes, spec)
    else:
        endings = (f"-{task.name}-{task.replicas - 1}" for task in spec.tasks)
        longest = _LONGEST_POD_NAME - max(map(len, endings))
    if "ray" in spec.plugins and len(spec.tasks) == 1:
        longest -= len("-head-svc") - len("-head-0")
    if (length := len(metadata["name"])) > longest:
        problem = f"has {length} characters; at most {longest} fit the names of its pods"
        raise InvalidError("name", problem)
