"""The work queue."""

import asyncio
import contextlib

import uvloop

from pyroclast.kube.workqueue import WorkQueue


async def work_until(queue, reconcile, last="last", workers=1):
    """Run the queue until it reaches the key `last`."""
    reached = asyncio.Event()

    async def work(key):
        return reached.set() if key == last else await reconcile(key)

    running = asyncio.create_task(queue.run(work, workers))
    await reached.wait()
    running.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await running


async def test_a_key_added_many_times_is_worked_once():
    queue, worked = WorkQueue("test"), []
    for key in ["a", "b", "a", "a", "b", "last"]:
        queue.add(key)

    async def reconcile(key):
        worked.append(key)

    await work_until(queue, reconcile)

    assert worked == ["a", "b"]


async def test_urgent_keys_go_first_in_the_order_in_which_they_became_urgent():
    queue, worked = WorkQueue("test"), []
    for key in ["a", "b", "c", "last"]:
        queue.add(key)
    for key in ["new", "c", "new"]:
        queue.add(key, urgent=True)
    queue.add("c")

    async def reconcile(key):
        worked.append(key)
        if worked == ["new"]:
            queue.add("new")
            queue.add("new", urgent=True)

    await work_until(queue, reconcile)

    assert worked == ["new", "c", "new", "a", "b"]


async def test_a_key_added_during_its_work_is_worked_again_but_not_alongside():
    queue, steps = WorkQueue("test"), []
    queue.add("a")

    async def reconcile(key):
        steps.append("begin")
        queue.add("a" if len(steps) == 1 else "last")
        for _ in range(10 if len(steps) == 1 else 0):
            await asyncio.sleep(0)
        steps.append("end")

    await work_until(queue, reconcile, workers=4)

    assert steps == ["begin", "end", "begin", "end"]


async def test_failures_back_off_up_to_a_limit_and_success_resets_it(monkeypatch):
    queue, delays = WorkQueue("test", first_retry=1, longest_retry=4), []
    outcomes = iter([KeyError, KeyError, KeyError, KeyError, 60, KeyError])
    monkeypatch.setattr(queue, "add_after", lambda key, s: (delays.append(s), queue.add(key)))
    queue.add("a")

    async def reconcile(key):
        outcome = next(outcomes, None)
        if outcome is KeyError:
            raise outcome
        return outcome or queue.add("last")

    await work_until(queue, reconcile)

    assert delays == [1, 2, 4, 4, 60, 1]


async def test_a_failing_key_holds_up_no_other_and_the_earlier_time_stands():
    queue, worked = WorkQueue("test", first_retry=3600), []
    queue.add("bad")
    for seconds in (3600, 0.01, 3600):
        queue.add_after("last", seconds)

    async def reconcile(key):
        worked.append(key)
        raise KeyError(key)

    await work_until(queue, reconcile)

    assert worked == ["bad"]


def test_delays_too_short_for_a_timer_work_under_uvloop():
    async def main():
        queue = WorkQueue("test")
        for seconds in (0, 0.0001, -1, 60):
            queue.add_after("last", seconds)
        await work_until(queue, reconcile=None)
        return queue._timers

    assert uvloop.run(main()) == {}
