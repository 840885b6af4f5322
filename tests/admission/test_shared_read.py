import queue
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from admission.shared_read import SharedRead

PATIENCE = 30


class Source:
    """Each read lasts until the test gives it a result."""

    def __init__(self):
        self.begun, self.results = queue.Queue(), queue.Queue()

    def read(self):
        self.begun.put(None)
        result = self.results.get(timeout=PATIENCE)
        if isinstance(result, Exception):
            raise result
        return result

    def await_read(self):
        self.begun.get(timeout=PATIENCE)


def test_threads_share_the_next_read_and_wait_for_no_later_one():
    source = Source()
    shared = SharedRead(source.read, None)
    with ThreadPoolExecutor(20) as pool:

        def ask():
            return pool.submit(shared.since, time.monotonic())

        first = ask()
        source.await_read()
        early = [ask() for _ in range(8)]
        source.results.put("first")
        assert first.result(PATIENCE) == "first"
        source.await_read()
        late = [ask() for _ in range(8)]
        source.results.put("second")
        source.await_read()

        assert {each.result(PATIENCE) for each in early} == {"second"}

        source.results.put("third")
        assert {each.result(PATIENCE) for each in late} == {"third"}
    assert source.begun.empty()


def test_a_failed_read_is_not_shared_and_blocks_no_other():
    source = Source()
    shared, asked = SharedRead(source.read, None), time.monotonic()
    source.results.put(OSError("no answer"))
    source.results.put("good")
    with pytest.raises(OSError, match="no answer"):
        shared.since(asked)
    assert [shared.since(asked), shared.since(asked)] == ["good", "good"]
