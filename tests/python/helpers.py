"""What the tests of the Python package share."""

import time

from portals import EventType

PATIENCE = 60  # seconds: a wait that takes this long has hung


def expect(queue, *types):
    """Takes successful events of these types, and returns the last."""
    for wanted in types:
        event = queue.wait(PATIENCE).check()
        assert event.type is wanted, event
    return event


def acked(queue):
    return expect(queue, EventType.SEND, EventType.ACK)


def failure(queue):
    """Returns why the next operation to end failed."""
    while (event := queue.wait(PATIENCE)).type is EventType.SEND and event.ok:
        pass
    return event.ni_fail_type


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def pinned(buffer):
    """Reports whether something keeps a bytearray from being resized."""
    try:
        buffer.append(0)
    except BufferError:
        return True
    buffer.pop()
    return False
