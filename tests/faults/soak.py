"""`make soak`: hundreds of faults against two replicas each of the controllers and scheduler."""

import argparse
import random
import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.faults.rig import Rig
from tests.faults.run import Run

_ROUND = 100
_LONG_RUN = 200
"""A run of so many faults of all kinds fails if any of the following never happened."""
EXPECTED = (
    *("binds", "cards given", "retries", "preemptions", "time limits reached"),
    *("CronJob runs", "flows ended", "arrays ended", "trials retried"),
    *("seniority reservations", "eviction reservations", "repair reservations"),
    *("stage reservations", "pods moved", "claims allocated"),
    *("QueueLimit waits", "GpuModelQuota waits", "UserLimit waits"),
    *("plugin exceptions", "SchedulerError waits"),
    *("configurations reloaded", "configurations refused", "GPU seconds billed"),
)
_EXPECTED_OF_SHARDS = ("nodes used by the other shard", "binds under a limit that shards share")


def never_happened(seen, *, sharded):
    expected = EXPECTED + _EXPECTED_OF_SHARDS * sharded
    return [f"not covered: there were no {each}" for each in expected if not seen[each]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--gap", type=float, default=1, help="mean seconds between faults")
    parser.add_argument("--lease", type=int, default=8, help="seconds; 0 runs no standbys")
    parser.add_argument("--only", default="", help="a regular expression for the faults' names")
    parser.add_argument("--shards", type=int, choices=(1, 2), default=2, help="1 for no NodeShards")
    options = parser.parse_args()
    folder, began = Path(tempfile.mkdtemp(prefix="pyroclast-soak-")), time.monotonic()
    print(f"Seed {options.seed}. The history and logs stay in {folder} if this fails.", flush=True)
    sharded = options.shards == 2
    budget = 3 + options.faults // 30  # it runs out in the run's second half
    with Rig(folder, options.lease, sharded=sharded, moves_per_hour=budget) as rig:
        run = Run(rig, options.seed, at_once=7, hold=1)
        run.kinds = [kind for kind in run.kinds if re.search(options.only, kind)]
        while (left := options.faults - run.struck.total()) > 0 and not run.violations:
            run.round(run.draw(min(left, _ROUND)), options.gap)
            print(f"{run.struck.total()} faults; came right in {run.calms[-1]:.0f} s", flush=True)
        violations, seen = run.verdict()
        bill = run.bill()
    violations += bill.violations
    seen["GPU seconds billed"] = round(bill.gpu_seconds)
    complete = not violations and options.faults >= _LONG_RUN and not options.only
    gaps = never_happened(seen, sharded=sharded) if complete else []
    print(bill)
    for title, counts in (("Faults", run.struck), ("Seen", seen)):
        print(f"{title}:", ", ".join(f"{name} {count}" for name, count in counts.most_common()))
    if waits := run.takeovers:
        print(
            f"{len(waits)} takeovers of a lease of {options.lease} s came {min(waits):.1f} to",
            f"{max(waits):.1f} s after the last renewal; median {statistics.median(waits):.1f} s",
        )
    summary = f"{len(violations)} violations in {time.monotonic() - began:.0f} s"
    print(*violations, *gaps, summary, sep="\n")
    if not violations:
        shutil.rmtree(folder)
    return bool(violations or gaps)


if __name__ == "__main__":
    sys.exit(main())
