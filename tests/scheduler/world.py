"""A small world for the engine, in virtual time: it plays the pods' controllers and the kubelets.

A test declares nodes, queues and jobs, lets time pass, and looks at where the pods are.
"""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from itertools import count, islice

import yaml
from msgspec.structs import replace

from pyroclast.api import names, queue_gate, submitter
from pyroclast.api.core import NODES, PRIORITY_CLASSES
from pyroclast.api.job import JOBS
from pyroclast.api.maintenance import MAINTENANCE, Window
from pyroclast.api.meta import moment, parse
from pyroclast.api.pod import PODS, Condition, PodSpec, PodStatus
from pyroclast.api.podgroup import POD_GROUPS, PodGroupStatus
from pyroclast.api.quantity import add_amounts, resource_list
from pyroclast.api.queue import QUEUES
from pyroclast.api.requests import quota_usage
from pyroclast.gpus.annotations import HAMI, VOLCANO
from sandbox.nodes import builder
from scheduler.config.assembly import assemble
from scheduler.config.flags import NO_FLAGS
from scheduler.config.parsing import default_text
from scheduler.devices.vgpu.settings import DeviceConfig
from scheduler.engine.decisions import Bind, ClearAnnotations, Evict, Notice, Release, Ungate
from scheduler.engine.loop import KINDS
from scheduler.runtime.conditions import group_conditions
from tests.e2e.harness import builders

START = 1_800_000_000.0


def conf(*plugins, actions="", without=(), **settings):
    """The default configuration, with more plugins (names or whole entries) and actions."""
    top = yaml.safe_load(default_text())
    extra = [each if isinstance(each, dict) else {"name": each} for each in plugins]
    gone = {*without, *(each["name"] for each in extra)}
    for tier in top["tiers"]:
        tier["plugins"] = [each for each in tier["plugins"] if each["name"] not in gone]
    top["tiers"][-1]["plugins"] += extra
    top["actions"] += f", {actions}" if actions else ""
    top["configurations"] = [{"name": "allocate", "arguments": settings}]
    return yaml.safe_dump(top)


def _new_status(pod, **fields):
    """Kubelet keeps what others have recorded of the pod's claims."""
    return PodStatus(
        resource_claim_statuses=pod.status.resource_claim_statuses,
        extended_resource_claim_status=pod.status.extended_resource_claim_status,
        **fields,
    )


@dataclass
class Job:
    """Its pods are made once it is admitted, and made again whenever one is lost."""

    name: str
    templates: dict
    runs_for: float | None
    done: set = field(default_factory=set)
    started: float | None = None
    finished: float | None = None


class World:
    on_fault = None
    """Unless this is set, an error in the engine or in a plugin is raised."""

    def __init__(self, configuration=None, devices=None, node_selector=None, flags=NO_FLAGS):
        self.now = START
        self.objects = {kind: {} for kind in KINDS}
        self.jobs = {}
        self.decisions = []
        self.records = {}
        self.silent_nodes = set()
        """Nodes whose kubelet does nothing."""
        self.failing_binds = Counter()
        """By pod name, how many more of its binds are refused."""
        self.outage = False
        """Whether those binds fail for an outage, rather than being refused."""
        self.refusals = Counter()
        """By pod name, how many more times its kubelet turns it away."""
        self.unwritable = set()
        """The names of pods that the API server refuses to evict or to annotate."""
        self.terminate_for = 1.0
        self.after_step = lambda: None
        self._configuration = configuration or default_text()
        self._devices = devices or DeviceConfig()
        self._node_selector = node_selector
        self._flags = flags
        self._events = []
        self._serial = count()
        self.restart()
        self.queue("default")

    # Declaring things.

    def put(self, resource, body):
        """Create or replace any object, from its body or its typed form."""
        stored = self.objects.setdefault(resource, {})
        if isinstance(body, dict):
            place = {"namespace": "default"} if resource.namespaced else {}
            body = parse({**body, "metadata": place | body["metadata"]}, resource.model)
        old = stored.get(body.key)
        body.metadata.uid = old.metadata.uid if old else f"uid-{next(self._serial)}"
        body.metadata.creation_timestamp = moment(old.metadata.created if old else self.now)
        stored[body.key] = body
        self.engine.observe(resource, old, body, self.now)
        return body

    def remove(self, resource, name):
        key = f"default/{name}" if resource.namespaced and "/" not in name else name
        self.engine.observe(resource, self.objects[resource].pop(key), None, self.now)

    def node(self, name="node-0", **options):
        return self.put(NODES, builder.node(name, **options))

    def annotate_node(self, name, annotations):
        """An empty value removes the annotation."""
        node = self.objects[NODES][name]
        kept = {k: text for k, text in (node.metadata.annotations | annotations).items() if text}
        self.put(NODES, replace(node, metadata=replace(node.metadata, annotations=kept)))

    def maintain(self, name, *windows):
        """Replace the node's maintenance. Each window's start and end count from `START`."""
        lines = (str(Window(START + start, START + end)) for start, end in windows)
        self.annotate_node(name, {MAINTENANCE: "\n".join(lines)})

    def nodes(self, how_many, **options):
        for index in range(how_many):
            self.node(f"node-{index}", **options)

    def queue(self, name, *, state="Open", annotations=None, **spec):
        metadata = {"name": name, "annotations": annotations}
        return self.put(QUEUES, {"metadata": metadata, "spec": spec, "status": {"state": state}})

    def group(self, name, min_member=1, **fields):
        return self.put(POD_GROUPS, builders.pod_group(name, min_member, **fields))

    def pod(self, name, **options):
        """A bare pod, with the options of `builders.pod`. Give `nodeName` for one that runs."""
        pod = self.put(PODS, builders.pod(name, **options))
        return self._start(pod) if pod.spec.node_name else pod

    def job(
        self, name, replicas=1, *, minimum=None, queue="default", priority=0, runs_for=None,
        estimate=None, tasks=None, group=None, user=None, **template,
    ):  # fmt: skip
        """`tasks` maps roles to (replicas, template options); `group` adds to the PodGroup."""
        templates = {
            f"{name}-{role + '-' if role else ''}{index}": (role, options)
            for role, (how_many, options) in (tasks or {"": (replicas, template)}).items()
            for index in range(how_many)
        }
        minimum, usage = minimum or len(templates), {}
        for _, options in list(templates.values())[:minimum]:
            add_amounts(usage, quota_usage(parse(builders.template(**options)["spec"], PodSpec)))
        spec = {"queue": queue, "minResources": resource_list(usage), **(group or {})}
        if priority:
            spec["priorityClassName"] = f"priority-{priority}"
            if spec["priorityClassName"] not in self.objects[PRIORITY_CLASSES]:
                metadata = {"name": spec["priorityClassName"]}
                self.put(PRIORITY_CLASSES, {"metadata": metadata, "value": priority})
        annotations = {names.TEMPLATE_HASH: repr(list(templates.values()))}
        annotations |= {names.RUNNING_ESTIMATE: f"{estimate}s"} if estimate else {}
        annotations |= {submitter.USER: user} if user else {}
        annotations |= spec.pop("annotations", {})
        self.jobs[name] = Job(name, templates, runs_for)
        self.group(name, minimum, annotations=annotations, **spec)
        return self.jobs[name]

    # Making things happen.

    def run(self, seconds=0.0):
        """Let time pass. With no time, do all that is due now."""
        end = self.now + seconds
        for _ in range(200_000):
            due = self._step()
            upcoming = [at for at in (due, self._events and self._events[0][0]) if at]
            if not upcoming or min(upcoming) > end:
                self.now = end
                return self
            self.now = max(self.now, min(upcoming))
            while self._events and self._events[0][0] <= self.now:
                heapq.heappop(self._events)[2]()
        raise AssertionError("the engine never comes to rest")

    def later(self, seconds, action):
        heapq.heappush(self._events, (self.now + seconds, next(self._serial), action))

    def restart(self, configuration=None):
        """A new engine, which knows only what is stored."""
        self._configuration = configuration or self._configuration
        self.engine = self.new_engine()
        for resource in sorted(self.objects, key=lambda kind: kind in KINDS):
            for each in self.objects[resource].values():
                self.engine.observe(resource, None, each, self.now)
        self.engine.restore(self.records)

    def new_engine(self):
        self.assembled = assemble(
            self._configuration,
            self._devices,
            node_selector=self._node_selector,
            on_fault=self.on_fault,
            flags=self._flags,
        )
        return self.assembled.engine

    def finish(self, name):
        """Every running pod of the job succeeds."""
        for pod in self.pods(name):
            self.end(pod)

    def end(self, pod, phase="Succeeded", reason=""):
        if (pod := self._current(pod)) and pod.spec.node_name and not pod.finished:
            self.put(PODS, replace(pod, status=_new_status(pod, phase=phase, reason=reason)))
            if (job := self._job_of(pod)) and phase == "Succeeded":
                job.done.add(pod.metadata.name)
                if len(job.done) == len(job.templates):
                    job.finished = self.now
                    self.remove(POD_GROUPS, job.name)

    def delete(self, pod):
        pod = self._current(self.get(pod) if isinstance(pod, str) else pod)
        if pod and not pod.terminating:
            self._change(pod, deletion_timestamp=moment(self.now + self.terminate_for))
            self.later(self.terminate_for if pod.spec.node_name else 0, lambda: self._gone(pod))

    # Looking.

    def get(self, pod):
        return self.objects[PODS].get(f"default/{pod}")

    def pods(self, group=None):
        pods = self.objects[PODS].values()
        return [pod for pod in pods if group is None or pod.group_key == f"default/{group}"]

    def bound(self, group=None):
        """By pod name, the node of each bound pod that has not ended and is not going."""
        pods = (pod for pod in self.pods(group) if not (pod.finished or pod.terminating))
        return {pod.metadata.name: pod.spec.node_name for pod in pods if pod.spec.node_name}

    def running(self):
        """By group name, how many such pods it has."""
        keys = (self.get(name).group_key for name in self.bound())
        return dict(Counter(key.partition("/")[2] for key in keys if key))

    def wait(self, group):
        return self.engine.status(f"default/{group}").wait

    def fresh_wait(self, group):
        """Its reason as of now, which the engine would otherwise get round to in a while."""
        with self.engine.parts.current_reasons.of(self.engine.cluster.groups[f"default/{group}"]):
            return self.wait(group)

    def at_rest(self):
        """Whether every admitted job has the pods that it should have."""
        admitted = (
            job for job in self.jobs.values() if not job.finished and self.admitted(job.name)
        )
        return all(name in job.done or self.get(name) for job in admitted for name in job.templates)

    def wanted_pods(self, name):
        templates = self.jobs[name].templates.items()
        return [parse(builders.pod(pod, **options), PODS.model) for pod, (_, options) in templates]

    @property
    def elapsed(self):
        return self.now - START

    def admitted(self, group):
        return self.engine.status(f"default/{group}").admitted

    def decided(self, kind):
        return [decision for decision in self.decisions if isinstance(decision, kind)]

    def evicted(self):
        return sorted(decision.pod.metadata.name for decision in self.decided(Evict))

    # The other actors.

    def _step(self):
        outcome = self.engine.step(self.now)
        self.records |= outcome.records
        self.decisions += outcome.decisions
        self.after_step()
        for decision in (*outcome.decisions, *outcome.writes):
            self.later(0, lambda decision=decision: self._carry_out(decision))
        for key in sorted(outcome.changed_groups):
            self.later(0, lambda key=key: self._report(key))
        for call in outcome.calls:
            self.send(call)
        return outcome.due

    def send(self, call):
        """A subclass plays the server, and calls `engine.replied`."""

    def _carry_out(self, decision):
        match decision:
            case Bind():
                self._bind(decision)
            case ClearAnnotations(pod) if pod.metadata.name in self.unwritable:
                self.later(10, lambda: self.engine.clearing_failed(pod.metadata.uid, self.now))
            case ClearAnnotations(pod, annotations) if self._current(pod):
                self._annotate(self._current(pod), annotations)
            case Evict(pod) if pod.metadata.name in self.unwritable:
                self.later(10, lambda: self.engine.removal_failed(pod.metadata.uid, self.now))
            case Evict(pod) | Release(pod):
                self.delete(pod)
            case Ungate(pod):
                self._ungate(pod)
            case Notice() | ClearAnnotations():
                pass

    def _report(self, key):
        podgroup, status = self.objects[POD_GROUPS].get(key), self.engine.status(key)
        if podgroup is None or status is None:
            return
        conditions = podgroup.status.conditions
        if (wanted := group_conditions(conditions, status, self.now)) != conditions:
            self.put(POD_GROUPS, replace(podgroup, status=PodGroupStatus(conditions=wanted)))
        if status.admitted and (job := self.jobs.get(podgroup.metadata.name)):
            self._make_pods(job, status.pod_limit)

    def _make_pods(self, job, limit):
        for name, (role, options) in islice(job.templates.items(), limit):
            if name not in job.done and not self.get(name):
                body = builders.pod(name, group=job.name, **options)
                body["metadata"]["annotations"][names.TASK_SPEC] = role
                owner = {"apiVersion": JOBS.api_version, "kind": "Job", "controller": True}
                body["metadata"]["ownerReferences"] = [{"name": job.name, **owner}]
                self.put(PODS, body)

    def _ungate(self, pod):
        if pod := self._current(pod):
            self.put(PODS, replace(pod, spec=replace(pod.spec, scheduling_gates=[])))

    def _bind(self, bind):
        if any(patch.body is queue_gate.LIFT for patch in bind.first):
            self._ungate(bind.pod)
        pod, name = self._current(bind.pod), bind.pod.metadata.name
        if pod is None or pod.spec.node_name:
            return
        assert not pod.spec.scheduling_gates
        if self.failing_binds[name] or pod.terminating:
            self.failing_binds[name] = max(0, self.failing_binds[name] - 1)
            self.engine.bind_failed(pod.metadata.uid, "denied", self.now, refused=not self.outage)
            return
        metadata = replace(pod.metadata, annotations=pod.metadata.annotations | bind.annotations)
        pod = replace(pod, metadata=metadata, spec=replace(pod.spec, node_name=bind.node))
        self.put(PODS, pod)
        self.later(0, lambda: self._admit(pod))

    def _admit(self, pod):
        if not (pod := self._current(pod)) or pod.terminating:
            return
        if pod.spec.node_name in self.silent_nodes:
            self.later(5, lambda: self._admit(pod))
        elif self.refusals[pod.metadata.name]:
            self.refusals[pod.metadata.name] -= 1
            self.end(pod, "Failed", "UnexpectedAdmissionError")
            self.later(1, lambda: self._gone(pod))
        else:
            for dialect in (VOLCANO, HAMI):
                if dialect.lure(pod.metadata.annotations):
                    done = {dialect.to_allocate: "", f"{dialect.prefix}bind-phase": "success"}
                    pod = self._annotate(pod, done)
            self._start(pod)

    def _start(self, pod):
        ready = Condition("Ready", "True")
        status = _new_status(pod, phase="Running", start_time=moment(self.now), conditions=[ready])
        pod = self.put(PODS, replace(pod, status=status))
        if job := self._job_of(pod):
            job.started = job.started or self.now
            if job.runs_for is not None:
                self.later(job.runs_for, lambda: self.end(pod))
        return pod

    def _gone(self, pod):
        if self._current(pod):
            self.remove(PODS, pod.key)
            if (job := self._job_of(pod)) and pod.group_key in self.objects[POD_GROUPS]:
                self.later(0.1, lambda: self._report(pod.group_key))
                job.done.discard(pod.metadata.name)

    def _job_of(self, pod):
        job = self.jobs.get((pod.group_key or "").partition("/")[2])
        return job if job and pod.metadata.name in job.templates else None

    def _current(self, pod):
        stored = self.objects[PODS].get(pod.key)
        return stored if stored and stored.metadata.uid == pod.metadata.uid else None

    def _annotate(self, pod, annotations):
        return self._change(pod, annotations=pod.metadata.annotations | annotations)

    def _change(self, pod, **metadata):
        return self.put(PODS, replace(pod, metadata=replace(pod.metadata, **metadata)))
