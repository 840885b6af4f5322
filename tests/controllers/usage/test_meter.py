"""The meter, on histories of pods. A restart goes through the stored format."""

import random

import pytest

from controllers.usage import packing, runs
from controllers.usage.meter import Meter
from controllers.usage.payers import Payers
from pyroclast.api import names
from pyroclast.api.core import Node
from pyroclast.api.meta import parse, rfc3339
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup
from pyroclast.api.submitter import USER
from pyroclast.usage import record
from pyroclast.usage.periods import DAY, Unit, parse_month
from pyroclast.usage.tables import summed
from tests.e2e.harness import builders

NEW_YEAR = parse_month("2027-01")
T = NEW_YEAR - 100
DRAINED = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}


def pod(name, start, end=None, *, phase="Succeeded", deleted=None, evicted=None, **options):
    """Times are seconds after `T`."""
    body = builders.pod(name, **{"group": "g", "cpu": 1, "nodeName": "n", **options})
    body["metadata"] |= {"namespace": "a", "uid": name}
    if deleted is not None:
        body["metadata"]["deletionTimestamp"] = rfc3339(T + deleted)
    conditions = [{"type": "PodScheduled", "lastTransitionTime": rfc3339(T + start)}]
    if evicted is not None:
        conditions.append(DRAINED | {"lastTransitionTime": rfc3339(T + evicted)})
    status = {"phase": "Running", "startTime": rfc3339(T + start), "conditions": conditions}
    if end is not None:
        state = {"terminated": {"finishedAt": rfc3339(T + end)}}
        status |= {"phase": phase, "containerStatuses": [{"state": state}]}
    return parse(body | {"status": status}, Pod)


def group(min_member=1):
    body = builders.pod_group("g", min_member, queue="q", annotations={USER: "ann"})
    body["metadata"]["namespace"] = "a"
    return parse(body, PodGroup)


def meter(*known, last=None):
    payers = Payers()
    for each in (parse({"metadata": {"name": "n"}}, Node), *known):
        payers.changed(None, each, T)
    return Meter(payers, ["volcano"], last or record.Checkpoint(T, T)), payers


def restarted(old, now):
    old.advance(T + now)
    checkpoint = old.checkpoint(0)
    checkpoint.latest = packing.batch_of(old.ledger, 0, {})
    stored = parse(record.body(packing.packed_checkpoint(checkpoint)), record.Stored)
    return meter(group(), last=record.decode(stored, record.Checkpoint))[0]


def cpu_seconds(counted, figure=1, unit=Unit.MONTH):
    table = summed(counted.ledger.periods[unit].values())
    return sum(seconds[figure] for seconds in table.values())


@pytest.mark.parametrize("seed", range(10))
def test_restarts_and_repeated_lists_change_nothing(seed):
    chance = random.Random(seed)
    starts = [chance.randrange(200) for _ in range(40)]
    spans = {f"p{at}": (start, start + chance.randrange(30)) for at, start in enumerate(starts)}
    counted, _ = meter(group())
    for now in range(0, 260, chance.randrange(1, 20)):
        listed = [
            pod(name, start, end if end <= now else None)
            for name, (start, end) in spans.items()
            if start <= now
        ]
        for each in chance.sample(listed, len(listed)):
            counted.observe(each, T + now)
        if chance.random() < 0.5:
            counted = restarted(counted, now + chance.randrange(2))
    for unit in Unit:
        assert cpu_seconds(counted, unit=unit) == sum(end - start for start, end in spans.values())
    by_month = {
        at: sum(s[1] for s in table.values())
        for at, table in counted.ledger.periods[Unit.MONTH].items()
    }
    assert by_month[NEW_YEAR] == sum(max(0, end - max(100, start)) for start, end in spans.values())


def test_the_first_start_counts_nothing_that_came_before():
    counted, _ = meter(group())
    counted.observe(pod("old", -90 * DAY), T)
    counted.observe(pod("over", -500, -400), T)
    counted.observe(pod("theirs", 0, schedulerName="default-scheduler"), T)
    counted.advance(T + 90 * DAY)
    assert cpu_seconds(counted) == 90 * DAY


def test_a_pod_that_went_unseen_ends_as_the_webhook_noted_or_when_last_seen():
    counted, _ = meter(group())
    for name in ("noted", "gone"):
        counted.observe(pod(name, 0), T)
    counted = restarted(counted, 10)
    noted = pod("noted", 0, 25)
    counted.close_missing(set(), {runs.pod_id(noted): noted})
    counted.advance(T + 1000)
    assert cpu_seconds(counted) == 35


def test_the_payer_may_be_seen_late_and_deleted_early():
    counted, payers = meter()
    counted.observe(pod("p", 0), T)
    counted.advance(T + 5)
    payers.changed(None, group(), T + 6)
    payers.changed(group(), None, T + 7)
    counted.advance(T + 5000)
    counted.observe(pod("p", 0, 6000), T + 6000)
    rows = record.rows_of(summed(counted.ledger.periods[Unit.MONTH].values()))
    assert [(account.queue, account.user, each[1]) for account, each in rows] == [
        ("q", "ann", 6000)
    ]


def test_a_resized_pod_pays_each_size_for_its_time():
    counted, _ = meter(group())
    counted.observe(pod("p", 0), T)
    counted.observe(pod("p", 0, cpu=3), T + 10)
    counted.observe(pod("p", 0, 30, cpu=3), T + 30)
    assert cpu_seconds(counted) == 70


LOSSES = {
    "the gang is deleted": (2, [pod("b", 0, 52, phase="Failed", deleted=80)], 50 + 52),
    "the gang crashes": (2, [pod("b", 0, 60, phase="Failed")], 50 + 60),
    "the other pod succeeds": (2, [pod("b", 0, 60)], 50),
    "it is no gang": (1, [pod("b", 0, 60, phase="Failed")], 50),
    "the pod was replaced": (2, [pod("c", 55), pod("b", 0, 60, phase="Failed")], 50),
    "it is much later": (2, [pod("b", 0, 5000, phase="Failed")], 50),
    "a service": (1, [pod("b", 0, 60, deleted=60, evicted=55, restartPolicy="Always")], 50),
}


@pytest.mark.parametrize("case", LOSSES)
def test_what_an_eviction_loses(case):
    min_member, later, lost = LOSSES[case]
    counted, _ = meter(group(min_member))
    for each in (pod("a", 0), pod("b", 0), pod("a", 0, 50, deleted=78, evicted=48), *later):
        counted.observe(each, T + 6000)
    assert cpu_seconds(counted, figure=4) == lost


@pytest.mark.parametrize(("others", "billed"), [([16384], 25), ([16384, 32768], 100), ([], 100)])
def test_a_slice_of_a_gpu_that_went_before_this_leader_is_sized_by_the_nodes_others(others, billed):
    cards = "".join(f"GPU-{size},10,{size},NVIDIA-Tesla T4,true,hami-core:" for size in others)
    node = parse({"metadata": {"name": "n", "annotations": {names.VGPU_REGISTER: cards}}}, Node)
    counted, _ = meter(group(), node)
    assigned = {names.VGPU_ASSIGNED: "GPU-gone,NVIDIA,4096,0:"}

    counted.observe(pod("p", 0, 100, annotations=assigned), T + 100)

    assert cpu_seconds(counted, figure=0) == billed
