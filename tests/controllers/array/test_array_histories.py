"""Random histories in which plans are made from old views, and writes are lost or arrive late."""

import random
from collections import Counter

import pytest

from controllers.array.orders import Orders
from controllers.array.plan import plan
from tests.controllers.array.sweep import Sweep

INDEXES = range(0, 31, 2)


class History:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.sweep = Sweep("0-30:2%3", nodes=5)
        self.sweep.linger = True
        self.views, self.late = [], []
        self.failures = Counter()

    def control(self):
        sweep, chance = self.sweep, self.chance
        self.views.append(sweep.observe())
        seen = chance.choice(self.views[-3:])
        steps = plan(seen, sweep.now)
        if steps.status != seen.array.status and (steps.urgent or chance.random() < 0.5):
            if seen.array is not sweep.array or chance.random() < 0.2:
                return  # a conflict, or the controller was killed
            sweep.store(steps)
        sweep.commands = [each for each in sweep.commands if each is not steps.spent_command]
        self.late += [(sweep.delete, job) for job in (*steps.stale, *steps.prune)]
        self.late += [(sweep.create, index) for index in steps.create]

    def deliver(self):
        if self.late:
            write, target = self.late.pop(self.chance.randrange(len(self.late)))
            if self.chance.random() < 0.8:
                write(target)

    def use(self):
        action = self.chance.choice(["AbortJob", "ResumeJob", "ResumeJob", None, None])
        self.sweep.order(action) if action else self.sweep.retry()

    def move_a_trial(self):
        sweep, index, roll = self.sweep, self.chance.choice(INDEXES), self.chance.random()
        if index not in sweep.in_phase("Running"):
            sweep.pods.pop(index, None)
        elif roll < 0.2:
            self.failures[index] += 1
            sweep.set(index, "Failed") if roll < 0.1 else sweep.delete(sweep.jobs[index])
        elif roll < 0.6:
            sweep.set(index, "Completed")
        if index in sweep.jobs:
            sweep.step_trial(index, Orders(sweep.array))


@pytest.mark.parametrize("seed", range(15))
def test_each_trial_runs_once_for_each_failure_and_once_more_within_the_limit(seed):
    history = History(seed)
    sweep, moves = (
        history.sweep,
        (history.control, history.deliver, history.use, history.move_a_trial),
    )
    for move in history.chance.choices(moves, weights=(20, 20, 2, 58), k=1500):
        move()
        assert len(sweep.pods) <= 3

    sweep.linger = False
    sweep.pods = {index: sweep.pods[index] for index in sweep.in_phase("Running")}
    sweep.settle().order("ResumeJob").settle().retry().settle()
    while running := sweep.in_phase("Running"):
        sweep.end("Completed", *running)
    assert (sweep.state.phase, sweep.progress.succeeded) == ("Completed", len(INDEXES))
    assert sweep.started == {index: history.failures[index] + 1 for index in INDEXES}
