"""Another package's Arranger works together with the network topology, not in its place."""

import pytest

from scheduler.engine.protocols import Plugin
from scheduler.plugins import catalogue
from tests.scheduler.plugins.network_topology import fabric
from tests.scheduler.world import conf


class NotFirstNodes(Plugin):
    """Keeps groups named `picky` off the first node of each leaf."""

    def arrange(self, group, batch, settle, cost):
        allowed = self.cluster.nodes.present.copy()
        for name, row in self.cluster.nodes.rows.items():
            allowed[row] &= group.key != "default/picky" or not name.endswith("-0")
        return settle(batch, allowed)

    def obstacle(self, group, batch, settle):
        return None


@pytest.fixture(params=[["theirs"], [fabric.PLUGIN, "theirs"]], ids=["first", "second"])
def configuration(request, monkeypatch):
    available, load = catalogue.available(), catalogue.load
    monkeypatch.setattr(catalogue, "available", lambda: {**available, "theirs": None})
    monkeypatch.setattr(catalogue, "load", lambda n: NotFirstNodes if n == "theirs" else load(n))
    return conf(*request.param)


def test_both_hold(configuration):
    world = fabric.fabric({"a0": 2, "a1": 3}, configuration)
    fabric.close_job(world, "picky", 2, fabric.hard(1))
    assert set(world.run().bound().values()) == {"a1-1", "a1-2"}


def test_a_gang_waits_rather_than_break_its_hard_topology(configuration):
    world = fabric.fabric({"a0": 2, "a1": 2}, configuration)
    fabric.close_job(world, "wide", 3, fabric.hard(1))
    assert world.run(2).bound() == {}


def test_what_one_group_is_refused_says_nothing_of_the_next(configuration):
    world = fabric.fabric({"a0": 1}, configuration)
    world.job("picky", cpu=1)
    world.run().job("easy", cpu=1)
    assert world.run().running() == {"easy": 1}
