"""A gang's pods are accepted one after another, and only the first and last concern the rest."""

from unittest.mock import patch

from scheduler.engine.commit import Commit
from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import World


def reviews_while_starting(pods):
    world = World()
    world.node(cards=8)
    world.job("gang", pods, limits=vgpu(1000))
    real = Commit.group_changed
    with patch.object(Commit, "group_changed", autospec=True, side_effect=real) as review:
        assert world.run().running() == {"gang": pods}
    assert world.engine.status("default/gang").scheduled
    return review.call_count


def test_a_larger_gang_is_reviewed_no_more_often_while_it_starts():
    assert reviews_while_starting(12) == reviews_while_starting(3)
