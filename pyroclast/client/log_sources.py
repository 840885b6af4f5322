"""Which containers' logs a user means."""

from collections.abc import Iterator
from dataclasses import dataclass

from pyroclast.api import arrays, names
from pyroclast.api.job import Job, Task
from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod, PodTemplate
from pyroclast.client.errors import InvalidError
from pyroclast.client.trials import trial_indexes


@dataclass(frozen=True)
class Source:
    """One run of one container."""

    pod: str
    container: str
    uid: str
    restarts: int
    label: str


class Choice:
    """Some of a Job's containers. A choice that can match nothing is refused."""

    def __init__(
        self, job: Job, tasks: tuple[str, ...] = (), index: int | None = None, container: str = ""
    ) -> None:
        """`index` is that of a trial if the Job is an array, and otherwise that of a pod."""
        known = {task.name: task for task in job.spec.tasks}
        if unknown := [name for name in tasks if name not in known]:
            raise InvalidError("task", f"no task {unknown[0]!r}; the Job has {', '.join(known)}")
        self.job, self.index, self.of_array = job, index, arrays.is_array(job)
        self._tasks = [known[name] for name in tasks or known]
        if index is not None:
            self._check(index)
        # A named container is not checked against the template: plugins and webhooks add some.
        self._containers = {
            task.name: [container] if container else _container_names(task) for task in self._tasks
        }

    def _check(self, index: int) -> None:
        if self.of_array and index not in (indexes := trial_indexes(self.job)):
            raise InvalidError("index", f"no trial {index}; the array has {indexes.brief()}")
        if not self.of_array and all(index >= task.replicas for task in self._tasks):
            raise InvalidError("index", f"no task has a pod with the index {index}")

    @property
    def selector(self) -> str:
        """A label selector that every chosen pod matches."""
        if not self.of_array:
            return f"{names.JOB_NAME}={self.job.metadata.name}"
        trial = "" if self.index is None else f",{arrays.INDEX}={self.index}"
        return f"{arrays.NAME}={self.job.metadata.name}{trial}"

    @property
    def is_single(self) -> bool:
        """Whether only one container can match, so that its lines need no prefix."""
        if self.of_array and self.index is None:
            return False
        index = None if self.of_array else self.index
        pods = {t.name: t.replicas if index is None else index < t.replicas for t in self._tasks}
        return sum(len(each) * pods[task] for task, each in self._containers.items()) <= 1

    def sources(self, pods: list[Pod]) -> list[Source]:
        """The chosen containers that have started: by trial, then by task, and then by index."""
        tasks = {name: at for at, name in enumerate(self._containers)}

        def order(pod: Pod) -> tuple[int, int, int, str]:
            labels, name = pod.metadata.labels, pod.metadata.name
            return arrays.index_of(labels) or 0, tasks[labels[names.TASK_SPEC]], len(name), name

        chosen = sorted(filter(self._includes, pods), key=order)
        return [source for pod in chosen for source in self._started(pod)]

    def _includes(self, pod: Pod) -> bool:
        labels, owner = pod.metadata.labels, pod.metadata.controller
        if owner is None or labels.get(names.TASK_SPEC) not in self._containers:
            return False
        if self.of_array:  # An older pod is left from an earlier array of this name.
            is_recent = pod.metadata.created >= self.job.metadata.created
            return is_recent and arrays.array_of_part(pod.metadata) == self.job.metadata.name
        wanted = self.index is None or labels.get(names.TASK_INDEX) == str(self.index)
        return wanted and owner.uid == self.job.metadata.uid

    def _started(self, pod: Pod) -> Iterator[Source]:
        name, containers = pod.metadata.name, self._containers[pod.metadata.labels[names.TASK_SPEC]]
        for status in (*pod.status.init_container_statuses, *pod.status.container_statuses):
            waiting = status.state.waiting
            # Between crashes a container waits, and the kubelet serves the log of its last run.
            ran = not waiting or status.restart_count or waiting.reason == "CrashLoopBackOff"
            if status.name in containers and ran:
                label = f"{name}/{status.name}" if len(containers) > 1 else name
                yield Source(name, status.name, pod.metadata.uid, status.restart_count, label)


def _container_names(task: Task) -> list[str]:
    return [container.name for container in parse(task.template, PodTemplate).spec.containers]
