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
    [(0, 0, 0), (1, 0.001, 0.03), (100, 0.001, 0.3), (1, 0.1, 0.2), (1, 30, 1)],
    ids=["idle", "one call", "a burst", "a slow call", "a timeout"],
)
def test_only_a_burst_or_a_slow_server_holds_other_writes_for_long(calls, apart, left):
    clock = Clock()
    rush = Rush(clock)
    start(rush, clock, calls, apart)
    assert rush.left() == pytest.approx(left)
    clock.now += 1.01
    assert rush.left() == 0


def test_a_trickle_of_quick_calls_is_no_burst():
    clock = Clock()
    rush = Rush(clock)
    for _ in range(100):
        clock.now += 0.1
        start(rush, clock, 1, 0.001)
    assert rush.left() == pytest.approx(0.03)


def test_a_call_that_hangs_holds_nothing_up():
    clock = Clock()
    rush = Rush(clock)
    with rush.starting_work():
        clock.now += 1
        assert rush.left() == 0
