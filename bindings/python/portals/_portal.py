"""Portals and their entries: the memory that peers can reach."""

from __future__ import annotations

from collections.abc import Buffer
from ctypes import byref
from typing import TYPE_CHECKING

from . import raw
from ._address import Process, encode, to_c
from ._buffer import Buffers, Memory, address_of, export
from ._counter import Counter, Trigger, trigger_arguments
from ._enums import EntryOption, ListKind
from ._errors import AbortedError, ArgumentError, ClosedError, check, unsigned
from ._event import Event
from ._interrupt import interruptibly
from ._pin import Pin, lingering
from ._queue import EventQueue
from ._resource import Closable, Resource, handle_of

if TYPE_CHECKING:
    from ._ni import NI

_RIGHTS = raw.PTL_ME_OP_PUT | raw.PTL_ME_OP_GET
_COUNTED = raw.PTL_ME_EVENT_CT_COMM | raw.PTL_ME_EVENT_CT_OVERFLOW
_UNLINKS_ITSELF = raw.PTL_ME_USE_ONCE | raw.PTL_ME_MANAGE_LOCAL
_ANY_RANK, _ANY_PROCESS = to_c(raw.PTL_RANK_ANY), to_c(raw.PTL_NID_ANY | raw.PTL_PID_ANY << 32)
_NO_OPTIONS = EntryOption(0)


def _unlink(ni: NI, handle: int) -> int:
    return int((raw.PtlMEUnlink if ni.matching else raw.PtlLEUnlink)(handle))


def _withdraw(pin: Pin, ni: NI) -> None:
    """Stops an entry matching now. Its memory is held until nothing refers to it."""
    if pin.memory is not None and _unlink(ni, pin.handle) == raw.PTL_IN_USE:
        due = raw.ptl_handle_ct_t()  # a triggered unlink does not mind an entry that is in use
        check(raw.PtlCTAlloc(ni.handle, byref(due)))
        try:
            code = raw.PtlTriggeredMEUnlink(pin.handle, due, 0)
            check(0 if code == raw.PTL_ARG_INVALID else code)  # it may have just unlinked itself
        finally:
            raw.PtlCTFree(due)
    if not pin.settle():
        lingering.append(pin)


class Entry(Resource):
    """A buffer on one of a portal's lists, from `Portal.append`.

    It stays there, whether or not the script keeps this object, until it is closed or used up.
    """

    _noun = "entry"

    buffer: Buffers
    """The object that was appended."""

    def __init__(self, ni: NI, buffer: Buffers, pin: Pin) -> None:
        self.ni, self.buffer, self.handle, self._pin, self._closed = ni, buffer, pin.handle, pin, False

    @property
    def closed(self) -> bool:
        """Whether it has been closed, or has been used up and freed."""
        return self._pin.settle() or super().closed

    def close(self) -> None:
        """Stops the entry matching. The buffer is held while messages or unexpected headers still refer to it."""
        if not self._closed:
            _withdraw(self._pin, self.ni)
            self._give_up()

    def unlink(self, *, when: Trigger | None = None) -> None:
        """Closes the entry and lets go of the buffer now, or at a trigger.

        It raises `InUseError` if something refers to the entry, and `ClosedError` if a message has used it up.
        """
        if self.closed:  # its handle may be another entry's by now
            raise ClosedError("the entry is closed")
        if when is None:
            self._check(_unlink(self.ni, self.handle))
            self._give_up()
            self._pin.settle()
        else:
            self._check(raw.PtlTriggeredMEUnlink(self.handle, *trigger_arguments(when)))
            lingering.append(self._pin)

    def data(self, event: Event) -> memoryview:
        """Returns the bytes of this entry's buffer that a target's event is about, with no copy.

        An overflow event is about the buffer of the entry on the overflow list.
        """
        if not event.mlength:
            return memoryview(b"")
        if not isinstance(self.buffer, Buffer) or not (view := export(self.buffer)).c_contiguous:
            raise ArgumentError("the entry's buffer is not one contiguous piece: use the event's offset and length")
        offset = event.start - address_of(view)
        if not 0 <= offset <= view.nbytes - event.mlength:
            raise ArgumentError("the event is not about this entry's buffer")
        return view.cast("B")[offset : offset + event.mlength]


class Portal(Closable):
    """An index in the NI's portal table, with two lists of entries, from `NI.portal`.

    It stays open, whether or not the script keeps this object, until it or its NI is closed.
    """

    _noun = "portal"

    index: int
    """What initiators give as `portal`."""

    def __init__(self, ni: NI, index: int | None, eq: EventQueue | None, options: int) -> None:
        wanted, granted = raw.PTL_PT_ANY if index is None else unsigned("index", index, 31), raw.ptl_pt_index_t()
        eq_handle = handle_of("eq", eq, EventQueue, raw.PTL_EQ_NONE)
        ni._check(raw.PtlPTAlloc(ni.handle, unsigned("options", options, 32), eq_handle, wanted, byref(granted)))
        self.ni, self.eq, self.index, self._closed = ni, eq, granted.value, False
        self._ni_handle = ni.handle  # invalid once this is closed, since its index may be another portal's by then
        self._pins: set[Pin] = set()
        ni._portals.add(self)

    def __repr__(self) -> str:
        return f"<portals.Portal {'closed' if self.closed else self.index}>"

    def close(self) -> None:
        """Closes the entries, waits for messages that are arriving, and frees the portal and its unexpected headers.

        Ctrl-C leaves it open but disabled.
        """
        if self._closed:
            return
        if isinstance(self._disable(), AbortedError | None):  # or it has gone with its NI
            for pin in self._pins.copy():
                _withdraw(pin, self.ni)
            self._check(raw.PtlPTFree(self._ni_handle, self.index))
        self._closed, self._ni_handle = True, raw.PTL_INVALID_HANDLE
        self.ni._portals.discard(self)
        for pin in self._pins.copy():
            pin.settle()

    def disable(self) -> None:
        """Refuses new messages, and waits for those that have been accepted."""
        if error := self._disable():
            raise error

    def _disable(self) -> BaseException | None:
        handle = self._ni_handle
        return interruptibly(lambda: self._error(code) if (code := raw.PtlPTDisable(handle, self.index)) else None)

    def enable(self) -> None:
        """Accepts messages again, after `disable` or flow control."""
        self._check(raw.PtlPTEnable(self._ni_handle, self.index))

    def low_water(self, mark: int, *, overflow: bool = False, user_ptr: int = 0) -> None:
        """Asks for one LOW_WATER event as soon as a list holds fewer than mark entries. Zero cancels."""
        which, mark, user_ptr = ListKind(bool(overflow)), unsigned("mark", mark), unsigned("user_ptr", user_ptr)
        self._check(raw.PtlXPTLowWater(self._ni_handle, self.index, which, mark, user_ptr))

    def _describe(
        self, match_bits: int, ignore_bits: int, source: Process | None, ct: Counter | None, options: int
    ) -> raw.ptl_me_t:
        ni, me = self.ni, raw.ptl_me_t()
        me.ct_handle, me.uid, me.options = handle_of("ct", ct, Counter, raw.PTL_CT_NONE), raw.PTL_UID_ANY, options
        if not ni.matching and (match_bits or ignore_bits or source is not None):
            raise ArgumentError("match_bits, ignore_bits and source need a matching NI")
        if source is None:
            me.match_id = _ANY_RANK if ni.logical else _ANY_PROCESS
        else:
            me.match_id = to_c(encode("source", source, ni.logical))
        if match_bits:
            me.match_bits = unsigned("match_bits", match_bits)
        if ignore_bits:
            me.ignore_bits = unsigned("ignore_bits", ignore_bits)
        return me

    def append(
        self,
        buffer: Buffers,
        match_bits: int = 0,
        ignore_bits: int = 0,
        *,
        source: Process | None = None,
        use_once: bool = False,
        overflow: bool = False,
        ct: Counter | None = None,
        options: EntryOption = _NO_OPTIONS,
        link_event: bool = False,
        min_free: int = 0,
        uid: int | None = None,
        user_ptr: int = 0,
        when: Trigger | None = None,
    ) -> Entry:
        """Lets peers reach a buffer, with no copy. It is a match entry on a matching NI, and otherwise a list entry.

        Args:
            buffer: as for `NI.bind`.
            match_bits, ignore_bits: a message matches if its bits equal match_bits wherever ignore_bits is zero.
            source: the only process whose messages match; by default, any.
            use_once: unlink after one message.
            overflow: go on the overflow list, which takes the messages that the priority list does not.
            ct: counts the messages that reach the buffer, or whatever the EVENT_CT options name.
            options: without OP_PUT or OP_GET, peers may read the buffer, and write it unless it is read-only.
            link_event: queue a LINK event once the entry is on its list.
            min_free: with MANAGE_LOCAL, unlink when fewer bytes are left.
            uid: the only user let in; by default, any.
            user_ptr: a number that comes back in the entry's events.
            when: a trigger from `Counter.at`, to append later.
        """
        memory, bits = Memory(buffer, self.ni.limits.max_iovecs), unsigned("options", options, 32) & ~raw.PTL_IOVEC
        if not bits & _RIGHTS:
            bits |= raw.PTL_ME_OP_GET if memory.readonly else _RIGHTS
        elif memory.readonly and bits & raw.PTL_ME_OP_PUT:
            raise ArgumentError("the buffer is read-only, so it cannot allow OP_PUT")
        if ct is not None and not bits & _COUNTED:
            bits |= raw.PTL_ME_EVENT_CT_COMM
        bits |= (raw.PTL_ME_USE_ONCE if use_once else 0) | (0 if link_event else raw.PTL_ME_EVENT_LINK_DISABLE)
        me = self._describe(match_bits, ignore_bits, source, ct, bits | memory.options)
        me.start, me.length, me.min_free = memory.start, memory.length, unsigned("min_free", min_free)
        if uid is not None:
            me.uid = unsigned("uid", uid, 32)
        user_ptr, which = unsigned("user_ptr", user_ptr), raw.PTL_OVERFLOW_LIST if overflow else raw.PTL_PRIORITY_LIST
        request = raw.ptlx_append_t(me, user_ptr, self._ni_handle, self.index, 0, which)
        later = None if when is None else trigger_arguments(when)

        pin = Pin(memory, self.ni.handle, self._pins, ct)
        if later is None:
            code = raw.PtlXAppend(request, 1, None)
        else:
            handle = raw.ptl_handle_me_t()
            code = raw.PtlTriggeredMEAppend(self._ni_handle, self.index, me, which, user_ptr, handle, *later)
            request.handle = handle
        if code:
            pin.drop()
            raise self._error(code)
        pin.handle = request.handle
        if bits & _UNLINKS_ITSELF or later:  # cancelling a triggered append frees the entry
            lingering.append(pin)
        return Entry(self.ni, buffer, pin)

    def search(
        self,
        match_bits: int = 0,
        ignore_bits: int = 0,
        *,
        source: Process | None = None,
        use_once: bool = True,
        delete: bool = False,
        ct: Counter | None = None,
        options: EntryOption = _NO_OPTIONS,
        user_ptr: int = 0,
    ) -> None:
        """Looks for the oldest unexpected message that matches, or without use_once, for all.

        Each comes to the portal's queue as a SEARCH event; with delete it is claimed, and comes as an overflow
        event. A miss is a SEARCH event with `Fail.NO_MATCH`. The other parameters are as for `append`.
        """
        bits = unsigned("options", options, 32) & ~raw.PTL_IOVEC | (raw.PTL_ME_USE_ONCE if use_once else 0)
        if ct is not None:
            bits |= raw.PTL_ME_EVENT_CT_OVERFLOW
        me = self._describe(match_bits, ignore_bits, source, ct, bits)
        how, user_ptr = raw.PTL_SEARCH_DELETE if delete else raw.PTL_SEARCH_ONLY, unsigned("user_ptr", user_ptr)
        if self.ni.matching:
            self._check(raw.PtlMESearch(self._ni_handle, self.index, me, how, user_ptr))
        else:  # a list entry is the start of a match entry
            self._check(raw.PtlLESearch(self._ni_handle, self.index, raw.ptl_le_t.from_buffer(me), how, user_ptr))
