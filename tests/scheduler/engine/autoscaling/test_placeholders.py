"""What no pod asks for makes the pool grow too."""

from pyroclast.api.core import RESOURCE_QUOTAS
from pyroclast.api.meta import parse
from pyroclast.api.pod import PodTemplate
from pyroclast.api.stages import LATER_STAGES, Stage, encode_stages
from pyroclast.api.waits import Cause
from tests.e2e.harness import builders
from tests.scheduler.engine.autoscaling.pool import GPU, START_UP, PoolWorld, gpus


def spark(world, name="spark", **resources):
    world.job(name, cpu=1, group={"minResources": resources})


def test_min_resources_beyond_the_cluster_make_it_grow():
    world = PoolWorld(size=1)
    spark(world, cpu=100, memory="200Gi", **{GPU: 3})
    assert world.run(5).wait("spark").cause is Cause.NEVER_FITS
    shown = world.wanted.placeholders
    assert sum(each.requests["cpu"] * each.replicas for each in shown) == 99_000
    assert sum(each.requests.get(GPU, 0) * each.replicas for each in shown) == 3
    assert world.run(START_UP + 20).running() == {"spark": 1}
    assert (world.size, world.wanted.placeholders) == (4, [])


def test_min_resources_beyond_the_queues_limit_do_not():
    world = PoolWorld(size=1)
    world.queue("default", capability={"cpu": 64})
    spark(world, cpu=100)
    assert (world.run(600).size, world.wanted.placeholders) == (1, [])


def test_nor_do_those_beyond_a_resource_quota():
    world = PoolWorld(size=1)
    world.group("spark", minResources={"cpu": 100})
    world.pod("driver", group="spark", cpu=1)
    status = {"hard": {"requests.cpu": 64}, "used": {"requests.cpu": 1}}
    world.put(RESOURCE_QUOTAS, {"metadata": {"name": "team"}, "status": status})
    assert world.run(20).wanted.placeholders == []
    world.remove(RESOURCE_QUOTAS, "team")
    assert world.run(20).wanted.placeholders


def test_a_stage_that_cannot_be_read_stops_no_other_work():
    world = PoolWorld(size=1)
    world.on_fault = [].append
    world.restart()
    template = parse(builders.template(cpu="plenty"), PodTemplate)
    later = encode_stages([Stage("train", 2, template, after=["prepare"])])
    tasks = {"prepare": (1, {"cpu": 1})}
    world.job("bad", tasks=tasks, group={"annotations": {LATER_STAGES: later}})
    spark(world, cpu=60)
    assert world.run(START_UP + 20).running() == {"spark": 1}
    assert world.wait("bad").cause is Cause.UNSUPPORTED


def test_a_running_groups_min_resources_make_it_grow_for_the_next():
    world = PoolWorld(size=1)
    spark(world, cpu=30)
    world.run().job("next", cpu=16)
    assert world.run(5).wait("next").cause is Cause.PROMISED
    assert (world.run(START_UP + 20).running(), world.size) == ({"spark": 1, "next": 1}, 2)


def test_a_queue_that_waits_for_anothers_idle_guarantee_makes_it_grow():
    world = PoolWorld(size=2)
    world.queue("prod", guarantee={"resource": {GPU: 16}})
    world.job("train", **gpus(8))
    assert world.run(5).wait("train").cause is Cause.PROMISED
    assert (world.run(START_UP + 20).running(), world.size) == ({"train": 1}, 3)
    assert world.wanted.placeholders == []


def test_an_idle_guarantee_alone_does_not():
    world = PoolWorld(size=1)
    world.queue("prod", guarantee={"resource": {GPU: 16}})
    assert (world.run(600).size, world.wanted.placeholders) == (1, [])


def test_a_later_stage_that_no_node_could_hold_makes_it_grow():
    world = PoolWorld()
    world.node("plain", cpu=8)
    template = parse(builders.template(**gpus(8)), PodTemplate)
    later = encode_stages([Stage("train", 2, template, after=["prepare"])])
    tasks = {"prepare": (1, {"cpu": 1})}
    world.job("staged", tasks=tasks, group={"annotations": {LATER_STAGES: later}})
    assert world.run(5).wait("staged").cause is Cause.NEVER_FITS
    assert (world.run(START_UP + 20).running(), world.size) == ({"staged": 1}, 2)
    assert world.wanted.kept_nodes >= {"node-0", "node-1"}


def test_without_an_autoscaler_there_are_none():
    world = PoolWorld(size=1, known=False)
    spark(world, cpu=100)
    world.run(5).add(1)
    assert (world.run(60).wanted.placeholders, world.wanted.kept_nodes) == ([], set())
