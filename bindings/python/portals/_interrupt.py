"""Ctrl-C during the library's calls that take no timeout. Python runs signal handlers only between calls."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator

from ._resource import exiting
from ._waiting import SLICE


def _gets_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


def interruptibly[T](call: Callable[[], T], under_way: set[threading.Event] | None = None) -> T:
    """Makes a call in another thread, where it goes on if a signal handler raises in this one.

    Until the call is over, under_way holds an event for `wait_for`.
    """
    if exiting.is_set() or not _gets_signals():
        return call()
    over, events = threading.Event(), set() if under_way is None else under_way
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        events.add(over)
        try:
            results.append(call())
        except BaseException as error:
            errors.append(error)
        events.discard(over)
        over.set()

    try:
        threading.Thread(target=run, name="portals", daemon=True).start()
    except RuntimeError:  # there are no more threads, as in an exit handler
        return call()
    wait_for({over})
    if errors:
        raise errors.pop()
    return results[0]


def wait_for(events: set[threading.Event]) -> None:
    """Waits for the events. A signal that another thread has taken wakes no wait, so this looks now and then."""
    for event in events.copy():
        while not event.wait(SLICE):
            pass


def flush_output() -> None:
    """Writes out what has been printed, before something that may end the process."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


@contextlib.contextmanager
def ctrl_c_kills() -> Iterator[None]:
    """Lets Ctrl-C end the process at once. At exit, an exception would only lead to the library's own wait."""
    if not _gets_signals() or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    flush_output()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
