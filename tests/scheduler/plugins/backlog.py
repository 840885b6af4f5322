"""Queues full of one-CPU Jobs, each named after its queue."""

from collections import Counter


def cpu(amount):
    return {"cpu": amount}


def backlog(world, template=None, /, **jobs):
    for queue, how_many in jobs.items():
        for index in range(how_many):
            world.job(f"{queue}-{index}", queue=queue, **(template or cpu(1)))


def held(world):
    """By queue, how many pods run."""
    counts = Counter()
    for name, pods in world.running().items():
        counts[name.rpartition("-")[0]] += pods
    return dict(counts)


def fill(world, pods):
    world.job("default-filler", pods, minimum=1, cpu=1)
    world.run()


def free_at_once(world):
    world.run(1).finish("default-filler")
    return world.run(1)


def free_bit_by_bit(world, pause=1):
    for pod in world.run(1).pods("default-filler"):
        world.end(pod)
        world.run(pause)
    return world


def free_slowly(world):
    """Slowly enough for those who wait to get reservations."""
    return free_bit_by_bit(world, pause=40)


FREEINGS = [free_at_once, free_bit_by_bit, free_slowly]
