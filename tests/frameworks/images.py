"""Stand-ins for the images that the examples name.

`python -m tests.frameworks.images NAME` builds one and prints the path of its archive.
"""

import sys

from tests.frameworks.recipe import Recipe

_HAS_ITS_PACKAGES = ("PIP_NO_INDEX=1", "PIP_BREAK_SYSTEM_PACKAGES=1")
"""So that an example's `pip install` finds nothing to do."""

RECIPES = {
    "horovod": Recipe(
        "horovod/horovod:0.28.1",
        debian=("openssh-client", "openssh-server"),
        conda=("horovod=0.28.1", "pytorch=2.1", "numpy<2"),
    ),
    "mindspore": Recipe(
        "python:3.11-bookworm",
        debian=("iproute2", "libgomp1", "libstdc++6", "python3-pip"),
        pypi=("mindspore==2.10.0", "numpy<2"),
        script="cd /usr/local/lib/python3*/dist-packages/mindspore/lib/plugin; rm -r ascend gpu*",
        env=_HAS_ITS_PACKAGES,
    ),
    "mpi": Recipe(
        "debian:12-slim",
        debian=("openmpi-bin", "openssh-client", "openssh-server", "python3-mpi4py"),
    ),
    "mxnet": Recipe(
        "python:3.11",
        debian=("libgomp1", "libquadmath0", "libstdc++6", "python3-pip"),
        pypi=("mxnet==1.9.1", "numpy<1.24"),
        env=_HAS_ITS_PACKAGES,
    ),
    "paddlepaddle": Recipe(
        "paddlepaddle/paddle:2.6.2",
        debian=("libgomp1", "libstdc++6", "python3-setuptools"),
        pypi=("paddlepaddle==2.6.2",),
    ),
    "pytorch": Recipe(
        "pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime",
        conda=("python=3.11", "pytorch=2.5.1=cpu_generic*"),
    ),
    "ray": Recipe(
        "rayproject/ray:2.52.0",
        debian=("libstdc++6", "procps", "wget"),
        pypi=("ray[default,client]==2.52.0",),
        # Without these, Ray asks the clouds' metadata servers where it is, and reports its use.
        script="echo {} > /root/ray_bootstrap_config.yaml",
        env=("RAY_USAGE_STATS_ENABLED=0",),
    ),
    "tensorflow": Recipe(
        "tensorflow/tensorflow:2.17.0", debian=("libstdc++6",), pypi=("tensorflow-cpu==2.17.0",)
    ),
}

if __name__ == "__main__":
    print(RECIPES[sys.argv[1]].archive())
