"""Stand-ins for the images that the examples name.

`python -m tests.frameworks.images NAME` builds one and prints the path of its archive.
"""

import sys

from tests.frameworks.recipe import Recipe

RECIPES = {
    "mpi": Recipe(
        "debian:12-slim",
        debian=("openmpi-bin", "openssh-client", "openssh-server", "python3-mpi4py"),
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
