"""Events."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

from . import raw
from ._address import ProcessId, decode
from ._enums import Datatype, EventType, Fail, ListKind, Op
from ._errors import OperationFailed

if TYPE_CHECKING:
    import numpy

NO_EVENT = 0xFF
"""The type of an event that the library has not written."""

_TYPES, _FAILS = {int(member): member for member in EventType}, {int(member): member for member in Fail}
_CONVERTED = ("initiator", "type", "ptl_list", "ni_fail_type", "atomic_operation", "atomic_type")
_REASONS = {
    Fail.UNDELIVERABLE: "the peer is dead or unreachable, or has no NI of this kind",
    Fail.DROPPED: "the target has no such portal, no matching entry, or no room for a header",
    Fail.PT_DISABLED: "the portal is disabled",
    Fail.PERM_VIOLATION: "the entry is for another user",
    Fail.OP_VIOLATION: "the entry does not allow the operation",
    Fail.NO_MATCH: "no unexpected message matches",
    Fail.SEGV: "the operation touched inaccessible memory",
}


def plain_fields(structure: type[ctypes.Structure]) -> list[tuple[str, Any]]:
    """Returns a structure's fields, with its pointers and processes as plain numbers."""
    return [
        (name, ctypes.c_uint64 if kind in (ctypes.c_void_p, raw.ptl_process_t) else kind)
        for name, kind, *_ in structure._fields_
    ]


def dtype_of(structure: type[ctypes.Structure]) -> numpy.dtype[numpy.void]:
    """Returns the NumPy type of a C structure."""
    import numpy

    return numpy.dtype(plain_fields(structure), align=True)


class Event(ctypes.Structure):
    """Something that has happened. It has the fields of ptl_event_t; those that mean nothing for its type are zero."""

    __slots__ = ()

    # The library writes straight into the object, and a field is converted only if it is read.
    _fields_ = tuple((f"_{name}" if name in _CONVERTED else name, kind) for name, kind in plain_fields(raw.ptl_event_t))

    start: int
    """At a target, the address of the first byte moved. `Entry.data` gives the bytes."""
    user_ptr: int
    """The number that this process gave to the operation, append or search."""
    hdr_data: int
    """At a target, the number that the initiator sent along."""
    match_bits: int
    """At a target, the bits of the message."""
    rlength: int
    """At a target, the number of bytes requested."""
    mlength: int
    """The number of bytes moved."""
    remote_offset: int
    """At a target, the offset requested; at an initiator, the offset used."""
    uid: int
    """At a target, the initiator's user id."""
    pt_index: int
    """At a target, the portal."""

    @property
    def type(self) -> EventType:
        """What happened."""
        return _TYPES[self._type]

    @property
    def ni_fail_type(self) -> Fail:
        """How the operation ended."""
        return _FAILS[self._ni_fail_type]

    @property
    def ok(self) -> bool:
        """Whether the operation succeeded."""
        return not self._ni_fail_type

    @property
    def initiator(self) -> Any:
        """At a target, who sent the message: a rank on a logical NI, and a `ProcessId` on a physical one."""
        return self._initiator & 0xFFFFFFFF

    @property
    def ptl_list(self) -> ListKind:
        """The list on which the message landed."""
        return ListKind(self._ptl_list)

    @property
    def atomic_operation(self) -> Op:
        """At the target of an atomic, its operation."""
        return Op(self._atomic_operation)

    @property
    def atomic_type(self) -> Datatype:
        """At the target of an atomic, its datatype."""
        return Datatype(self._atomic_type)

    def check(self) -> Event:
        """Returns the event if it is a success, and raises `OperationFailed` if not."""
        if self.ok:
            return self
        fail = self.ni_fail_type
        error = OperationFailed(f"{self.type.name} failed with {fail.name}: {_REASONS[fail]}")
        error.event = self
        raise error

    def __reduce__(self) -> tuple[Any, ...]:
        return self.__class__.from_buffer_copy, (bytes(self),)

    def __repr__(self) -> str:
        words = [self.type.name] if self.ok else [self.type.name, f"failed={self.ni_fail_type.name}"]
        if self.type <= EventType.FETCH_ATOMIC_OVERFLOW or (self.type is EventType.SEARCH and self.ok):
            words += [f"initiator={self.initiator}", f"pt_index={self.pt_index}", f"match_bits={self.match_bits:#x}"]
        if EventType.ATOMIC <= self.type <= EventType.FETCH_ATOMIC_OVERFLOW:
            words += [self.atomic_operation.name, self.atomic_type.name]
        if self.rlength > self.mlength:
            words.append(f"rlength={self.rlength}")
        numbers = ("mlength", "remote_offset", "hdr_data", "user_ptr")
        words += [f"{name}={getattr(self, name)}" for name in numbers if getattr(self, name)]
        return f"<Event {' '.join(words)}>"


class PhysicalEvent(Event):
    """An event of a physical NI."""

    __slots__ = ()

    @property
    def initiator(self) -> ProcessId:
        """At a target, who sent the message."""
        return decode(self._initiator)


def event_dtype() -> numpy.dtype[numpy.void]:
    """Returns the NumPy type of an event. On a physical NI, `initiator` is nid + (pid << 32)."""
    return dtype_of(raw.ptl_event_t)
