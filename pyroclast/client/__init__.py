"""Run and follow Jobs from Python. These are the public names; see docs/researchers/python.md."""

from pyroclast.api.attempts import Attempt
from pyroclast.client.accounts import QueueInfo, UsageRow
from pyroclast.client.client import Client
from pyroclast.client.errors import InvalidError, JobFailedError, LogError, WaitTimeoutError
from pyroclast.client.explaining import Explanation
from pyroclast.client.handle import JobHandle
from pyroclast.client.info import JobInfo
from pyroclast.client.trials import TrialAttempt
from pyroclast.kube.errors import (
    AlreadyExistsError,
    ApiError,
    ConfigError,
    KubeError,
    NotFoundError,
    UnreachableError,
)

__all__ = [
    "AlreadyExistsError",
    "ApiError",
    "Attempt",
    "Client",
    "ConfigError",
    "Explanation",
    "InvalidError",
    "JobFailedError",
    "JobHandle",
    "JobInfo",
    "KubeError",
    "LogError",
    "NotFoundError",
    "QueueInfo",
    "TrialAttempt",
    "UnreachableError",
    "UsageRow",
    "WaitTimeoutError",
]
