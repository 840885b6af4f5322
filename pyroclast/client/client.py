"""The entry point: a cluster, and a namespace in it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Self

import msgspec

from pyroclast.api import names
from pyroclast.api.job import JOBS
from pyroclast.client import accounts, arguments, listing, manifests, objects
from pyroclast.client.accounts import QueueInfo, UsageRow
from pyroclast.client.cluster import Cluster, checked_namespace
from pyroclast.client.errors import InvalidError
from pyroclast.client.handle import JobHandle
from pyroclast.client.info import JobInfo
from pyroclast.client.options import Framework, Pairs, RunOptions
from pyroclast.client.trials import naming_trials
from pyroclast.kube import submitting


class Client:
    """Submits and finds Jobs. Every call blocks, and failures raise a `KubeError`.

    Threads may share one. `close`, or the end of a `with` block, closes its connections.
    """

    def __init__(
        self,
        kubeconfig: str | Path | None = None,
        *,
        context: str | None = None,
        namespace: str | None = None,
        on_warning: Callable[[str], None] | None = None,
    ) -> None:
        """The defaults are kubectl's. `on_warning` is told of the server's warnings and outages."""
        if not (on_warning is None or callable(on_warning)):
            raise InvalidError("on_warning", f"{on_warning!r:.60} is not a function, such as print")
        cluster = Cluster(kubeconfig, context=context)
        cluster.warn = on_warning or cluster.warn
        self._join(cluster, namespace)
        _ = cluster.client  # A kubeconfig that cannot be used fails here, not at the first call.

    @classmethod
    def of(cls, cluster: Cluster, namespace: str | None = None) -> Self:
        """A client on a connection that exists already, as the command line's."""
        client = cls.__new__(cls)
        client._join(cluster, namespace)
        return client

    def _join(self, cluster: Cluster, namespace: str | None) -> None:
        self._cluster = cluster
        self._chosen_namespace = namespace
        self.namespace = checked_namespace(namespace or cluster.client.connection.namespace)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client {self._cluster.client.connection.server}, namespace {self.namespace}>"

    def close(self) -> None:
        """Close its connections, and end the logs that are being followed. The Jobs go on."""
        self._cluster.close()

    def submit(self, manifest: manifests.Manifest, *, dry_run: bool = False) -> JobHandle:
        """Submit one Job, given as a dict, as YAML or JSON text, or as the path of a file.

        With `dry_run` the cluster checks it and stores nothing. A refusal raises `InvalidError`.
        """
        document = manifests.one_document(manifest)
        manifests.check(document, JOBS, self._chosen_namespace, "the client's namespace")
        manifests.check_texts(document)
        warnings: list[str] = []
        body = submitting.placed(document, self.namespace)
        stored = objects.create(self._cluster, JOBS, body, dry_run, warnings)
        return JobHandle(self._cluster, JobInfo(msgspec.json.encode(stored)), warnings, dry_run)

    def run(
        self,
        command: Sequence[str],
        *,
        image: str,
        name: str | None = None,
        queue: str | None = None,
        gpus: float | str | None = None,
        gpu_memory: str | None = None,
        gpu_type: str | None = None,
        cpu: float | str | None = None,
        memory: str | None = None,
        time: str | timedelta | None = None,
        priority: str | None = None,
        env: Pairs = (),
        volumes: Sequence[str] = (),
        workdir: str | None = None,
        labels: Pairs = (),
        nodes: int = 1,
        framework: Framework | None = None,
        array: str | range | None = None,
        dry_run: bool = False,
    ) -> JobHandle:
        """Submit a command as a Job, and return at once. The arguments are `pyroclast run`'s flags.

        Resources are those of each pod. A wrong argument raises `InvalidError`, which names it.
        """
        from pyroclast.client.spec_submit import submit

        options = RunOptions(
            command=command,
            image=image,
            name=name,
            queue=queue,
            gpus=gpus,
            gpu_memory=gpu_memory,
            gpu_type=gpu_type,
            cpu=cpu,
            memory=memory,
            time=time,
            priority=priority,
            env=env,
            volumes=volumes,
            workdir=workdir,
            labels=labels,
            nodes=nodes,
            framework=framework,
            array=array,
        )
        return submit(self, self._cluster.client, options, dry_run=dry_run)

    def job(self, name: str | JobInfo) -> JobHandle:
        """The Job of this name, or one that `jobs` has listed. Raises `NotFoundError`."""
        if isinstance(name, JobInfo):
            return JobHandle(self._cluster, name)
        if not (isinstance(name, str) and name):
            raise InvalidError("name", f"{name!r} is not the name of a Job")
        with naming_trials(self._cluster, self.namespace, name):
            stored = objects.read(self._cluster, JOBS, self.namespace, name)
        return JobHandle(self._cluster, JobInfo(stored))

    def jobs(
        self,
        *,
        labels: str | Mapping[str, str] = "",
        queue: str = "",
        mine: bool = False,
        submitter: str = "",
        all_namespaces: bool = False,
        trials: bool = False,
        places: bool = False,
    ) -> list[JobInfo]:
        """The Jobs that match all that is given, by name. `labels` is a selector or a dict.

        `trials` includes the trials of arrays. `places` asks the scheduler for the `place` and
        the present `reason` of those that wait.
        """
        queue, submitter = arguments.text("queue", queue), arguments.text("submitter", submitter)
        user = listing.chosen_user(self._cluster, mine, submitter)
        selector = listing.label_selector(labels)
        wanted = listing.JobFilter(queue, submitter=user, labels=selector, trials=trials)
        namespace = "" if all_namespaces else self.namespace
        return listing.list_jobs(self._cluster, namespace, wanted, places)

    def queues(self) -> list[QueueInfo]:
        """The cluster's queues, by name."""
        return accounts.list_queues(self._cluster)

    def usage(
        self,
        month: str | None = None,
        *,
        by: str | Iterable[str] = "queue",
        queue: str = "",
        system_namespace: str = names.SYSTEM_NAMESPACE,
    ) -> list[UsageRow]:
        """The hours of a month such as `2026-12`, or of this one.

        `by` is any of queue, user, namespace and model. `queue` keeps it and those below it.
        """
        month = None if month is None else arguments.text("month", month)
        by, queue = ",".join(arguments.texts("by", by)), arguments.text("queue", queue)
        found, keys, _ = accounts.month_usage(self._cluster, month, by, queue, system_namespace)
        return list(map(UsageRow.of, found.rows(keys)))
