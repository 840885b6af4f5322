"""A real Volcano takes and refuses the files that the unit tests say it does."""

import re

import pytest

from sandbox import volcano
from tests.e2e.harness.waiting import eventually
from tests.scheduler.config.files import COPIED, REFUSED, TAKEN

FILES = {
    "copied": (COPIED[0], True),
    **{name: (text, True) for name, (text, _, _) in TAKEN.items()},
    **{name: (text, False) for name, text in REFUSED.items()},
}


def start_on(sandbox, text):
    """Returns the actions that it runs with, once it has got through a session."""
    scheduler = sandbox.process(volcano.SCHEDULER)
    scheduler.stop()
    sandbox.scheduler_conf.write_text(text)
    scheduler.start()

    def served():
        found = volcano.metrics(sandbox, volcano.SCHEDULER)
        return re.search(r"e2e_scheduling_latency_milliseconds_count [1-9]", found) and found

    return set(re.findall(r'_count\{action="(\w+)"', eventually(served)))


@pytest.mark.parametrize(("text", "taken"), FILES.values(), ids=FILES)
def test_volcano_starts_on_the_file_or_else_on_its_default(stage, text, taken):
    default = {"enqueue", "allocate", "backfill"}
    assert start_on(stage.sandbox, text) == ({"enqueue", "allocate"} if taken else default)
