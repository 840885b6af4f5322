"""What the client raises beyond `pyroclast.kube.errors`. `KubeError` is the base of them all."""

from pyroclast.kube.errors import KubeError


class InvalidError(KubeError, ValueError):
    """An argument or a field of a manifest is wrong. Nothing was stored."""

    def __init__(self, field: str, problem: str, message: str = "") -> None:
        super().__init__(field, problem, message)
        self.field = field
        """An argument, such as `gpus`, or a path, such as `spec.tasks[0].replicas`."""
        self.problem = problem
        self._message = message

    def __str__(self) -> str:
        """The cluster's own words if it was the cluster that refused."""
        return self._message or f"{self.field}: {self.problem}"
