"""What the scheduler reports when it is scraped."""

from prometheus_client import CollectorRegistry

from scheduler.shell import metrics
from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import World


def scraped(world):
    registry = CollectorRegistry()
    registry.register(metrics.EngineCollector(lambda: world.engine, lambda: world.now))
    return registry


def test_card_memory_is_used_idle_partial_or_stranded():
    world = World()
    world.node(cards=4, card_memory=1000, unhealthy=[3])
    world.job("no-cores-left", limits=vgpu(600, cores=100))
    world.job("some-left", limits=vgpu(700))
    read = scraped(world.run(1)).get_sample_value

    states = {"used": 1300, "idle": 1000, "partial": 300, "stranded": 400}
    assert {state: read("pyroclast_card_memory", {"state": state}) for state in states} == states
    assert read("pyroclast_card_fragmentation_ratio") == 700 / 1700


def test_a_cluster_without_cards_is_not_fragmented():
    assert scraped(World().run()).get_sample_value("pyroclast_card_fragmentation_ratio") == 0


def test_a_queue_reports_its_longest_wait_and_what_it_can_reach():
    world = World()
    world.node(cpu=8, memory=1000)
    world.queue("small", capability={"cpu": "2"})
    world.job("first", queue="small", cpu=2)
    world.job("second", queue="small", cpu=2)
    read, small = scraped(world.run(90)).get_sample_value, {"queue_name": "small"}

    assert read("pyroclast_longest_wait_seconds", small) == 90
    assert read("pyroclast_longest_wait_seconds", {"queue_name": "default"}) == 0
    assert read("volcano_queue_real_capacity_milli_cpu", small) == 2000
    assert read("volcano_queue_real_capacity_memory_bytes", small) == 1000


def test_jobs_and_the_queues_that_they_invent_add_no_series():
    def series():
        return [
            (each.name, each.labels) for family in registry.collect() for each in family.samples
        ]

    world = World()
    world.node()
    registry = scraped(world.run())
    before = series()

    for number in range(5):
        world.job(f"lost-{number}", queue=f"missing-{number}", cpu=1)
    world.run(1)

    assert series() == before
