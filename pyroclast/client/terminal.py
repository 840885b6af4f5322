"""This process's standard streams, for an interactive session."""

import asyncio
import concurrent.futures
import contextlib
import functools
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator

_CHUNK = 32 * 1024


def size() -> os.terminal_size:
    return os.get_terminal_size(sys.stdin.fileno())


@contextlib.contextmanager
def raw_mode(on_resize: Callable[[], object]) -> Iterator[None]:
    """Every key goes to the remote terminal, Ctrl-C included. It needs a running event loop."""
    import termios  # Windows has neither module
    import tty

    descriptor, loop = sys.stdin.fileno(), asyncio.get_running_loop()
    before = termios.tcgetattr(descriptor)
    tty.setraw(descriptor, termios.TCSANOW)  # this keeps what was typed ahead
    loop.add_signal_handler(signal.SIGWINCH, on_resize)
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)
        with contextlib.suppress(termios.error):  # the terminal may have hung up
            termios.tcsetattr(descriptor, termios.TCSADRAIN, before)


async def forward_input(send: Callable[[bytes], Awaitable[None]]) -> None:
    """Until standard input ends. It is read no faster than it is sent."""
    while data := await _in_thread(_read):
        await send(data)


async def write(data: bytes, *, error: bool = False) -> None:
    """A slow reader holds up only the caller, and not the signs of life that keep the session."""
    descriptor = (sys.stderr if error else sys.stdout).fileno()
    while data:
        data = await _in_thread(functools.partial(_write_some, descriptor, data))


def _write_some(descriptor: int, data: bytes) -> bytes:
    """Returns the rest."""
    return data[os.write(descriptor, data) :]


def _read() -> bytes:
    with contextlib.suppress(OSError):
        return os.read(sys.stdin.fileno(), _CHUNK)
    return b""


async def _in_thread(call: Callable[[], bytes]) -> bytes:
    """Unlike those of `asyncio.to_thread`, this thread does not keep the process from exiting."""
    future: concurrent.futures.Future[bytes] = concurrent.futures.Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except OSError as error:
                future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)
