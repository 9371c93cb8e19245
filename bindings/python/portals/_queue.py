"""Event queues."""

from __future__ import annotations

import collections
import ctypes
import functools
from collections.abc import Buffer, Callable, Sequence
from ctypes import byref
from typing import TYPE_CHECKING

from . import raw
from ._buffer import records
from ._errors import ArgumentError, ClosedError, Timeout, error_for, unsigned
from ._event import NO_EVENT, Event, PhysicalEvent, event_dtype
from ._library import library
from ._pin import lingering, sweep
from ._resource import Resource, handle_of
from ._waiting import SLICE, SLICE_MS, deadline_after, rouse, sleep_on, slices

if TYPE_CHECKING:
    import numpy
    from numpy.typing import NDArray

    from ._ni import NI

_EVENT_SIZE = ctypes.sizeof(Event)
_EMPTY = raw.PTL_EQ_EMPTY
_POLL = float("-inf")  # this very object, as a timeout, makes `wait` return None instead of raising
_DROPPED = "the queue was full, and its oldest events were overwritten: make it larger, or use flow control"

# Without declared parameters, ctypes converts arguments several times more quickly.
_poll: Callable[..., int] = library["PtlEQPoll"]
_unread = byref(ctypes.c_uint())
_event_dtype = functools.cache(event_dtype)


class EventQueue(Resource):
    """A queue of events, from `NI.event_queue`.

    Waits release the GIL, and take timeouts in seconds, or None for no limit. An exception that
    ends one, such as KeyboardInterrupt, takes no event with it. If the queue has overflowed, one
    call raises `EventsDropped`, and the next carries on with the oldest event left.
    """

    _noun = "event queue"

    def __init__(self, ni: NI, size: int) -> None:
        handle = raw.ptl_handle_eq_t()
        ni._check(raw.PtlEQAlloc(ni.handle, unsigned("size", size), byref(handle)))
        self.ni, self.handle, self._closed = ni, handle.value, False
        self._handles = byref(handle)
        self._event = Event if ni.logical else PhysicalEvent
        self._held: collections.deque[Event] = collections.deque()  # taken by a call that then raised
        ni._completions.add(self)

    def close(self) -> None:
        """Frees the queue. Waits on it raise `ClosedError`, and later events are discarded."""
        if not self._closed:
            raw.PtlEQFree(self._give_up())
            self._held.clear()
            rouse(self)

    def __del__(self) -> None:
        self.close()

    def _unhold(self) -> Event | None:
        try:
            return self._held.popleft()
        except IndexError:
            return None

    def _error(self, code: int) -> BaseException:
        return error_for(code, _DROPPED) if code == raw.PTL_EQ_DROPPED else super()._error(code)

    def poll(self) -> Event | None:
        """Takes the oldest event, or returns None at once if there is none."""
        return self.wait(_POLL)

    def wait(self, timeout: float | None = None) -> Event:
        """Waits for an event and takes it, or raises `Timeout`. The event may report a failure: see `Event.check`."""
        if self._held and (held := self._unhold()):
            return held
        event = self._event()
        event._type = NO_EVENT
        first = SLICE_MS if timeout is None or timeout >= SLICE else 0  # most waits end in it, and need no clock
        try:
            if code := _poll(self._handles, 1, first, byref(event), _unread):
                if code == _EMPTY and timeout is _POLL:
                    return None  # type: ignore[return-value]
                for milliseconds in slices(timeout, first) if code == _EMPTY else ():
                    if self._held and (held := self._unhold()):  # another thread has put it back
                        return held
                    if (code := _poll(self._handles, 1, milliseconds, byref(event), _unread)) != _EMPTY:
                        break
                if code:
                    raise Timeout(f"no event came in {timeout} s") if code == _EMPTY else self._error(code)
            if lingering:
                sweep()
            return event
        except BaseException:
            if event._type != NO_EVENT:
                self._held.append(event)
            raise

    async def wait_async(self, timeout: float | None = None) -> Event:
        """`wait` for asyncio. It sleeps on the queue's descriptor, and cancelling it loses no event."""
        deadline = deadline_after(timeout)
        while (event := self.poll()) is None:
            if not await sleep_on(self, self.arm, deadline):
                raise Timeout(f"no event came in {timeout} s")
        return event

    def __aiter__(self) -> EventQueue:
        return self

    async def __anext__(self) -> Event:
        """`async for event in queue` goes on until the queue is closed."""
        try:
            return await self.wait_async()
        except ClosedError:
            raise StopAsyncIteration from None

    def arm(self) -> int:
        """Returns a file descriptor that is unreadable until the queue holds an event, for other event loops.

        Call `poll` until it returns None, then this, before each sleep. Do not read or close the descriptor.
        """
        fd = ctypes.c_int()
        self._check(raw.PtlXEQArm(self.handle, byref(fd)))
        return fd.value

    def take_into(self, buffer: Buffer, *, least: int = 1, timeout: float | None = None) -> int:
        """Takes as many events as fit in an array of `event_dtype()`, and returns their number.

        It waits until there are `least`. When the time runs out it returns what there is, which may be nothing.
        """
        view, most = records(buffer, _EVENT_SIZE, "events")
        if view.readonly or not 0 < most >= unsigned("least", least):
            raise ArgumentError(f"the array must be writable, with room for at least {max(least, 1)} events")
        count, taken = 0, raw.ptl_size_t()
        try:
            while count < most and self._held and (held := self._unhold()):
                view[count * _EVENT_SIZE : (count + 1) * _EVENT_SIZE] = bytes(held)
                count += 1
            for milliseconds in slices(timeout) if count < most else ():
                room = raw.ptl_event_t.from_buffer(view, count * _EVENT_SIZE)
                code = raw.PtlXEQTake(
                    self.handle, room, max(least - count, 0), most - count, milliseconds, byref(taken)
                )
                count, taken.value = count + taken.value, 0
                if code and code != _EMPTY:
                    raise self._error(code)
                if count >= least:
                    break
            if lingering:
                sweep()
            return count
        except BaseException:
            self._held.extendleft(reversed(self._events_in(view, count + taken.value)))
            raise

    def _events_in(self, buffer: Buffer, count: int) -> list[Event]:
        return [self._event.from_buffer_copy(buffer, i * _EVENT_SIZE) for i in range(count)]

    def take(self, most: int = 256, *, least: int = 1, timeout: float | None = None) -> list[Event]:
        """Takes up to `most` events in one call of the library, waiting as `take_into` does."""
        buffer = bytearray(unsigned("most", most) * _EVENT_SIZE)
        return self._events_in(buffer, self.take_into(buffer, least=least, timeout=timeout))

    def take_array(self, most: int = 256, *, least: int = 1, timeout: float | None = None) -> NDArray[numpy.void]:
        """`take`, with the events as a NumPy array of `event_dtype()`."""
        import numpy

        buffer = bytearray(unsigned("most", most) * _EVENT_SIZE)
        return numpy.frombuffer(buffer, _event_dtype(), self.take_into(buffer, least=least, timeout=timeout))

    @staticmethod
    def wait_any(queues: Sequence[EventQueue], timeout: float | None = None) -> tuple[EventQueue, Event]:
        """Waits on several queues of one NI, and returns the first that has an event, with the event."""
        if not queues:
            raise ArgumentError("there is no queue to wait on")
        handles = [handle_of("a queue", queue, EventQueue, raw.PTL_EQ_NONE) for queue in queues]
        for queue in queues:
            if held := queue._unhold():
                return queue, held
        array, event, which = (raw.ptl_handle_eq_t * len(handles))(*handles), queues[0]._event(), ctypes.c_uint()
        event._type = NO_EVENT
        try:
            for milliseconds in slices(timeout):
                if not (code := _poll(array, len(array), milliseconds, byref(event), byref(which))):
                    sweep()
                    return queues[which.value], event
                if code != _EMPTY:
                    raise next((queue for queue in queues if queue.closed), queues[0])._error(code)
        except BaseException:
            if event._type != NO_EVENT:
                queues[which.value]._held.append(event)
            raise
        raise Timeout(f"no event came in {timeout} s")
