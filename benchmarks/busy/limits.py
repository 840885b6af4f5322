"""The limits of the scenario `limits`, and a check on them that is counted from the pods."""

from collections import Counter

from benchmarks.busy.workload import NODES_PER_RACK, Gang
from benchmarks.report import BenchmarkError
from pyroclast.api import policy

MODELS = ("H100", "A10")
_QUOTA = 64
_GPUS_OF_A_USER = 64
_JOBS_OF_A_USER = 10

OF_A_QUEUE = {policy.GPU_QUOTA: ",".join(f"{model}={_QUOTA}" for model in MODELS)}
OF_THE_ROOT = {policy.PER_USER: f"gpus={_GPUS_OF_A_USER},running={_JOBS_OF_A_USER}"}


def model_of(node: int) -> str:
    return MODELS[node // NODES_PER_RACK % len(MODELS)]


class LimitAudit:
    def __init__(self) -> None:
        self.in_force = False
        """The gangs that first fill the cluster may be beyond the limits."""
        self._gpus: Counter[object] = Counter()
        self._pods: Counter[str] = Counter()
        self._jobs: Counter[str] = Counter()

    def count(self, gang: Gang, node: int, sign: int) -> None:
        """Raises if a pod that starts passes a limit."""
        quota = gang.queue, model_of(node)
        self._gpus[quota] += sign * gang.gpus
        self._gpus[gang.user] += sign * gang.gpus
        had_pods = self._pods[gang.name] > 0
        self._pods[gang.name] += sign
        self._jobs[gang.user] += (self._pods[gang.name] > 0) - had_pods
        within = (
            self._gpus[quota] <= _QUOTA
            and self._gpus[gang.user] <= _GPUS_OF_A_USER
            and self._jobs[gang.user] <= _JOBS_OF_A_USER
        )
        if self.in_force and sign > 0 and not within:
            raise BenchmarkError(f"{gang.name} passes a limit of its queue or of its user")
