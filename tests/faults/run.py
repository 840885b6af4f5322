"""Rounds of storm and calm: faults strike while work runs, then everything must come right."""

import random
import time
from collections import Counter
from functools import partial

from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.cronjob import CRON_JOBS
from tests.faults import bills, layout, workload
from tests.faults import world as w
from tests.faults.checker import WEATHER, Checker, check_file
from tests.faults.faults import Faults, insist
from tests.faults.scheduling import stored_version

PATIENCE = 150
"""Seconds for the cluster to come right once the faults have ceased."""
_TICK = 0.1
_LAST_CHECKPOINT = 20


class Run:
    """The seed fixes the faults and the work, but not how they interleave with the processes."""

    def __init__(self, rig, seed, *, at_once, hold):
        self.struck = Counter()
        """The faults that touched something, by kind."""
        self.calms = []
        """How long each round took to come right."""
        self._rig = rig
        self._random = random.Random(seed)
        self._live = Checker()
        self._faults = Faults(rig, self._live.world)
        self._work = workload.Workload(rig, self._live.world, random.Random(seed), at_once, hold)
        self._striking = {}
        self._storming = False
        self.kinds = list(self._faults.kinds)
        for name in layout.NODE_OPTIONS:
            self._insist(layout.register_node, rig.client, name)
        if layout.SECOND in rig.schedulers:
            self._insist(layout.assign_nodes, rig.client, layout.HOME_SHARD)
        for resource, body in workload.fixtures():
            self._insist(workload.create, rig.client, resource, body)

    @property
    def violations(self):
        return self._live.violations

    @property
    def takeovers(self):
        """How long each standby took that had to wait out a whole lease."""
        return self._live.takeovers[self._rig.lease]

    def draw(self, count):
        weights = [self._faults.kinds[kind][0] for kind in self.kinds]
        return self._random.choices(self.kinds, weights, k=count)

    def round(self, kinds, gap):
        """Start a fault about every `gap` seconds. One that touched nothing is tried again."""
        self._set_weather("storm")
        self._wait(lambda: self._live.world.holders(), "the first bind")
        self._wait(self._have_a_good_configuration, "the first configuration to be stored")
        for kind in kinds:
            self._striking[self._strike(kind, self._random.random())] = 0
            due = time.monotonic() + self._random.uniform(0, 2 * gap)
            self._wait(lambda due=due: time.monotonic() > due, "time to pass")
        self._wait(lambda: not self._striking, "the faults to end")
        self._wait(lambda: self._work.submitted >= len(workload.KINDS), "work of every kind")
        self._set_weather("calm")
        began = time.monotonic()
        self._settle(began + PATIENCE)
        self.calms.append(time.monotonic() - began)
        self._set_weather("judge")
        self._insist(self._work.sweep)

    def verdict(self):
        """A fresh checker's findings from the history file, and what it saw happen."""
        self._catch_up()
        checker = check_file(self._rig.history_file)
        seen = checker.seen + self._rig.proxy.seen + self._rig.logged()
        return [*checker.violations, *self._rig.log_faults()], seen

    def bill(self):
        """The usage record beside the history, once the controllers have had time to write."""
        deadline = time.monotonic() + _LAST_CHECKPOINT
        while True:
            self._catch_up()
            compared = bills.compare(self._rig)
            if not compared.violations or time.monotonic() > deadline:
                return compared
            self._tick()

    def _have_a_good_configuration(self):
        """Until then, a scheduler that starts on a broken file rightly takes the default."""
        names = (f"{each}-scheduler-state" for each in self._rig.schedulers)
        return all(stored_version(self._live.world.get("ConfigMap", name)) for name in names)

    def _strike(self, kind, seed):
        own = random.Random(seed)
        while not (yield from self._faults.kinds[kind][1](own)):
            pass
        self.struck[kind] += 1

    def _settle(self, deadline):
        """A CronJob's run may be on its way as it is suspended, so the calm must last a little."""
        since = time.monotonic()
        while time.monotonic() < min(deadline, since + 1):
            self._tick()
            if not self._work.idle or next(self._live.unsettled(), None):
                since = time.monotonic()

    def _set_weather(self, weather):
        client, self._storming = self._rig.client, weather == "storm"
        place = {"namespace": layout.NAMESPACE}
        cron = {"metadata": place | {"name": "tick"}, "spec": {"suspend": not self._storming}}
        self._insist(client.apply, CRON_JOBS, cron)
        sign = {"metadata": place | {"name": WEATHER}, "data": {"is": weather}}
        self._insist(client.apply, CONFIG_MAPS, sign)
        self._catch_up()

    def _catch_up(self):
        recorder = self._rig.recorder
        latest = recorder.stored_revision()
        self._wait(lambda: recorder.revision >= latest, "the history")

    def _insist(self, action, *arguments):
        steps = insist(partial(action, *arguments))
        self._wait(lambda: next(steps, None) is None, action.__name__)

    def _wait(self, reached, what):
        deadline = time.monotonic() + PATIENCE
        while not reached():
            if time.monotonic() > deadline:
                states = {w.name(job): job.get("status") for job in self._live.world.all("Job")}
                raise TimeoutError(f"waited {PATIENCE} s for {what}; the Jobs: {states}")
            self._tick()

    def _tick(self):
        time.sleep(_TICK)
        for change in self._rig.recorder.news():
            self._live.take(change)
        for fault, due in list(self._striking.items()):
            if due <= time.monotonic():
                if (wait := next(fault, None)) is None:
                    del self._striking[fault]
                else:
                    self._striking[fault] = time.monotonic() + wait
        self._rig.revive()
        if self._storming:
            self._work.submit()
        self._work.tend()
