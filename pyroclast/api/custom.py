"""The kinds that Pyroclast shares with Volcano. Each gets a CRD, generated from its type."""

from typing import Any

from pyroclast.api.colocation import COLOCATION_CONFIGURATIONS
from pyroclast.api.command import COMMANDS
from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.hypernode import HYPER_NODES
from pyroclast.api.job import JOBS
from pyroclast.api.jobflow import JOB_FLOWS, JOB_TEMPLATES
from pyroclast.api.meta import Resource
from pyroclast.api.nodeshard import NODE_SHARDS
from pyroclast.api.numatopology import NUMATOPOLOGIES
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES

CUSTOM_RESOURCES: tuple[Resource[Any], ...] = (
    JOBS,
    POD_GROUPS,
    QUEUES,
    COMMANDS,
    CRON_JOBS,
    JOB_TEMPLATES,
    JOB_FLOWS,
    HYPER_NODES,
    NUMATOPOLOGIES,
    COLOCATION_CONFIGURATIONS,
    NODE_SHARDS,
)
