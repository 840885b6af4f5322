"""ProvisioningRequest: asks cluster-autoscaler for the nodes of a whole gang at once."""

import msgspec

from pyroclast.api.meta import Model, Object, Resource, object_key
from pyroclast.api.pod import Condition, Named
from pyroclast.api.podgroup import POD_GROUPS

ATOMIC_SCALE_UP = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
CLASS_NAME = "autoscaling.x-k8s.io/provisioning-class-name"
MOST_POD_SETS, MOST_PARAMETERS, LONGEST_PARAMETER = 32, 100, 255
POD_REASON = "AwaitingProvisioning"
"""The reason of a waiting pod whose nodes are asked for by a request."""

_ENDINGS = ("Failed", "CapacityRevoked", "BookingExpired")


class RequestedPods(Model):
    pod_template_ref: Named = msgspec.field(default_factory=Named)
    count: int = 0


class ProvisioningRequestSpec(Model):
    provisioning_class_name: str = ""
    parameters: dict[str, str] = {}
    pod_sets: list[RequestedPods] = []


class ProvisioningRequestStatus(Model):
    conditions: list[Condition] = []


class ProvisioningRequest(Object):
    spec: ProvisioningRequestSpec = msgspec.field(default_factory=ProvisioningRequestSpec)
    status: ProvisioningRequestStatus = msgspec.field(default_factory=ProvisioningRequestStatus)

    @property
    def group_key(self) -> str | None:
        """The key of the PodGroup that it was made for. Other programs make requests too."""
        if (owner := self.metadata.controller) and POD_GROUPS.is_target_of(owner):
            return object_key(self.metadata.namespace, owner.name)
        return None

    @property
    def ending(self) -> Condition | None:
        """The condition which says that it will bring no more nodes."""
        true = (each for each in self.status.conditions if each.status == "True")
        return next((each for each in true if each.type in _ENDINGS), None)

    @property
    def answer(self) -> Condition | None:
        """Its condition `Provisioned`. While that is false, the autoscaler keeps trying."""
        return next((each for each in self.status.conditions if each.type == "Provisioned"), None)

    @property
    def is_provisioned(self) -> bool:
        return not self.ending and self.answer is not None and self.answer.status == "True"

    def state(self) -> str:
        """In words, to follow its name."""
        if self.is_provisioned:
            return "is granted, and its nodes are on their way"
        if (condition := self.ending or self.answer) is None:
            return "has yet to be answered by the autoscaler"
        said = ": ".join(filter(None, (condition.reason, condition.message[:200].rstrip("."))))
        opening = "has ended, and will be made again" if self.ending else "is not granted yet"
        return f"{opening} ({said or condition.type})"


PROVISIONING_REQUESTS = Resource(
    "autoscaling.x-k8s.io/v1",
    "ProvisioningRequest",
    "provisioningrequests",
    ProvisioningRequest,
    optional=True,
)
POD_TEMPLATES = Resource("v1", "PodTemplate", "podtemplates", Object)
