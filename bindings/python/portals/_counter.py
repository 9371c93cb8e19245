"""Counters, and the triggers that wait for them."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Callable, Mapping
from ctypes import byref
from typing import TYPE_CHECKING, Any, NamedTuple

from . import raw
from ._errors import ArgumentError, OperationFailed, Timeout, unsigned
from ._library import library
from ._pin import lingering, sweep
from ._resource import Resource, handle_of
from ._waiting import SLICE, SLICE_MS, deadline_after, rouse, sleep_on, slices

if TYPE_CHECKING:
    from ._ni import NI

_poll: Callable[..., int] = library["PtlCTPoll"]  # undeclared, for speed
_get: Callable[..., int] = library["PtlCTGet"]
_Value = raw.ptl_size_t * 2  # a ptl_ct_event_t that needs no byref
_pack_test = struct.Struct("Q").pack
_unread = byref(ctypes.c_uint())


class Count(NamedTuple):
    """A counter's value."""

    success: int
    """Operations that succeeded, or their bytes."""

    failure: int = 0
    """Operations that failed."""


class Trigger(NamedTuple):
    """The moment at which a counter's successes plus failures reach a threshold, from `Counter.at`."""

    counter: Counter
    threshold: int


def trigger_arguments(when: Trigger) -> tuple[int, int]:
    """Returns the last two arguments of a triggered call."""
    counter, threshold = when
    handle = handle_of("when", counter, Counter, raw.PTL_CT_NONE)
    counter.ni._gates.add(counter)  # freeing it would cancel what waits for it
    return handle, unsigned("threshold", threshold)


class Counter(Resource):
    """A count of operations or bytes, from `NI.counter`: cheaper than events, and able to trigger operations.

    Waits release the GIL, and take timeouts in seconds, or None for no limit.
    """

    _noun = "counter"

    def __init__(self, ni: NI) -> None:
        handle = raw.ptl_handle_ct_t()
        ni._check(raw.PtlCTAlloc(ni.handle, byref(handle)))
        self.ni, self.handle, self._closed = ni, handle.value, False
        self._handles = byref(handle)
        self._awaited: list[int] = []  # the thresholds of sleeping tasks, which share one descriptor
        self._arming = threading.Lock()
        ni._completions.add(self)

    def close(self) -> None:
        """Frees the counter, and cancels the operations that wait for it. Waits on it raise `ClosedError`."""
        if not self._closed:
            raw.PtlCTFree(self._give_up())
            self.ni._gates.discard(self)
            rouse(self)

    def __del__(self) -> None:
        self.close()

    def get(self) -> Count:
        """Returns the value now."""
        value = _Value()
        if code := _get(self.handle, value):
            raise self._error(code)
        return Count(value[0], value[1])

    def set(self, success: int = 0, failure: int = 0, *, when: Trigger | None = None) -> None:
        """Sets the value, now or at a trigger."""
        self._change(raw.PtlCTSet, raw.PtlTriggeredCTSet, success, failure, when)

    def inc(self, success: int = 1, failure: int = 0, *, when: Trigger | None = None) -> None:
        """Adds to the value, now or at a trigger."""
        self._change(raw.PtlCTInc, raw.PtlTriggeredCTInc, success, failure, when)

    def _change(
        self, now: Callable[..., int], later: Callable[..., int], success: int, failure: int, when: Trigger | None
    ) -> None:
        value = raw.ptl_ct_event_t(unsigned("success", success), unsigned("failure", failure))
        self._check(now(self.handle, value) if when is None else later(self.handle, value, *trigger_arguments(when)))

    def at(self, threshold: int) -> Trigger:
        """Returns a trigger. An operation given it as `when` starts by itself once the counter gets that far."""
        return Trigger(self, threshold)

    def cancel_triggered(self) -> None:
        """Cancels the operations that wait for the counter."""
        self._check(raw.PtlCTCancelTriggered(self.handle))

    def _reach(self, test: object, milliseconds: int) -> int | None:
        value = _Value()
        if code := _poll(self._handles, test, 1, milliseconds, value, _unread):
            if code == raw.PTL_CT_NONE_REACHED:
                return None
            raise self._error(code)
        return _successes(value)

    def wait(self, threshold: int, timeout: float | None = None) -> int:
        """Waits until the successes reach threshold, and returns them.

        It raises `Timeout`, or `OperationFailed` for as long as the counter holds a failure: `set` clears that.
        """
        test, value = _test(threshold), _Value()
        first = SLICE_MS if timeout is None or timeout >= SLICE else 0  # most waits end in it, and need no clock
        if not (code := _poll(self._handles, test, 1, first, value, _unread)):
            return _successes(value)
        if code != raw.PTL_CT_NONE_REACHED:
            raise self._error(code)
        for milliseconds in slices(timeout, first):
            if (success := self._reach(test, milliseconds)) is not None:
                return success
        raise self._timeout(threshold, timeout)

    async def wait_async(self, threshold: int, timeout: float | None = None) -> int:
        """`wait` for asyncio. It sleeps on the counter's descriptor."""
        test, deadline = _test(threshold), deadline_after(timeout)
        self._awaited.append(threshold)
        try:
            while (success := self._reach(test, 0)) is None:
                if not await sleep_on(self, self._arm_for_tasks, deadline):
                    raise self._timeout(threshold, timeout)
        finally:
            self._awaited.remove(threshold)
        return success

    def _arm_for_tasks(self) -> int:
        with self._arming:
            return self.arm(min(self._awaited))

    def _timeout(self, threshold: int, timeout: float | None) -> Timeout:
        return Timeout(f"the counter is at {self.get().success}, and did not reach {threshold} in {timeout} s")

    def arm(self, threshold: int) -> int:
        """Returns a file descriptor that is unreadable until `wait` would return, for other event loops.

        Arm again before each sleep. Do not read or close the descriptor.
        """
        fd = ctypes.c_int()
        self._check(raw.PtlXCTArm(self.handle, unsigned("threshold", threshold), byref(fd)))
        return fd.value

    @staticmethod
    def wait_any(thresholds: Mapping[Counter, int], timeout: float | None = None) -> tuple[Counter, int]:
        """Waits on several counters of one NI, and returns the first to reach its threshold, with its successes."""
        if not (counters := list(thresholds)):
            raise ArgumentError("there is no counter to wait on")
        handles = [handle_of("a counter", counter, Counter, raw.PTL_CT_NONE) for counter in counters]
        array, tests = (raw.ptl_handle_ct_t * len(handles))(*handles), b"".join(map(_test, thresholds.values()))
        value, which = _Value(), ctypes.c_uint()
        for milliseconds in slices(timeout):
            if not (code := _poll(array, tests, len(array), milliseconds, value, byref(which))):
                return counters[which.value], _successes(value)
            if code != raw.PTL_CT_NONE_REACHED:
                raise next((counter for counter in counters if counter.closed), counters[0])._error(code)
        raise Timeout(f"no counter reached its threshold in {timeout} s")


def _test(threshold: int) -> bytes:
    try:
        return _pack_test(threshold)
    except struct.error:
        return _pack_test(unsigned("threshold", threshold))  # which says why


def _successes(value: Any) -> int:
    if lingering:
        sweep()
    success: int = value[0]
    if failure := value[1]:
        error = OperationFailed(f"the counter holds {failure} failed operations, and {success} successes")
        error.count = Count(success, failure)
        raise error
    return success
