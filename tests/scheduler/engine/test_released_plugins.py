"""Plugins that were written for the first release, and are loaded by entry point, keep working."""

import shutil
from pathlib import Path

import pytest
import yaml

from pyroclast.api.core import CONFIG_MAPS
from scheduler.plugins import catalogue
from tests.scheduler.world import START, World, conf


@pytest.fixture
def using(tmp_path, monkeypatch):
    """Installs the package, and returns a world whose first plugin is the one of that class."""

    def using(plugin, actions="", **arguments):
        shutil.copy(Path(__file__).with_name("released_plugins.py"), tmp_path / "their_package.py")
        installed = tmp_path / "their_package-1.0.dist-info"
        installed.mkdir()
        (installed / "METADATA").write_text("Name: their-package\nVersion: 1.0\n")
        (installed / "entry_points.txt").write_text(
            f"[pyroclast.scheduler.plugins]\ntheirs = their_package:{plugin}\n"
        )
        monkeypatch.syspath_prepend(tmp_path)
        catalogue.available.cache_clear()
        configuration = yaml.safe_load(conf(actions=actions, mostClaims=0))
        configuration["tiers"][0]["plugins"].insert(0, {"name": "theirs", "arguments": arguments})
        return World(yaml.safe_dump(configuration))

    yield using
    catalogue.available.cache_clear()


def occupied(world):
    world.node(cpu=1)
    world.job("old", cpu=1)
    return world.run()


def successor(world):
    world.finish("old")
    return set(world.run().running())


def test_the_example_in_the_documentation(using):
    world = occupied(using("NewestFirst"))
    for name in ("first", "second", "third"):
        world.job(name, cpu=1)
    assert successor(world.run(20)) == {"third"}


@pytest.mark.parametrize(("seconds", "winner"), [(20, "patient"), (100, "impatient")])
def test_a_groups_rank_changes_with_time(using, seconds, winner):
    world = occupied(using("Ageing"))
    world.job("patient", cpu=1)
    world.job("impatient", cpu=1, group={"annotations": {"bearable": "60"}})
    assert successor(world.run(seconds)) == {winner}


@pytest.mark.parametrize(("seconds", "winner"), [(20, "day"), (120, "night"), (220, "day")])
def test_a_queues_rank_changes_with_time(using, seconds, winner):
    world = occupied(using("Shifts"))
    for name in ("day", "night"):
        world.queue(name)
        world.job(name, cpu=1, queue=name)
    assert successor(world.run(seconds)) == {winner}


def test_a_filter_ends_at_the_times_that_it_asks_for(using):
    world = using("NotBefore")
    world.node()
    delays = {"later": 200, "sooner": 100}
    for name, delay in delays.items():
        world.job(name, cpu=1, annotations={"not-before": str(START + delay)})
    assert {name: job.started - START for name, job in world.run(300).jobs.items()} == delays


def test_a_watcher_has_waiting_work_tried_again(using):
    world = using("Maintenance")
    world.node()
    world.put(CONFIG_MAPS, {"metadata": {"name": "closed"}, "data": {"node-0": ""}})
    world.job("j", cpu=1)
    assert not world.run(20).running()
    world.remove(CONFIG_MAPS, "closed")
    assert world.run().running() == {"j": 1}


def test_a_limit_ends_when_a_tracked_pod_does_on_any_node(using):
    world = using("Licences", licences=1)
    world.nodes(2)
    licensed = {"labels": {"licensed": ""}}
    other = world.pod("other", nodeName="node-1", schedulerName="another", **licensed)
    world.job("j", nodeSelector={"kubernetes.io/hostname": "node-0"}, **licensed)
    assert world.run(20).wait("j").summary == "No licence is left for default/j."
    world.end(other)
    assert world.run().running() == {"j": 1}


def test_a_limit_ends_with_time(using):
    world = using("OfficeHours", opens=str(START + 100))
    world.node()
    job = world.job("j", cpu=1)
    assert world.run(200).running() == {"j": 1}
    assert job.started == START + 100


def test_a_filter_that_depends_on_other_pods_is_asked_again_when_one_arrives(using):
    world = using("NeedsCompany")
    world.node()
    world.job("j", labels={"shy": ""})
    assert not world.run(20).running()
    world.job("company")
    assert world.run().running() == {"j": 1, "company": 1}


def test_a_filter_and_a_score_of_shapes(using):
    world = using("HalfFull")
    world.node("small", cpu=2)
    world.node("large", cpu=4)
    for name in "abcd":
        world.job(name, cpu=1)
    assert world.run(20).bound() == {"a-0": "large", "b-0": "large", "c-0": "small"}
    world.finish("c")
    assert world.run().bound("d") == {"d-0": "small"}


def test_an_arranger_is_asked_again_when_anything_changes(using):
    world = using("NeverAlone")
    world.node()
    world.job("j", cpu=1, group={"annotations": {"beside": "default/server"}})
    assert not world.run(20).running()
    world.job("server", cpu=1)
    assert world.run().running() == {"j": 1, "server": 1}


def test_more_headroom_admits_more(using):
    world = occupied(using("Forecast"))
    for index in range(4):
        world.job(f"j{index}", cpu=f"{900 + index}m")
    world.run(20).job("j4", cpu=1)
    assert not world.run(20).admitted("j4")
    world.put(CONFIG_MAPS, {"metadata": {"name": "order"}, "data": {"cpu": "1"}})
    assert world.run().admitted("j4")


def test_a_guard_of_victims_ends_with_time(using):
    world = occupied(using("Tenure", actions="preempt"))
    world.job("urgent", cpu=1, priority=9)
    assert not world.run(59).evicted()
    assert world.run(1).evicted() == ["old-0"]


def test_what_a_plugin_has_learned_outlasts_a_restart(using):
    world = occupied(using("Tally"))
    world.queue("fresh")
    world.job("again", cpu=1)
    world.job("newcomer", cpu=1, queue="fresh")
    world.run(20).restart()
    assert world.records["theirs"] == {"default": 1}
    assert successor(world.run()) == {"newcomer"}
