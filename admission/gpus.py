"""The hook that enforces `gpu_rules` where Kubernetes has no admission policies."""

import itertools
import re
from collections.abc import Collection

import msgspec

from admission import gpu_slips
from admission.problems import MOST_SHOWN, Problem, Problems
from admission.review import Context, Request, Verdict
from pyroclast.api import gpu_rules
from pyroclast.api.meta import Model, Object, ObjectMeta
from pyroclast.api.pod import Named, Resources


class _Container(Model):
    resources: Resources = msgspec.field(default_factory=Resources)
    env: list[Named] = []


class _Spec(Model):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    containers: list[_Container] = []
    init_containers: list[_Container] = []


class GpuPod(Object):
    """A pod or a pod template, as far as the rules read it."""

    spec: _Spec = msgspec.field(default_factory=_Spec)

    @property
    def extended_resources(self) -> set[str]:
        return {
            name
            for each in (*self.spec.containers, *self.spec.init_containers)
            for name, amount in each.resources.limits.items()
            if "/" in name and str(amount) != "0"
        }


def validate(request: Request, context: Context) -> Verdict:
    """An ordinary pod passes with no question to the API server."""
    pod, user, cluster = request.new(GpuPod), request.user_info, context.gpus
    if cluster is None:
        return Verdict()
    forged = list(assignment_problems(pod.metadata, (request.old(Object) or Object()).metadata))
    placed: list[Problem] = []
    created = request.operation == "CREATE" and gpu_rules.NODES_GROUP not in (user.groups or ())
    if created and any(placement_problems(pod, pod.extended_resources)):
        placed = list(placement_problems(pod, cluster.renamed_gpu_resources()))
    if placed and (
        cluster.namespace_labels(request.namespace).get(gpu_rules.EXEMPT) == "allow"
        or cluster.has_right(user, gpu_rules.GPU_OPERATOR)
    ):
        placed = []
    if not (forged or placed) or cluster.has_right(user, gpu_rules.PATCH_NODES):
        slips = gpu_slips.warnings(request.object or {}, cluster) if created else ()
        return Verdict(warnings=list(itertools.islice(slips, MOST_SHOWN)))
    return Verdict([Problem("", str(each)) for each in forged + placed])


def assignment_problems(new: ObjectMeta, old: ObjectMeta) -> Problems:
    for field, keys in gpu_rules.ASSIGNMENTS.items():
        now, before = getattr(new, field), getattr(old, field)
        of_npus = (key for key in now | before if key.startswith(gpu_rules.NPU_ASSIGNMENTS))
        for key in (*keys, *of_npus) if field == "annotations" else keys:
            if now.get(key) != before.get(key):
                yield Problem("", f"{field[:-1]} {key} {gpu_rules.NOT_ASSIGNABLE}")


def placement_problems(pod: GpuPod, renamed: Collection[str]) -> Problems:
    """`renamed` holds the cluster's other names for the resources that count GPUs."""
    spec = pod.spec
    asked = sorted(pod.extended_resources & {*gpu_rules.COUNT_RESOURCES, *renamed})
    if not asked:
        return
    if spec.node_name:
        yield Problem("spec.nodeName", f"a pod that asks for {asked[0]} {gpu_rules.NOT_SCHEDULED}")
    ours = [name for name in gpu_rules.NEED_OUR_SCHEDULER if name in asked]
    if spec.scheduler_name == "default-scheduler" and ours:
        yield Problem("spec.schedulerName", gpu_rules.WRONG_SCHEDULER.format(ours[0]))
    for container in (*spec.containers, *spec.init_containers):
        for variable in container.env:
            if re.match(gpu_rules.LIMIT_VARIABLES, variable.name):
                yield Problem("env", f"{variable.name} {gpu_rules.NOT_LIMITED}")
