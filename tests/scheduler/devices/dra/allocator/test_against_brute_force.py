"""The search skips choices, and the bound on copies makes none. Neither may lose a solution."""

import itertools
import os
import random
from collections import Counter

from scheduler.devices.dra.allocator.bounds import most_copies
from scheduler.devices.dra.allocator.devices import exact
from tests.scheduler.devices.dra.allocator.objects import (
    DRIVER,
    Node,
    claim,
    device,
    option,
    resource_slice,
    values,
)

SEEDS = range(int(os.environ.get("PYROCLAST_PROPERTY_SEEDS", 15)) * 20)


def random_node(rng):
    devices = [
        device(
            f"d{at}",
            capacity={"memory": rng.choice("46")},
            counters=rng.choice([None, None, {rng.choice("xy"): {"c": rng.choice("12")}}]),
            more={"allowMultipleAllocations": rng.random() < 0.25},
            kind=rng.randrange(2),
            numa=rng.randrange(3),
        )
        for at in range(rng.randint(2, 6))
    ]
    sets = [{"name": name, "counters": values({"c": 2})} for name in "xy"]
    return Node(resource_slice("s", devices, of=2), resource_slice("t", of=2, sharedCounters=sets))


def random_claim(rng):
    def some_option(**name):
        kind = [f'device.attributes["{DRIVER}"].kind == {rng.randrange(2)}'] * rng.randrange(2)
        asked = {"requests": {"memory": rng.choice("125")}}
        return option(*kind, count=rng.choice([1, 1, 2]), capacity=asked, **name)

    requests = [
        {"name": name, "exactly": some_option()}
        if rng.random() < 0.7
        else {"name": name, "firstAvailable": [some_option(name=each) for each in "ab"]}
        for name in "rs"[: rng.randint(1, 2)]
    ]
    rule = rng.choice(["matchAttribute", "distinctAttribute"])
    constraint = {rule: f"{DRIVER}/numa", "requests": rng.choice([[], ["r"]])}
    return claim(*requests, constraints=[constraint] * rng.randrange(2))


def is_valid(on, claims, picks):
    """`picks` has a claim's index, an option and its candidates, for each request."""
    chosen = [each for _, _, candidates in picks for each in candidates]
    counters = Counter()
    for each in on.reach.devices:
        mine = [c for c in chosen if c.device is each]
        if each.shared:
            memory = sum(value for c in mine for _, value in c.consumption)
            memory += on.used.consumed(each.id).get("memory", 0)
            if memory > exact(each.spec.capacity["memory"].value):
                return False
        elif len(mine) + on.used.in_use(each.id) > 1:
            return False
        counters.update(dict(each.counters if mine or on.used.in_use(each.id) else ()))
    for at, wanted in enumerate(claims):
        for constraint in wanted.constraints:
            bound = [c for of, picked, cs in picks if of == at and picked.constraints for c in cs]
            numas = {each.device.values(constraint.attribute) for each in bound}
            if len(numas) != (len(bound) if constraint.distinct else 1):
                return False
    return all(value <= exact(2) for value in counters.values())


def first_solution(on, claims):
    reach = on.reach
    choices = [
        [
            (at, each, candidates)
            for each in options
            for candidates in itertools.combinations(reach.candidates(each), each.count)
        ]
        for at, wanted in enumerate(claims)
        for options in wanted.requests
    ]
    picks = next((p for p in itertools.product(*choices) if is_valid(on, claims, p)), None)
    return picks and [each.device.spec.name for _, _, candidates in picks for each in candidates]


def test_the_search_finds_the_first_solution_and_the_bound_is_never_too_low():
    served = Counter()
    for seed in SEEDS:
        rng = random.Random(seed)
        on, bodies = random_node(rng), [random_claim(rng) for _ in range(rng.choice([1, 1, 2]))]
        claims = [on.wanted(body) for body in bodies]
        bounds = []
        while True:
            bounds.append(most_copies(claims, on.reach, on.used))
            expected = first_solution(on, claims)
            assert on.allocate(*bodies) == expected, seed
            if expected is None:
                break
        assert all(bound >= left for left, bound in enumerate(reversed(bounds))), seed
        served[min(len(bounds) - 1, 2)] += 1
    assert min(served[copies] for copies in range(3)) > len(SEEDS) / 10
