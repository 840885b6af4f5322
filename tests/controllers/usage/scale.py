"""What the usage record costs: `python -m tests.controllers.usage.scale`. No API server runs."""

import random
import time
import uuid

from msgspec.structs import replace

from controllers.usage import packing
from pyroclast.api.submitter import USER
from pyroclast.usage import record
from pyroclast.usage.periods import Unit
from pyroclast.usage.tables import Account
from tests.controllers.usage.test_meter import T, group, meter, pod


def timed(action):
    began = time.process_time()
    return action(), (time.process_time() - began) * 1000


def renamed(each, **fields):
    return replace(each, metadata=replace(each.metadata, **fields))


def checkpoint(count, users):
    chance, template = random.Random(1), group()
    groups = [
        renamed(
            template, name=f"g{n}", annotations={USER: f"{chance.randbytes(5).hex()}@lab.example"}
        )
        for n in range(users)
    ]
    counted, _ = meter(*groups)
    pods = [
        renamed(pod("p", chance.randrange(3600), group=f"g{n % users}"), uid=str(uuid.uuid4()))
        for n in range(count)
    ]
    _, observing = timed(lambda: [counted.observe(each, T + 3600) for each in pods])

    def take():
        counted.advance(T + 3600)
        taken = counted.checkpoint(0)
        taken.latest = packing.batch_of(counted.ledger, 0, {})
        return taken

    taken, taking = timed(take)
    encoded, encoding = timed(lambda: packing.packed_checkpoint(taken))
    whole = len(record.encode(taken)) == len(encoded)
    print(
        f"{count} pods of {users} users: {observing * 1000 / count:.0f} µs for each start; a",
        f"checkpoint of {len(encoded) / 1000:.0f} kB in {taking + encoding:.0f} ms;",
        f"all fit: {whole}",
    )


def month(rows):
    chance = random.Random(1)
    table = {
        Account(f"q{n % 50}", f"{chance.randbytes(5).hex()}@lab.example", f"ns{n % 50}", "H100"): [
            chance.randrange(10**7) / 4 for _ in range(6)
        ]
        for n in range(rows)
    }
    more = {Unit.MONTH.around(T)[0]: table}
    encoded, took = timed(
        lambda: packing.packed_archive(record.Archive(), Unit.MONTH, more, record.Batch(), T)
    )
    print(f"A month of {rows} rows: {len(encoded) / 1000:.0f} kB in {took:.0f} ms")


if __name__ == "__main__":
    for size in ((1000, 100), (10_000, 1000), (60_000, 5000)):
        checkpoint(*size)
    month(20_000)
