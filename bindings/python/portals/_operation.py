"""Operations as packed ptlx_op_t records, and the three ways to start one: now, at a trigger, or in a batch."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import raw
from ._address import encode
from ._counter import Trigger, trigger_arguments
from ._errors import unsigned
from ._event import dtype_of

if TYPE_CHECKING:
    import numpy
    from numpy.typing import NDArray

OP_SIZE = ctypes.sizeof(raw.ptlx_op_t)

_NO_OPERATIONS = (raw.ptlx_op_t * 0)()
_ARGUMENT_NAMES = {"put_offset": "offset", "get_offset": "offset", "pt_index": "portal", "ack_req": "ack"}

# One packed record costs a third of what ten ctypes arguments do, and struct checks each range.
# These take all the fields, and only those of a put, whose kind is zero.
_ALL_FIELDS, _PUT_FIELDS = "=3Q{target}5Q3I4B", "=Q8xQ{target}4Q8xI4xIxB2x"


def _physical(layout: str, position: int) -> Callable[..., bytes]:
    """Returns a packer that takes the target, at that position, as a nid and a pid."""
    pack = struct.Struct(layout.format(target="II")).pack

    def packer(*fields: Any) -> bytes:
        try:
            nid, pid = fields[position]
        except TypeError, ValueError:
            raise struct.error from None
        return pack(*fields[:position], nid, pid, *fields[position + 1 :])

    return packer


LOGICAL_PACKERS = tuple(struct.Struct(layout.format(target="I4x")).pack for layout in (_ALL_FIELDS, _PUT_FIELDS))
PHYSICAL_PACKERS = (_physical(_ALL_FIELDS, 3), _physical(_PUT_FIELDS, 2))


def explain(fields: tuple[Any, ...], logical: bool) -> None:
    """Raises an error that names the field that could not be packed."""
    for (name, *_), value in zip(raw.ptlx_op_t._fields_, fields, strict=True):
        if name == "target":
            encode(name, value, logical)
        else:
            unsigned(_ARGUMENT_NAMES.get(name, name), value, getattr(raw.ptlx_op_t, name).bit_size)


def trigger(record: bytes, when: Trigger) -> int:
    """Makes an operation wait for a trigger, and returns the library's code."""
    op = raw.ptlx_op_t.from_buffer_copy(record)
    source, sink, combine = (op.put_md, op.put_offset), (op.get_md, op.get_offset), (op.operation, op.datatype)
    target = (op.target, op.pt_index, op.match_bits, op.remote_offset, op.user_ptr)
    put, fetch = (
        (*source, op.length, op.ack_req, *target, op.hdr_data),
        (*sink, *source, op.length, *target, op.hdr_data),
    )
    function, arguments = {
        raw.PTLX_PUT: (raw.PtlTriggeredPut, put),
        raw.PTLX_GET: (raw.PtlTriggeredGet, (*sink, op.length, *target)),
        raw.PTLX_ATOMIC: (raw.PtlTriggeredAtomic, (*put, *combine)),
        raw.PTLX_FETCH_ATOMIC: (raw.PtlTriggeredFetchAtomic, (*fetch, *combine)),
        raw.PTLX_SWAP: (raw.PtlTriggeredSwap, (*fetch, op.operand, *combine)),
    }[op.kind]
    return int(function(*arguments, *trigger_arguments(when)))


class Batch:
    """Operations that `NI.submit` starts with one call, as often as it is asked to.

    Pass it as `batch` to a descriptor's methods, which then record their operation instead of starting it.
    """

    def __init__(self) -> None:
        self._records: list[bytes] = []
        self._joined = _NO_OPERATIONS
        self._needs: dict[int, object] = {}  # the descriptors and operands that the records refer to

    def __len__(self) -> int:
        return len(self._records)

    def _array(self) -> Any:
        if len(self._joined) != len(records := self._records):
            self._joined = (raw.ptlx_op_t * len(records)).from_buffer_copy(b"".join(records))
        return self._joined

    def __repr__(self) -> str:
        return f"<portals.Batch of {len(self)}>"

    def clear(self) -> None:
        """Forgets the operations."""
        self._records, self._joined, self._needs = [], _NO_OPERATIONS, {}

    def array(self) -> NDArray[numpy.void]:
        """Returns a copy of the operations as a NumPy array of `op_dtype()`, to repeat, edit and submit.

        The array holds only handles, and the addresses of swaps' operands: keep the batch while you use it.
        """
        import numpy

        return numpy.frombuffer(bytearray(self._array()), op_dtype())


def op_dtype() -> numpy.dtype[numpy.void]:
    """Returns the NumPy type of an operation, with the fields of ptlx_op_t.

    On a physical NI, `target` is nid + (pid << 32).
    """
    return dtype_of(raw.ptlx_op_t)
