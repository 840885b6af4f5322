"""Waiting on conditions."""

import asyncio
import time

PATIENCE = 60
_ANYTHING_TRUE = object()


def eventually(read, equals=_ANYTHING_TRUE, *, timeout=PATIENCE, context=str):
    """Poll `read` until its value is true, or is `equals`, and return that value.

    A failed assertion inside `read` counts as "not yet".
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        try:
            value = read()
            if value if equals is _ANYTHING_TRUE else value == equals:
                return value
        except AssertionError as failure:
            value = failure
        if time.monotonic() > deadline:
            wanted = "something true" if equals is _ANYTHING_TRUE else repr(equals)
            raise AssertionError(
                f"waited {timeout} s for {wanted}; last saw {value!r}\n{context()}"
            )
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)


async def soon(read, *equals):
    """`eventually` for a test whose event loop must keep running meanwhile."""
    return await asyncio.to_thread(eventually, read, *equals)
