"""What follows from samples: the batch resources, evictions, the throttle and the offline rate."""

from colocation.config import Evicting, Network, Throttling
from colocation.plan import bandwidth, eviction
from colocation.plan.oversubscription import Estimate
from colocation.plan.throttle import next_quota
from tests.colocation.making import BATCH, GI, container, pod, usage


def estimate(*online_cpus):
    made = Estimate(60)
    for cpu in online_cpus:
        made.add(usage(cpu))
    return made


def pressure(*percents, memory=0):
    made = eviction.Pressure(Evicting())
    for percent in percents:
        made.add(usage(80 * percent, memory * GI // 10))
    return made


def test_a_sample_weighs_twice_the_one_before():
    assert estimate(3000, 7000).offer({"cpu"}) == {"cpu": 1400, "memory": 0}


def test_only_ten_samples_count_and_none_is_below_zero():
    assert estimate(0, *[9000] * 10).offer({"cpu", "memory"}) == {"cpu": 0, "memory": 6 * GI}


def test_a_small_change_waits_for_the_sixth_sample():
    def written(samples, cpu):
        return estimate(*[0] * samples).worth_writing({"cpu": cpu}, {"cpu": 1000})

    assert [written(5, cpu) for cpu in (899, 900, 1100, 1101)] == [True, False, False, True]
    assert [written(6, cpu) for cpu in (1000, 1001)] == [False, True]
    assert estimate(0).worth_writing({"cpu": 0}, {})


def test_pressure_is_six_samples_in_a_row():
    assert pressure(*[85] * 5, 70, *[85] * 5).resources == []
    assert pressure(*[85] * 5, 80).resources == ["cpu"]
    assert pressure(*[0] * 6, memory=60).resources == ["memory"]


def test_the_taint_comes_only_with_an_offline_pod():
    pressed = pressure(*[85] * 6)

    assert pressed.wants_taint(tainted=False, offline_pods=True)
    assert not pressed.wants_taint(tainted=False, offline_pods=False)
    assert not pressure(*[85] * 5).wants_taint(tainted=False, offline_pods=True)


def test_the_taint_stays_until_both_resources_are_low():
    assert pressure(20, memory=40).wants_taint(tainted=True, offline_pods=True)
    assert not pressure(30, memory=30).wants_taint(tainted=True, offline_pods=True)


def test_online_use_alone_keeps_the_taint_only_while_it_is_pressure():
    assert pressure(*[85] * 6).wants_taint(tainted=True, offline_pods=False)
    assert not pressure(*[85] * 6, 70).wants_taint(tainted=True, offline_pods=False)


def test_victims_are_offline_pods_by_ordinary_and_batch_requests_together():
    pods = [
        pod("small", container(cpu="1", memory="9Gi"), level="BE"),
        pod("large", container(batch_cpu=2000), level="BE"),
        pod("service", container(cpu="4", batch_cpu=10), level="LS"),
        pod("critical", container(batch_cpu=4000), level="BE", priority=2_000_000_000),
    ]

    def named(found):
        return [each.group.pod for each in found]

    assert named(eviction.victims(pods, "cpu", BATCH)) == ["large", "small"]
    assert named(eviction.victims(pods, "memory", BATCH)) == ["small", "large"]
    assert named(eviction.users_of_batch_resources(pods, BATCH)) == ["large"]


def quota(online, last):
    return next_quota(Throttling(), usage(online + 1500, best_effort_cpu=1500), last)


def test_the_throttle_falls_at_once_and_rises_by_a_tenth():
    assert [quota(4000, None), quota(1000, 240_000), quota(6000, 264_000)] == [
        240_000,
        264_000,
        40_000,
    ]


def test_the_throttle_skips_jitter_and_leaves_its_floor_in_one_step():
    assert [quota(4020, 240_000), quota(7000, 240_000), quota(0, 1000)] == [240_000, 1000, 640_000]


def test_offline_pods_get_the_low_rate_above_the_watermark():
    assert [bandwidth.offline_rate(Network(), 1000, online) for online in (800, 801)] == [400, 100]
