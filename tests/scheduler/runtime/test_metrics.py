"""What the scheduler reports when it is scraped."""

from prometheus_client import REGISTRY, CollectorRegistry

from pyroclast.api.queue import MAX_RUNNING_JOBS
from sandbox.nodes.builder import card_id
from scheduler.runtime import metrics
from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import World, conf

GPU = "nvidia.com/gpu"


def scraped(world):
    registry = CollectorRegistry()
    registry.register(metrics.EngineCollector(lambda: world.engine, lambda: world.now))
    return registry


def test_gpu_memory_is_used_idle_partial_or_stranded():
    world = World()
    world.node(cards=4, card_memory=1000, unhealthy=[3])
    world.job("no-cores-left", limits=vgpu(600, cores=100))
    world.job("some-left", limits=vgpu(700))
    read = scraped(world.run(1)).get_sample_value

    states = {"used": 1300, "idle": 1000, "partial": 300, "stranded": 400}
    assert {state: read("pyroclast_card_memory", {"state": state}) for state in states} == states
    assert read("pyroclast_card_fragmentation_ratio") == 700 / 1700


def test_a_cluster_without_gpus_is_not_fragmented():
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


def series(world, name, *labels):
    """The values of one metric, by those labels."""
    samples = [each for f in scraped(world).collect() for each in f.samples if each.name == name]
    found = {tuple(each.labels[label] for label in labels): each.value for each in samples}
    assert len(found) == len(samples)
    return found


def test_scalar_resources_are_in_thousandths_apart_from_pods():
    world = World()
    world.node(resources={GPU: 16})
    world.queue("team", capability={GPU: "12"}, annotations={MAX_RUNNING_JOBS: "5"})
    world.job("train", 2, queue="team", limits={GPU: 4})

    def scalars(amount):
        found = series(world, f"volcano_queue_{amount}_scalar_resources", "queue_name", "resource")
        return {name: value for (queue, name), value in found.items() if queue == "team"}

    world.run(1)
    used = {GPU: 8000, "pods": 2, "ephemeral-storage": 0}
    assert scalars("allocated") == scalars("request") == used
    assert scalars("capacity") == {GPU: 12000}
    assert (scalars("deserved")[GPU], scalars("real_capacity")[GPU]) == (8000, 12000)

    world.finish("train")
    world.run(1)
    assert scalars("allocated")[GPU] == 0


def test_real_capacity_leaves_out_what_other_queues_are_guaranteed():
    world = World()
    world.node(cpu=16)
    world.queue("owed", guarantee={"resource": {"cpu": "4"}})
    world.queue("dept", capability={"cpu": "10"})
    world.queue("lab", parent="dept", guarantee={"resource": {"cpu": "3"}})
    world.queue("class", parent="dept")

    found = series(world.run(), "volcano_queue_real_capacity_milli_cpu", "queue_name")
    cpus = {"owed": 16, "default": 12, "dept": 10, "lab": 10, "class": 7}
    assert found == {(name,): 1000 * count for name, count in cpus.items()}


def test_pods_that_can_go_nowhere_count_as_requested_and_unscheduled():
    world = World()
    world.node()
    world.job("stuck", 2, cpu=1, nodeSelector={"no": "such"})
    world.run(1)

    assert series(world, "volcano_queue_request_milli_cpu", "queue_name") == {("default",): 2000}
    assert series(world, "volcano_unschedule_task_count", "job_id") == {("stuck",): 2}


def test_a_group_reports_its_wait_and_its_share_until_it_is_gone():
    def by_job():
        return [
            series(world, "volcano_e2e_job_scheduling_duration", "job_name", "queue"),
            series(world, "volcano_job_share", "job_ns", "job_id"),
        ]

    world = World()
    world.job("train", 2, cpu=1)
    world.run(30).node(cpu=8)
    world.run(60)
    assert by_job() == [{("train", "default"): 30_000}, {("default", "train"): 0.25}]

    world.finish("train")
    world.run(1)
    assert by_job() == [{}, {}]


def test_each_gpu_reports_its_slices_and_who_has_them():
    def card(name, *more):
        return series(world, f"volcano_vgpu_device_{name}", "devID", "NodeName", *more)

    world = World()
    world.node(cards=1, card_memory=1000)
    world.job("a", limits=vgpu(300, cores=30))
    world.job("b", limits=vgpu(200, cores=10))
    world.run(1).job("waiting", limits=vgpu(900))
    world.run(60)  # by now the rest of the GPU is reserved for it
    key = (card_id("node-0", 0), "node-0")

    totals = {"memory_limit": 1000, "shared_number": 2, "allocated_memory": 500}
    assert {name: card(name)[key] for name in totals} == totals
    assert card("allocated_cores") == {key: 40}
    for what, (a, b) in {"memory": (300, 200), "core": (30, 10)}.items():
        by_pod = card(f"{what}_allocation_for_a_certain_pod", "podName")
        assert by_pod == {(*key, "a-0"): a, (*key, "b-0"): b}

    world.finish("a")
    world.finish("b")
    assert world.run(1).running() == {"waiting": 1}
    assert card("memory_allocation_for_a_certain_pod", "podName") == {(*key, "waiting-0"): 900}


def test_series_that_are_read_later_are_those_of_the_moment_of_the_scrape():
    def samples(families):
        return [each for family in families for each in family.samples]

    world = World()
    world.node(cards=1, card_memory=1000)
    world.job("first", cpu=1, limits=vgpu(600))
    world.run(1).job("second", cpu=1, limits=vgpu(700))
    registry = scraped(world.run(1))
    read_at_once, unread = samples(registry.collect()), list(registry.collect())

    world.finish("first")
    world.node("another", cards=2)
    assert world.run(5).running() == {"second": 1}

    assert samples(unread) == read_at_once != samples(registry.collect())


def test_a_step_counts_its_preemptions_and_how_long_its_groups_waited():
    def counted(step):
        names = ("total_preemption_attempts", "e2e_job_scheduling_latency_milliseconds_sum")
        before = [REGISTRY.get_sample_value(f"volcano_{name}") for name in names]
        world.decisions.clear()
        step()
        metrics.decided(world.engine.cluster, world.decisions, world.now)
        after = [REGISTRY.get_sample_value(f"volcano_{name}") for name in names]
        return [round(new - old) for new, old in zip(after, before, strict=True)]

    world = World(conf(actions="preempt"))
    world.node(cpu=3)
    world.job("low", 3, cpu=1)
    world.run(1).job("high", cpu=3, priority=9)

    assert counted(world.run) == [1, 0]
    assert REGISTRY.get_sample_value("volcano_pod_preemption_victims") == 3
    assert counted(lambda: world.run(1)) == [0, 1000]


def test_jobs_in_queues_that_they_invent_add_no_series():
    def every_series():
        return [
            (each.name, each.labels) for family in registry.collect() for each in family.samples
        ]

    world = World()
    world.node()
    registry = scraped(world.run())
    before = every_series()

    for number in range(5):
        world.job(f"lost-{number}", queue=f"missing-{number}", cpu=1)
    world.run(1)

    assert every_series() == before
