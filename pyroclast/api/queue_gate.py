"""The scheduling gate that keeps a pod from an autoscaler's eyes while it waits for its queue."""

FEATURE = "SchedulingGatesQueueAdmission"
"""The feature gate that turns it on, in the webhook and in the scheduler."""
GATE = "scheduling.volcano.sh/queue-allocation-gate"
"""The gate's name, and the annotation with which a pod asks for it."""


def asks_for_gate(annotations: dict[str, str]) -> bool:
    return annotations.get(GATE) == "true"
