"""How the demo fails to start. Any operating system can import this."""

from sandbox.errors import SandboxError

USE_EXISTING = (
    "To use a cluster that you have, install Pyroclast there (kubectl apply -f manifests/base.yaml"
    " -f manifests/install.yaml), point KUBECONFIG at it and run: pyroclast demo --existing"
)


class NoControlPlaneError(SandboxError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the control plane cannot run here: {cause}\n{USE_EXISTING}")
