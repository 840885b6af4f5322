"""What would end a wait, as data, and the one place where that is put into words."""

from enum import StrEnum
from functools import lru_cache

from msgspec import Struct

from pyroclast.api import wording
from pyroclast.api.duration import short_duration
from pyroclast.api.quantity import format_amount
from pyroclast.api.references import Ref, named


class Action(StrEnum):
    """`_WORDS` says what each means, and which fields of the `Remedy` it uses."""

    WAIT_FOR_WORK = "WaitForWork"
    WAIT_IN_QUEUE = "WaitForWorkInQueue"
    WAIT_IN_NAMESPACE = "WaitForWorkInNamespace"
    WAIT_FOR_OWN_WORK = "WaitForOwnWork"
    WAIT_TURN = "WaitTurn"
    WAIT_FOR_TERMINATION = "WaitForTermination"
    WAIT_UNTIL = "WaitUntil"
    WAIT_FOR_LOAD = "WaitForLoad"
    WAIT_FOR_ZONE = "WaitForZone"

    UNCORDON = "Uncordon"
    REPAIR_NODES = "RepairNodes"
    TOLERATE = "Tolerate"
    UNCORDON_GPUS = "UncordonGpus"
    RELEASE_NODES = "ReleaseNodes"
    CANCEL_MAINTENANCE = "CancelMaintenance"
    ADD_NODES = "AddNodes"
    ADD_LARGER_NODES = "AddLargerNodes"
    REMOVE_SERVICES = "RemoveServices"
    MOVE_WORK = "MoveWork"
    REMOVE_AHEAD = "RemoveWorkAhead"

    RAISE_CAPABILITY = "RaiseCapability"
    RAISE_GPU_QUOTA = "RaiseGpuQuota"
    RAISE_USER_LIMIT = "RaiseUserLimit"
    RAISE_SHARE = "RaiseShare"
    RAISE_NODE_GROUP_LIMIT = "RaiseNodeGroupLimit"
    RAISE_RESOURCE_QUOTA = "RaiseResourceQuota"
    ALLOW_NODE_GROUPS = "AllowNodeGroups"
    CREATE_QUEUE = "CreateQueue"
    OPEN_QUEUE = "OpenQueue"
    CORRECT_QUEUE = "CorrectQueue"
    ALLOW_NAMESPACE = "AllowNamespace"
    ALLOW_USER = "AllowUser"
    RAISE_TIME_LIMIT = "RaiseTimeLimit"
    USE_CHILD_QUEUE = "UseChildQueue"
    USE_QUEUE = "UseQueue"

    ASK_LESS = "AskLess"
    ASK_LESS_PER_POD = "AskLessPerPod"
    ASK_LESS_PER_GPU = "AskLessPerGpu"
    DROP_RESOURCE = "DropResource"
    FEWER_PODS = "FewerPods"
    LOOSEN_SELECTOR = "LoosenNodeSelector"
    LOOSEN_GPU_SELECTOR = "LoosenGpuSelector"
    LOOSEN_CONSTRAINTS = "LoosenConstraints"
    LOOSEN_TOPOLOGY = "LoosenTopology"
    RAISE_PRIORITY = "RaisePriority"
    DECLARE_RUN_TIME = "DeclareRunTime"
    END_BEFORE_MAINTENANCE = "EndBeforeMaintenance"
    DECLARE_LESS = "DeclareShorterRun"
    CORRECT_TEMPLATE = "CorrectTemplate"
    CHANGE_CLAIM = "ChangeResourceClaim"

    CREATE = "Create"
    CORRECT = "Correct"
    SEE_EVENTS = "SeeEvents"
    CREATE_PODS = "CreatePods"
    LIFT_GATES = "LiftGates"
    NAME_A_TIER = "NameATier"
    CORRECT_HYPERNODES = "CorrectHyperNodes"
    ALLOW_BINDING = "AllowBinding"
    CHANGE_CONFIGURATION = "ChangeConfiguration"
    CHECK_EXTENDER = "CheckExtender"
    READ_LOG = "ReadLog"

    @property
    def is_waiting(self) -> bool:
        """Whether nobody has to do anything."""
        return self in _WAITING


class Remedy(Struct, frozen=True, omit_defaults=True):
    """One thing that would start the work, or else bring out the next reason for its wait."""

    action: Action
    objects: tuple[Ref, ...] = ()
    more: bool = False
    """Whether there are more objects than those listed."""
    resource: str = ""
    amount: int = 0
    """Of the resource, in millicores, millionths of a GPU or units; or else pods or seconds."""
    scale: int = 1
    """For GPU memory, how many MiB a unit is."""
    until: int = 0
    """A Unix time."""


_WAITING = frozenset(
    {
        Action.WAIT_FOR_WORK,
        Action.WAIT_IN_QUEUE,
        Action.WAIT_IN_NAMESPACE,
        Action.WAIT_FOR_OWN_WORK,
        Action.WAIT_TURN,
        Action.WAIT_FOR_TERMINATION,
        Action.WAIT_UNTIL,
        Action.WAIT_FOR_LOAD,
        Action.WAIT_FOR_ZONE,
    }
)
_TAINTS = {
    "node.kubernetes.io/unschedulable": Action.UNCORDON,
    "node.kubernetes.io/not-ready": Action.REPAIR_NODES,
    "node.kubernetes.io/unreachable": Action.REPAIR_NODES,
    "node.kubernetes.io/network-unavailable": Action.REPAIR_NODES,
    "node.kubernetes.io/out-of-service": Action.REPAIR_NODES,
}
_WORDS = {
    Action.WAIT_FOR_WORK: "wait for running work to end",
    Action.WAIT_IN_QUEUE: "wait for work in {objects} to end",
    Action.WAIT_IN_NAMESPACE: "wait for other pods in the namespace to end",
    Action.WAIT_FOR_OWN_WORK: "wait for its user's other work in {objects} to end",
    Action.WAIT_TURN: "wait for the work ahead of it to start",
    Action.WAIT_FOR_TERMINATION: "wait for those pods to terminate",
    Action.WAIT_UNTIL: "wait {period}",
    Action.WAIT_FOR_LOAD: "wait for the load of {objects} to fall",
    Action.WAIT_FOR_ZONE: "wait for the revocable zone of {objects} to open",
    Action.UNCORDON: "uncordon {objects}",
    Action.REPAIR_NODES: "make {objects} ready again",
    Action.TOLERATE: "tolerate or remove {Taint} of {Node}",
    Action.UNCORDON_GPUS: "uncordon {objects} (`pyroclast gpu uncordon`)",
    Action.RELEASE_NODES: "release {objects} from quarantine (`pyroclast node release`)",
    Action.CANCEL_MAINTENANCE: "cancel the maintenance of {objects}",
    Action.ADD_NODES: "add nodes that suit it",
    Action.ADD_LARGER_NODES: "add larger nodes",
    Action.REMOVE_SERVICES: "delete or move {objects}",
    Action.MOVE_WORK: "move {objects} out of its way (`pyroclast defrag` plans that)",
    Action.REMOVE_AHEAD: "have {objects} corrected or deleted",
    Action.RAISE_CAPABILITY: "raise the limit of {objects} to {amount}",
    Action.RAISE_GPU_QUOTA: "raise the GPU quota of {objects} to {amount}",
    Action.RAISE_USER_LIMIT: "raise the per-user limit of {objects} to {amount}",
    Action.RAISE_SHARE: "raise the share of {objects} to {amount}",
    Action.RAISE_NODE_GROUP_LIMIT: "raise the limit of {Queue} in node group {name} to {amount}",
    Action.RAISE_RESOURCE_QUOTA: "raise {objects} to {amount}",
    Action.ALLOW_NODE_GROUPS: "let its queue use the node group of {objects}",
    Action.CREATE_QUEUE: "create {objects}",
    Action.OPEN_QUEUE: "open it (vcctl queue operate -a open -n {name})",
    Action.CORRECT_QUEUE: "have an administrator correct {objects}",
    Action.ALLOW_NAMESPACE: "ask for access to {objects}",
    Action.ALLOW_USER: "ask for access (pyroclast queue set {name} --allow-user USER)",
    Action.RAISE_TIME_LIMIT: "raise the time limit of {objects} to {duration}",
    Action.USE_CHILD_QUEUE: "use a child of {objects}",
    Action.USE_QUEUE: "use {other_queue}",
    Action.ASK_LESS: "ask for at most {amount} in all",
    Action.ASK_LESS_PER_POD: "ask for at most {amount} for each pod",
    Action.ASK_LESS_PER_GPU: "ask for at most {amount} on each GPU",
    Action.DROP_RESOURCE: "remove or correct its request for {resource}",
    Action.FEWER_PODS: "lower minAvailable (minMember) to {number}",
    Action.LOOSEN_SELECTOR: "loosen its node selector or affinity to allow {objects}",
    Action.LOOSEN_GPU_SELECTOR: "allow other types of GPU",
    Action.LOOSEN_CONSTRAINTS: "loosen its pods' constraints",
    Action.LOOSEN_TOPOLOGY: "give its networkTopology a higher tier or the mode soft",
    Action.RAISE_PRIORITY: "give it a higher priority",
    Action.DECLARE_RUN_TIME: "declare a runningEstimate short enough to end before that",
    Action.END_BEFORE_MAINTENANCE: "declare a runningEstimate that ends before the maintenance",
    Action.DECLARE_LESS: "declare a run of at most {duration}",
    Action.CORRECT_TEMPLATE: "change its pod template",
    Action.CHANGE_CLAIM: "change what its ResourceClaims or their templates ask for",
    Action.CREATE: "create {objects}",
    Action.CORRECT: "correct or replace {objects}",
    Action.SEE_EVENTS: "see the events of {objects}",
    Action.CREATE_PODS: "see in their controller's events why the missing pods do not exist",
    Action.LIFT_GATES: "have whatever set those gates lift them",
    Action.NAME_A_TIER: "name a tier that exists (kubectl get hypernodes)",
    Action.CORRECT_HYPERNODES: "define or correct the HyperNodes",
    Action.ALLOW_BINDING: "remove the cause of that error (the bind is tried again)",
    Action.CHANGE_CONFIGURATION: "have an administrator change the scheduler's configuration",
    Action.CHECK_EXTENDER: "if this lasts, have an administrator look at the extender",
    Action.READ_LOG: "if this lasts, have an administrator read the scheduler's log",
}


def for_taint(key: str) -> Action:
    """What gets a pod past a taint. Some taints only stand for the state of their node."""
    return _TAINTS.get(key, Action.TOLERATE)


@lru_cache(maxsize=4096)
def advice_for(remedies: tuple[Remedy, ...]) -> str:
    """As `wait for running work to end, or add nodes that suit it.`"""
    parts = [_WORDS[each.action].format_map(_Blanks(each)) for each in remedies]
    between = "; " if any("," in part for part in parts) else ", "
    return f"{between}or ".join(filter(None, (between.join(parts[:-1]), parts[-1]))) + "."


class _Blanks:
    """Fills in the blanks of `_WORDS`. One that is named for a kind lists only such objects."""

    def __init__(self, remedy: Remedy) -> None:
        self._remedy = remedy

    def __getitem__(self, blank: str) -> str:
        remedy, objects = self._remedy, self._remedy.objects
        match blank:
            case "objects":
                return named(objects, more=remedy.more)
            case "other_queue":
                return " or ".join(named([each]) for each in objects) or "another queue"
            case "name":
                return objects[0].name
            case "amount":
                return _exactly(remedy)
            case "number":
                return str(remedy.amount)
            case "period":
                return wording.period(remedy.amount)
            case "duration":
                return short_duration(remedy.amount)
            case "resource":
                return remedy.resource
        more = remedy.more and blank == objects[-1].kind
        return named((each for each in objects if each.kind == blank), more=more)


def _exactly(remedy: Remedy) -> str:
    """With what to write in the manifest, where the words alone do not tell."""
    resource, value = remedy.resource, remedy.amount
    words = wording.amount(resource, value, remedy.scale)
    if wording.is_ambiguous(resource, value):
        return f"{words} ({resource}: {format_amount(resource, value)})"
    return words
