import asyncio

from pyroclast.kube.deferral import Deferral


async def test_nothing_waits_without_a_rush():
    assert Deferral(lambda: False, print).wait("a") == 0


async def test_held_keys_are_woken_when_the_rush_ends_and_not_held_again():
    rush, woken = [True], asyncio.Queue()
    deferral = Deferral(lambda: rush[0], woken.put_nowait, longest=3600)
    assert [deferral.wait(key) for key in "aba"] == [3600] * 3
    deferral.settle("b")

    rush[0] = False

    assert await woken.get() == "a"
    assert woken.empty()
    rush[0] = True
    assert deferral.wait("a") == 0
    deferral.settle("a")
    assert deferral.wait("a") == 3600


async def test_an_endless_rush_holds_nothing_for_ever():
    woken = asyncio.Queue()
    deferral = Deferral(lambda: True, woken.put_nowait, longest=0.01)
    assert deferral.wait("a")
    assert await woken.get() == "a"
    assert deferral.wait("a") == 0


async def test_held_keys_are_woken_a_few_at_a_time_so_that_a_new_rush_stops_the_rest():
    rush, woken = [True], asyncio.Queue()
    deferral = Deferral(lambda: rush[0], woken.put_nowait, longest=3600)
    for key in range(100):
        deferral.wait(str(key))

    rush[0] = False
    assert await woken.get() == "0"
    rush[0] = True

    assert deferral.wait("0") == 0
    assert deferral.wait("99") == 3600
