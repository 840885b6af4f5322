"""Other devices that would serve a pod, for when a quota forbids the ones that it would get.

These are the later entries of a `firstAvailable`, and GPUs of another model or size.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product

from scheduler.devices.dra.allocator.errors import AllocationError
from scheduler.devices.dra.allocator.reach import Reach
from scheduler.devices.dra.allocator.requests import Wanted, options_of, requests_of
from scheduler.devices.dra.allocator.search import Solution
from scheduler.devices.dra.fit import Fit
from scheduler.devices.dra.gpus import GpuCounter

MOST_CHOICES = 64
"""How many combinations of entries are tried, and how many sets of a node's devices."""


def choices(claims: Sequence[Wanted]) -> Iterator[list[Wanted]]:
    """The claims with one option for each request, in the order of preference."""
    for chosen in product(*requests_of(claims)):
        each = iter(chosen)
        yield [replace(c, requests=[[next(each)] for _ in c.requests]) for c in claims]


def other_solutions(fit: Fit, row: int, reach: Reach, gpus: GpuCounter) -> Iterator[Solution]:
    claims = fit.claims_on(row)
    parts = _parts_of(reach, claims, gpus)
    if not parts and all(len(options) == 1 for options in requests_of(claims)):
        return
    for choice in islice(choices(claims), MOST_CHOICES):
        wants_all = any(option.count is None for option in options_of(choice))
        for devices in [reach] if wants_all else [reach, *parts]:
            with suppress(AllocationError):
                if solution := fit.solve_within(choice, devices):
                    yield solution


def _parts_of(reach: Reach, claims: Sequence[Wanted], gpus: GpuCounter) -> list[Reach]:
    """The node with only the GPUs of one model, or of one size too, or with none."""
    options = options_of(claims)
    candidates = {each.device: each for option in options for each in reach.candidates(option)}
    counts = {device: gpus.count_candidate(each) for device, each in candidates.items()}
    kinds = sorted({each for each in counts.values() if each})
    allowed = [{each for each in kinds if each[0] == model} for model in dict(kinds)]
    allowed += [*({each} for each in kinds), set()]
    found = []
    for some in islice(dict.fromkeys(map(frozenset, allowed)), MOST_CHOICES):
        kept = [d for d in reach.devices if d in counts and (not counts[d] or counts[d] in some)]
        if 0 < len(kept) < len(counts):
            found.append(Reach([(each, candidates[each].pool) for each in kept], reach.problems))
    return found
