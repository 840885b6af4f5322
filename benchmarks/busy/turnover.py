"""Jobs that come and go on a real API server, at a steady rate."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from benchmarks import work
from benchmarks.busy import bodies
from benchmarks.busy.refills import holds_gpus
from benchmarks.busy.workload import Gang, Scenario
from benchmarks.contenders import Contender
from benchmarks.live import Recording
from pyroclast.api import names
from pyroclast.api.pod import PODS, Pod
from pyroclast.kube.client import Client


class Turnover:
    def __init__(
        self, client: Client, contender: Contender, pods: Recording[Pod], scenario: Scenario
    ) -> None:
        self.gangs: dict[str, Gang] = {}
        """All that were submitted, by name."""
        self._client = client
        self._contender = contender
        self._pods = pods
        self._scenario = scenario
        self._read = 0
        self._started_pods: defaultdict[str, set[str]] = defaultdict(set)
        self._running: dict[str, None] = {}
        """The Jobs whose pods have all started, in that order, until they are told to finish."""
        self._finished: set[str] = set()

    async def submit(self, gangs: Iterable[Gang]) -> None:
        await asyncio.gather(*map(self._submit, gangs))

    async def run(self, seconds: float, rate: int, arrival: Callable[[], Gang]) -> int:
        """Replace the oldest running Job `rate` times a second. Returns how many finished."""
        began, finished = time.monotonic(), 0
        calls: list[asyncio.Task[None]] = []
        for beat in range(round(seconds * rate)):
            if name := next(iter(self._running_jobs()), None):
                del self._running[name]
                self._finished.add(name)
                calls += map(asyncio.create_task, (self._finish(name), self._submit(arrival())))
                finished += 1
            await asyncio.sleep(began + (beat + 1) / rate - time.monotonic())
        await asyncio.gather(*calls)
        return finished

    async def finish_all(self) -> None:
        running = self._running_jobs()
        self._running.clear()
        self._finished.update(running)
        await asyncio.gather(*map(self._finish, running))

    def gpus_in_use(self) -> float:
        holding = filter(holds_gpus, self._pods.objects.values())
        return sum(self.gangs[pod.metadata.labels[names.JOB_NAME]].pod_gpus for pod in holding)

    def _running_jobs(self) -> list[str]:
        for _, _, pod in self._pods.changes[self._read :]:
            if pod and pod.status.phase != "Pending":
                name = pod.metadata.labels[names.JOB_NAME]
                self._started_pods[name].add(pod.key)
                whole = len(self._started_pods[name]) == self.gangs[name].pods
                if whole and name not in self._finished:
                    self._running[name] = None
        self._read = len(self._pods.changes)
        return list(self._running)

    async def _submit(self, gang: Gang) -> None:
        self.gangs[gang.name] = gang
        template = bodies.template(gang, self._scenario)
        job = work.Gang(gang.name, gang.pods, template, gang.queue)
        await self._contender.submit_job(self._client, job)

    async def _finish(self, name: str) -> None:
        """Write what kubelet would, had the containers exited."""
        pods = (self._pods.objects.get(key) for key in self._started_pods[name])
        succeeded = {"status": {"phase": "Succeeded"}}
        running = [pod for pod in pods if pod and not pod.finished]
        await asyncio.gather(
            *(self._client.patch(PODS, pod, succeeded, sub="status") for pod in running)
        )
