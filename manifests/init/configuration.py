"""The scheduler's ConfigMap. It is created if there is none, and its data is never changed."""

import logging

from manifests.source import workloads
from manifests.source.common import DEFAULTS, kept
from pyroclast.api.core import CONFIG_MAPS, Data
from pyroclast.api.meta import Object, ObjectMeta, Resource
from pyroclast.kube.blocking import BlockingClient

log = logging.getLogger(__name__)

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_CRON_JOBS = Resource("batch/v1", "CronJob", "cronjobs", Object)


class Keeper:
    def __init__(self, client: BlockingClient, namespace: str) -> None:
        self._client = client
        self._namespace = namespace
        self._seen_last_time: bool | None = None

    def ensure(self) -> None:
        """One that has only just gone is given a round to return: it may be being replaced."""
        if self._seen_last_time is None:
            self._remove_renewal()
        stored = self._client.get(CONFIG_MAPS, self._namespace, workloads.SCHEDULER_CONFIG_MAP)
        just_gone, self._seen_last_time = self._seen_last_time, stored is not None
        if stored is None and not just_gone:
            body = kept(workloads.configuration())
            body["metadata"]["namespace"] = self._namespace
            self._client.create(CONFIG_MAPS, body)
            self._seen_last_time = True
            log.info("default scheduler configuration created")
        elif stored and DEFAULTS in stored.metadata.labels:
            self._disown(stored)

    def _disown(self, stored: Data) -> None:
        """An earlier installer applied it. Keep kubectl, Argo CD and Flux from pruning it."""
        metadata = kept({"metadata": {"labels": {DEFAULTS: None}}})["metadata"]
        metadata["annotations"][_LAST_APPLIED] = None
        self._client.patch(CONFIG_MAPS, stored, {"metadata": metadata})

    def _remove_renewal(self) -> None:
        """That installer also had a CronJob, which no uninstall would now remove."""
        meta = ObjectMeta(name=workloads.EARLIER_RENEWAL, namespace=self._namespace)
        self._client.delete(_CRON_JOBS, Object(meta))
