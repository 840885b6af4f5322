"""`python -m sandbox.nodes KUBECONFIG HOST:PORT` runs the simulated nodes."""

import sys

from pyroclast.process.options import ProcessOptions
from pyroclast.process.runtime import Runtime, serve
from sandbox.nodes.kubelet import Kubelet


def _set_up(runtime: Runtime) -> None:
    Kubelet(runtime)


if __name__ == "__main__":
    kubeconfig, address = sys.argv[1:]
    options = ProcessOptions(kubeconfig, healthz_address=address, leader_elect=False)
    sys.exit(serve("sandbox-kubelet", "", options, _set_up))
