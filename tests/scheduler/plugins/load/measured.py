"""A world with a metrics server, which answers the engine's calls in virtual time."""

import json

import yaml

from scheduler.engine.calls import Reply
from tests.scheduler.engine.actions.consolidate.services import ServiceWorld
from tests.scheduler.engine.queueing.oracle import CheckedWorld
from tests.scheduler.world import conf

PROMETHEUS = {"type": "prometheus", "address": "http://127.0.0.1:9090"}


def measuring(*plugins, metrics=None, **options):
    return conf(*plugins, **options) + yaml.safe_dump({"metrics": PROMETHEUS | (metrics or {})})


def vector(percents):
    """Prometheus's answer to an instant query."""
    result = [{"metric": {"instance": n}, "value": [0, str(p)]} for n, p in percents.items()]
    return {"status": "success", "data": {"resultType": "vector", "result": result}}


class MeasuredWorld(ServiceWorld):
    def __init__(self, configuration):
        self.cpu, self.memory = {}, {}
        """By node, in percent. A node with only a figure for CPU has 10% of its memory in use."""
        self.calls = []
        self.answer_after = 0.1
        self.answer = self._prometheus
        """From a call to a `Reply`, or to what its JSON holds."""
        super().__init__(configuration)

    def send(self, call):
        self.calls.append(call)
        self.later(self.answer_after, lambda: self._reply(call))

    def _reply(self, call):
        answer = self.answer(call)
        reply = answer if isinstance(answer, Reply) else Reply(json.dumps(answer).encode())
        self.engine.replied(call, reply, self.now)

    def _prometheus(self, call):
        return vector(self.cpu if "cpu" in call.url else dict.fromkeys(self.cpu, 10) | self.memory)

    @property
    def sampler(self):
        (sampler,) = self.engine.profile.callers
        return sampler


class CheckedMeasuredWorld(CheckedWorld, MeasuredWorld):
    """A missed wake-up fails the test."""
