import pytest

from pyroclast.kube.rush import Rush


class Clock:
    now = 100.0

    def __call__(self):
        return self.now


def start(rush, clock, calls, apart):
    for _ in range(calls):
        with rush.starting_work():
            clock.now += apart


@pytest.mark.parametrize(
    ("calls", "apart", "left"),
    [(0, 0, 0), (1, 0.001, 0.03), (100, 0.001, 0.3), (100, 0.1, 0.03)],
    ids=["idle", "one call", "a burst", "a trickle"],
)
def test_only_a_burst_holds_other_writes_for_long(calls, apart, left):
    clock = Clock()
    rush = Rush(clock)
    start(rush, clock, calls, apart)
    assert rush.left() == pytest.approx(left)
    clock.now += 0.31
    assert rush.left() == 0


def test_a_call_that_hangs_holds_nothing_up():
    clock = Clock()
    rush = Rush(clock)
    with rush.starting_work():
        clock.now += 1
        assert rush.left() == 0
