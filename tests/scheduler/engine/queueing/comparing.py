"""Plays one history twice, to show that something which only looks on changes nothing."""

from unittest.mock import patch

from scheduler.engine.state.pacer import Pacer
from tests.scheduler.world import World


def assert_same_history(made, seed, world_class):
    """Steps are not cut short here. An onlooker fills caches, so a step would get further before
    its end, and news of that same instant would arrive at another point."""
    with patch.object(Pacer, "spend", lambda *_: None):
        plain, watched = (made(seed, each) for each in (World, world_class))
        for history in (plain, watched):
            history.play(60)
    assert plain.world.decisions == watched.world.decisions
    assert plain.world.engine.attempts == watched.world.engine.attempts
