"""Memory descriptors, and the operations that start from them."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from ctypes import byref
from typing import TYPE_CHECKING, Any

from . import raw
from ._address import Process
from ._buffer import Buffers, Memory, datatype_of, pack_element
from ._counter import Counter, Trigger
from ._enums import Ack, Datatype, Op
from ._errors import ArgumentError, unsigned
from ._library import library
from ._operation import LOGICAL_PACKERS, PHYSICAL_PACKERS, Batch, explain, trigger
from ._pin import Pin
from ._queue import EventQueue
from ._resource import Resource, handle_of

if TYPE_CHECKING:
    from ._ni import NI

_start: Callable[..., int] = library["PtlXStart"]  # undeclared, for speed
_COUNTED = raw.PTL_MD_EVENT_CT_SEND | raw.PTL_MD_EVENT_CT_ACK | raw.PTL_MD_EVENT_CT_REPLY
READ_ONLY = "the descriptor's buffer is read-only, so nothing can be fetched into it"


class MemoryDescriptor(Resource):
    """A buffer that this process sends from or fetches into, from `NI.bind`.

    Its methods start an operation and return. The outcome comes to the descriptor's queue or counter.
    They share these parameters, in which offsets and lengths are bytes:

        target, portal: the process (a rank, or a `ProcessId` on a physical NI) and the index of its portal.
        match_bits: what the target's entries are matched against.
        offset, length: the part of this buffer; by default, from offset to the end.
        remote_offset: where to start in the target's entry.
        hdr_data: a number that appears in the target's event.
        user_ptr: a number that comes back in this process's events.
        ack: by default `Ack.FULL`, which costs nothing if neither a queue nor a counter would show it.
        datatype: the type of an atomic's elements; by default, the buffer's.
        when: a trigger from `Counter.at`, to start the operation later.
        batch: a `Batch`, to record the operation instead of starting it.
    """

    _noun = "memory descriptor"

    buffer: Buffers
    """The object that was bound."""

    nbytes: int
    """Its size."""

    def __init__(self, ni: NI, buffer: Buffers, eq: EventQueue | None, ct: Counter | None, options: int) -> None:
        options = unsigned("options", options, 32) & ~raw.PTL_IOVEC | raw.PTLX_MD_RETRY
        if ct is not None and not options & _COUNTED:
            options |= raw.PTL_MD_EVENT_CT_ACK | raw.PTL_MD_EVENT_CT_REPLY
        eq_handle, ct_handle = (
            handle_of("eq", eq, EventQueue, raw.PTL_EQ_NONE),
            handle_of("ct", ct, Counter, raw.PTL_CT_NONE),
        )
        memory, handle = Memory(buffer, ni.limits.max_iovecs), raw.ptl_handle_md_t()
        described = raw.ptl_md_t(memory.start, memory.length, options | memory.options, eq_handle, ct_handle)
        self.ni, self.buffer, self.nbytes, self.eq, self.ct = ni, buffer, memory.nbytes, eq, ct
        self._readonly, self._element = memory.readonly, memory.element()
        self._datatype = datatype_of(*self._element)
        self._ack: Any = raw.PTL_NO_ACK_REQ if options & raw.PTL_MD_UNRELIABLE else raw.PTL_ACK_REQ
        self._pack, self._pack_put = LOGICAL_PACKERS if ni.logical else PHYSICAL_PACKERS
        self._pin = Pin(memory, ni.handle, ni._pins)
        if code := raw.PtlMDBind(ni.handle, byref(described), byref(handle)):
            self._pin.drop()
            raise ni._error(code)
        self.handle = self._pin.handle = handle.value
        self._closed = False
        if memory.readonly:
            self._pin.mark_read_only()

    def close(self) -> None:
        """Finishes with the descriptor. Operations in flight go on, and the buffer is held until they are over."""
        if not self._closed:
            self._give_up()
            self._pin.release()

    def __del__(self) -> None:
        self.close()

    def release(self) -> None:
        """Closes the descriptor and lets go of the buffer now, or raises `InUseError` if operations are in flight."""
        self._check(raw.PtlMDRelease(self.handle))
        self.close()

    def _issue(self, fields: tuple[Any, ...], when: Trigger | None, batch: Batch | None, needs: object = None) -> None:
        """Starts or records the operation whose ptlx_op_t has these fields."""
        try:
            record = self._pack(*fields)
        except struct.error:
            if fields[2] == self.nbytes - (offset := fields[0] or fields[1]) < 0:
                raise ArgumentError(f"offset {offset} is past the descriptor's {self.nbytes} bytes") from None
            explain(fields, self.ni.logical)
            raise
        if batch is None:
            if when is not None:
                self._check(trigger(record, when))
            elif code := _start(record):
                self._retry(record, code)
        elif when is None:
            batch._records.append(record)
            batch._needs[id(self)], batch._needs[id(needs)] = self, needs
        else:
            raise ArgumentError("an operation goes in a batch or waits for a trigger, not both")

    def _retry(self, record: bytes, code: int) -> None:
        """Offers an operation again while its target has a backlog. Signal handlers run in between."""
        while code == raw.PTL_NO_SPACE:
            code = _start(record)
        self._check(code)

    def put(
        self,
        target: Process,
        portal: int = 0,
        match_bits: int = 0,
        offset: int = 0,
        length: int | None = None,
        remote_offset: int = 0,
        hdr_data: int = 0,
        user_ptr: int = 0,
        ack: Ack | None = None,
        when: Trigger | None = None,
        batch: Batch | None = None,
    ) -> None:
        """Writes the buffer to a target. SEND says that it may be changed again, and ACK that the target has it."""
        if length is None:
            length = self.nbytes - offset
        if ack is None:
            ack = self._ack
        if when is None and batch is None:  # going through _issue would add a fifth to the call's time
            pack = self._pack_put
            try:
                record = pack(
                    offset, length, target, match_bits, remote_offset, user_ptr, hdr_data, self.handle, portal, ack
                )
            except struct.error:
                pass  # _issue says why
            else:
                if code := _start(record):
                    self._retry(record, code)
                return
        # fmt: off
        self._issue((offset, 0, length, target, match_bits, remote_offset, user_ptr, hdr_data, 0,
                     self.handle, 0, portal, raw.PTLX_PUT, ack, 0, 0), when, batch)
        # fmt: on

    def get(
        self,
        target: Process,
        portal: int = 0,
        match_bits: int = 0,
        *,
        offset: int = 0,
        length: int | None = None,
        remote_offset: int = 0,
        user_ptr: int = 0,
        when: Trigger | None = None,
        batch: Batch | None = None,
    ) -> None:
        """Reads from a target into the buffer. REPLY says that the data is in place, and how much there was."""
        if self._readonly:
            raise ArgumentError(READ_ONLY)
        if length is None:
            length = self.nbytes - offset
        # fmt: off
        self._issue((0, offset, length, target, match_bits, remote_offset, user_ptr, 0, 0,
                     0, self.handle, portal, raw.PTLX_GET, 0, 0, 0), when, batch)
        # fmt: on

    def atomic(
        self,
        op: Op,
        target: Process,
        portal: int = 0,
        match_bits: int = 0,
        *,
        offset: int = 0,
        length: int | None = None,
        remote_offset: int = 0,
        hdr_data: int = 0,
        user_ptr: int = 0,
        ack: Ack | None = None,
        datatype: Datatype | None = None,
        when: Trigger | None = None,
        batch: Batch | None = None,
    ) -> None:
        """Combines the buffer's elements with the target's, each indivisibly. It ends as a put does."""
        if length is None:
            length = self.nbytes - offset
        datatype = self._datatype_for(datatype, offset)
        # fmt: off
        self._issue((offset, 0, length, target, match_bits, remote_offset, user_ptr, hdr_data, 0, self.handle, 0,
                     portal, raw.PTLX_ATOMIC, self._ack if ack is None else ack, op, datatype), when, batch)
        # fmt: on

    def fetch_atomic(
        self,
        op: Op,
        target: Process,
        portal: int = 0,
        match_bits: int = 0,
        *,
        into: MemoryDescriptor,
        into_offset: int = 0,
        operand: Any = None,
        offset: int = 0,
        length: int | None = None,
        remote_offset: int = 0,
        hdr_data: int = 0,
        user_ptr: int = 0,
        datatype: Datatype | None = None,
        when: Trigger | None = None,
        batch: Batch | None = None,
    ) -> None:
        """An atomic or swap that brings the target's earlier elements to `into`, where it ends with REPLY.

        The conditional and masked swaps take one element, and a number as their `operand`.
        """
        sink = handle_of("into", into, MemoryDescriptor, raw.PTL_INVALID_HANDLE)
        if into._readonly:
            raise ArgumentError(READ_ONLY)
        if length is None:
            length = self.nbytes - offset
        chosen = self._datatype_for(datatype, offset)
        if datatype is None and into._datatype not in (chosen, Datatype.UINT8):  # plain bytes can take anything
            raise ArgumentError(f"the source holds {chosen.name}, but `into` has the format {into._element[0]!r}")
        if (operand is None) == (raw.PTL_CSWAP <= op <= raw.PTL_MSWAP):
            raise ArgumentError("the conditional and masked swaps need an operand, and no other operation takes one")
        packed = None if operand is None else ctypes.create_string_buffer(pack_element(operand, chosen))
        kind = raw.PTLX_SWAP if raw.PTL_SWAP <= op <= raw.PTL_MSWAP else raw.PTLX_FETCH_ATOMIC
        # fmt: off
        self._issue((offset, into_offset, length, target, match_bits, remote_offset, user_ptr, hdr_data,
                     0 if packed is None else ctypes.addressof(packed), self.handle, sink, portal, kind, 0, op, chosen),
                    when, batch, (into, packed))
        # fmt: on

    def _datatype_for(self, datatype: Datatype | None, offset: int) -> Datatype:
        if datatype is not None:
            return Datatype(datatype)
        format, size = self._element
        if self._datatype is None:
            raise ArgumentError(f"atomics have no datatype for the buffer's format {format!r}: convert it, or name one")
        if offset % size:
            raise ArgumentError(f"offset {offset} is in the middle of an element: offsets count bytes, {size} for each")
        return self._datatype
