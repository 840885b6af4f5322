"""The Job plugins: each shapes the Job's pods, and may bring objects of its own."""

from typing import Any

from controllers.job.plugins.base import Plugin
from controllers.job.plugins.env import Env
from controllers.job.plugins.hcclrank import HcclRank
from controllers.job.plugins.mpi import Mpi
from controllers.job.plugins.pytorch import Pytorch
from controllers.job.plugins.ray import Ray
from controllers.job.plugins.ssh import Ssh
from controllers.job.plugins.svc import Svc
from controllers.job.plugins.tensorflow import Tensorflow
from controllers.job.problem import JobError
from pyroclast.api.job import Job
from pyroclast.api.job_plugins import PLUGIN_NAMES, ArgumentError, Arguments, parse_arguments

_PLUGINS: dict[str, type[Plugin[Any]]] = {
    "env": Env,
    "svc": Svc,
    "ssh": Ssh,
    "tensorflow": Tensorflow,
    "pytorch": Pytorch,
    "mpi": Mpi,
    "ray": Ray,
    "hcclrank": HcclRank,
}


def load_plugins(job: Job) -> list[Plugin[Any]]:
    """The Job's plugins, in the order in which they run."""
    named = job.spec.plugins
    if unknown := named.keys() - _PLUGINS.keys():
        raise JobError("PluginError", f"spec.plugins: there is no plugin {min(unknown)}")
    return [
        _PLUGINS[name](job, _arguments(name, named[name])) for name in PLUGIN_NAMES if name in named
    ]


def _arguments(name: str, args: list[str]) -> Arguments:
    """Volcano admits bad arguments and reads up to the first, so its Jobs are read that way."""
    try:
        return parse_arguments(name, args)
    except ArgumentError as error:
        return parse_arguments(name, args[: error.index])
