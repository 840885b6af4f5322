"""The scheduling gate that keeps a pod from an autoscaler's eyes while it waits for its queue."""

from pyroclast.api.pod import Pod

FEATURE = "SchedulingGatesQueueAdmission"
"""The feature gate that turns it on, in the webhook and in the scheduler."""
GATE = "scheduling.volcano.sh/queue-allocation-gate"
"""The gate's name, and the annotation with which a pod asks for it."""
LIFT = {"spec": {"schedulingGates": None}}
"""The patch for a pod that has no other gate. None can be added to a pod later."""


def asks_for_gate(annotations: dict[str, str]) -> bool:
    return annotations.get(GATE) == "true"


def has_only_the_gate(pod: Pod) -> bool:
    """Whether the scheduler may lift all of its gates."""
    gates = pod.spec.scheduling_gates
    return len(gates) == 1 and gates[0].name == GATE and asks_for_gate(pod.metadata.annotations)
