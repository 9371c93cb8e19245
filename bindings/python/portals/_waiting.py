"""Timeouts, and sleeping on a queue's or counter's descriptor under asyncio."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ._errors import ArgumentError

if TYPE_CHECKING:
    import asyncio

# Python runs signal handlers only between calls, so no call waits longer than this.
SLICE_MS = 50
SLICE = SLICE_MS / 1000


def deadline_after(timeout: float | None) -> float:
    """Returns the monotonic time at which a timeout in seconds runs out."""
    if timeout is None:
        return math.inf
    if timeout != timeout:
        raise ArgumentError("the timeout is not a number")
    return time.monotonic() + timeout


def slices(timeout: float | None, spent: int = 0) -> Iterator[int]:
    """Yields timeouts for the library, in milliseconds, until one in seconds has run out. There is at least one."""
    left = math.inf if timeout is None else max(timeout - spent / 1000, 0)
    deadline = deadline_after(left)
    while True:
        yield math.ceil(min(left * 1000, SLICE_MS))
        if (left := deadline - time.monotonic()) <= 0:
            return


class _Watch:
    """The tasks of one event loop that sleep on one descriptor: a loop allows it only one reader."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.fd: int | None = None
        self.sleepers: dict[asyncio.Future[None], None] = {}  # in order of arrival

    def follow(self, fd: int) -> None:
        if self.fd is None:
            self.fd = os.dup(fd)  # the original may be closed while the loop has it
            self.loop.add_reader(self.fd, self.wake)

    def wake(self) -> None:
        for sleeper in self.sleepers:
            _resolve(sleeper)

    def close(self) -> None:
        if self.fd is not None:
            self.loop.remove_reader(self.fd)
            os.close(self.fd)


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


_watches: dict[tuple[object, asyncio.AbstractEventLoop], _Watch] = {}
os.register_at_fork(after_in_child=_watches.clear)


async def sleep_on(owner: object, arm: Callable[[], int], deadline: float) -> bool:
    """Sleeps until the descriptor that arm returns may be readable. Returns False if the deadline had passed.

    It takes nothing from the library, so cancelling it loses nothing.
    """
    import asyncio  # slow to import, and loaded already if this runs

    if (left := deadline - time.monotonic()) <= 0:
        return False
    loop = asyncio.get_running_loop()
    if (owner, loop) not in _watches:
        _watches[owner, loop] = _Watch(loop)
    watch, sleeper = _watches[owner, loop], loop.create_future()
    watch.sleepers[sleeper] = None
    timer = loop.call_later(left, _resolve, sleeper) if left < math.inf else None
    try:
        watch.follow(arm())  # after the watch exists, so that closing owner either fails this or finds that
        await sleeper
    finally:
        if timer:
            timer.cancel()
        del watch.sleepers[sleeper]
        if not watch.sleepers:
            _watches.pop((owner, loop), None)
            watch.close()
    return True


def rouse(owner: object = None) -> None:
    """Makes the tasks that sleep on owner, or on anything, look again. Any thread may call it."""
    for (watched, loop), watch in _watches.copy().items():
        if owner is None or watched is owner:
            with contextlib.suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(watch.wake)
