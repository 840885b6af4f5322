"""A world whose queue `team` limits claimed devices."""

from pyroclast.api.meta import parse
from pyroclast.api.pod import PodTemplate
from pyroclast.api.stages import FIRST_STAGE, Stage, encode_stages
from scheduler.runtime.queue_use import QueueUse
from tests.e2e.harness import builders
from tests.scheduler.claim_world import ClaimWorld
from tests.scheduler.devices.dra.allocator.objects import DRIVER, device, option, selectors
from tests.scheduler.engine.queueing.oracle import CheckedWorld

QUOTA, PER_USER = "pyroclast.io/gpu-quota", "pyroclast.io/per-user"
EITHER = {
    "name": "gpu",
    "firstAvailable": [{"name": each, **option(of=each)} for each in ("h100", "a10")],
}


def gpus(model, count):
    return [device(f"{model.lower()}-{at}", model=model) for at in range(count)]


class QuotaWorld(CheckedWorld, ClaimWorld):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        for model in ("H100", "A10"):
            test = f"device.attributes['{DRIVER}'].?model.orValue('') == '{model}'"
            self.device_class(model.lower(), selectors=selectors(test))

    def submit(self, name, claims=(), replicas=1, *, queue="team", limits=None, **more):
        """With the annotation by which the Job controller describes its first pods."""
        asks = {"resourceClaims": list(claims), "limits": limits or {}}
        stage = Stage("main", replicas, parse(builders.template(**asks), PodTemplate))
        group = {"annotations": {FIRST_STAGE: encode_stages([stage])}}
        return self.job(name, replicas, queue=queue, group=group, **asks, **more)

    def started(self):
        return sorted(self.running())

    def whole_gpus(self, queue="team"):
        cluster = self.engine.cluster
        use = QueueUse().of(cluster, cluster.queues.by_name[queue])
        return use.gpus if use else {}

    def models_of(self, job):
        names = (pod.metadata.name for pod in self.pods(job))
        return sorted(
            d.split("/")[1].split("-")[0] for name in names for d in self.devices_of(name)
        )
