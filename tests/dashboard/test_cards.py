import pytest

from dashboard.pages.cards import survey, totals
from pyroclast.api import names
from pyroclast.api.cordons import CORDONED_GPUS, QUARANTINED, QUARANTINED_GPUS
from pyroclast.api.maintenance import MAINTENANCE
from pyroclast.api.scheduler_state import StoredReservation
from pyroclast.gpus.annotations import HAMI, VOLCANO
from tests.dashboard.made import node, pod
from tests.e2e.harness.builders import vgpu


def cards_of(nodes, pods, claims=None, complete=True):
    views = survey(nodes, pods, claims or {}, complete=complete)
    return [card for view in views for card in view.cards]


def waiting(name, limits):
    return pod(name, on="", phase="Pending", limits=limits)


@pytest.mark.parametrize(("protocol", "dialect"), [("volcano", VOLCANO), ("hami", HAMI)])
def test_live_slices_lie_on_their_cards(protocol, dialect):
    pods = [
        pod("wide", (0, 1000, 10), (1, 2000, 10), dialect=dialect),
        pod("ended", (0, 4000, 0), phase="Succeeded", dialect=dialect),
    ]
    cards = cards_of([node(cards=3, protocol=protocol), node("plain")], pods)
    assert [([each.pod for each in card.tenants], card.free) for card in cards] == [
        (["wide"], 15384),
        (["wide"], 14384),
        ([], 16384),
    ]


SMALL = pod("p", (0, 12000, 0))


@pytest.mark.parametrize(
    ("options", "pods", "expected"),
    [
        ({}, [SMALL], ""),
        ({}, [pod("p", (0, 16384, 100))], ""),
        ({}, [pod("p", (0, 1000, 100))], "its cores are all taken"),
        ({"card_slots": 1}, [SMALL], "its slots are all taken"),
        ({"cpu": 4}, [pod("p", cpu=4)], "the node has no CPU left"),
        ({"memory": "1Gi"}, [pod("p", memory="1Gi")], "the node has no memory left"),
        ({"pods": 1}, [SMALL], "the node takes no more pods"),
        ({"cordoned": True}, [], "the node is cordoned"),
        ({}, [SMALL, waiting("w", vgpu(4385))], "too small for any waiting pod"),
        ({}, [SMALL, waiting("w", vgpu(4385)), waiting("v", vgpu(4384))], ""),
        ({}, [SMALL, waiting("huge", vgpu(90000))], ""),
    ],
)
def test_why_free_memory_is_stranded(options, pods, expected):
    (card,) = cards_of([node(cards=1, **options)], pods)
    assert card.stranded == expected


def test_claimed_room_is_not_stranded():
    claims = {"ns/big": StoredReservation("seniority", {"n": ["GPU-n-0"]})}
    (card,) = cards_of([node(cards=1)], [SMALL, waiting("w", vgpu(16384))], claims)
    assert (card.claims, card.stranded) == (["ns/big"], "")


def test_nothing_is_called_free_without_sight_of_every_pod():
    (card,) = cards_of([node(cards=1, cordoned=True)], [SMALL], complete=False)
    assert (len(card.tenants), card.free, card.stranded) == (1, 0, "")


def test_unshared_cards_are_counted():
    plain = node(resources={"nvidia.com/gpu": 3})
    cards = cards_of([plain], [pod("p", limits={"nvidia.com/gpu": 2})])
    assert [[each.pod for each in card.tenants] for card in cards] == [["p"], ["p"], []]


def test_bad_annotations_spoil_only_their_own_objects():
    nodes = [
        node("bad", cards=1, annotations={names.VGPU_REGISTER: "what"}),
        node(cards=2, unhealthy=[1]),
    ]
    pods = [pod("bad", annotations={names.VGPU_ASSIGNED: "what"}), pod("p", (0, 384, 100))]
    views = survey(nodes, pods, {}, complete=True)
    assert names.VGPU_REGISTER in views[0].problem
    assert totals(views) == {
        "nodes": 2,
        "cards": 2,
        "unhealthy": 1,
        "cordoned": 0,
        "idle": 0,
        "card-memory": 16384,
        "free": 16000,
        "stranded": [("its cores are all taken", 16000)],
    }


def test_an_annotation_left_by_another_plugin_adds_no_cards():
    left = {VOLCANO.register: "GPU-old,10,16384,T4,true:"}
    cards = cards_of([node(cards=1, protocol="hami", annotations=left)], [])
    assert [card.id for card in cards] == ["GPU-n-0"]


def test_the_replicas_of_a_time_sliced_gpu_are_one_gpu():
    sliced = node(resources={HAMI.number: 8}, labels={"nvidia.com/gpu.replicas": "4"})
    cards = cards_of([sliced], [pod(name, limits={HAMI.number: 1}) for name in "ab"])
    assert [[each.cores for each in card.tenants] for card in cards] == [[25, 25], []]


def test_cordons_quarantines_and_maintenance_are_shown():
    cordons = {CORDONED_GPUS: "GPU-a-0: Xid 79", QUARANTINED_GPUS: "GPU-a-1"}
    nodes = [
        node("a", cards=3, annotations=cordons | {MAINTENANCE: "2999-01-05T08:00Z/4h"}),
        node("b", cards=1, annotations={QUARANTINED: "Jobs failed"}),
        node("c", cards=1, annotations={MAINTENANCE: "2001-01-01T00:00Z/2999-01-01T00:00Z"}),
    ]
    views = survey(nodes, [], {}, complete=True)
    assert [(card.cordon, card.free) for card in views[0].cards] == [
        ("cordoned: Xid 79", 0),
        ("quarantined", 0),
        ("", 16384),
    ]
    assert (
        views[0].maintenance == "Maintenance from 2999-01-05T08:00:00Z until 2999-01-05T12:00:00Z"
    )
    assert [view.closed for view in views] == ["", "quarantined", "under maintenance"]
    assert (totals(views)["cordoned"], totals(views)["unhealthy"]) == (2, 0)
