"""Turns objects with the buffer protocol into addresses, iovecs and datatypes."""

import ctypes
import itertools
import math
import re
import struct
import sys
from collections.abc import Buffer, Sequence
from typing import Any

from . import raw
from ._enums import Datatype
from ._errors import ArgumentError

type Buffers = Buffer | Sequence[Buffer] | None
"""One buffer, a list or tuple of them that stands for their concatenation, or none."""

_PyBuffer = ctypes.c_size_t * 10  # the size of a Py_buffer, which starts with the address
_PYBUF_RECORDS_RO = 0x1C
_get_buffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, _PyBuffer, ctypes.c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, _PyBuffer)(("PyBuffer_Release", ctypes.pythonapi))


def export(buffer: Buffer) -> memoryview:
    """Returns a view, which keeps buffer alive and unresizable for as long as it exists."""
    view = memoryview(buffer)
    if "O" in view.format and "O" in re.sub(":[^:]*:", "", view.format):  # field names are between colons
        raise ArgumentError("the buffer holds Python objects, whose addresses mean nothing to a peer")
    return view


def address_of(view: memoryview) -> int:
    """Returns the address of a view's first element."""
    if view.c_contiguous and view.nbytes and not view.readonly:
        return ctypes.addressof(ctypes.c_char.from_buffer(view))  # several times quicker
    described = _PyBuffer()
    _get_buffer(view, described, _PYBUF_RECORDS_RO)
    _release_buffer(described)
    return int(described[0])


def _pieces(view: memoryview, room: int) -> list[tuple[int, int]]:
    """Returns the address and length of each contiguous run of a view, in the order of `tobytes`."""
    if not view.nbytes:
        return []
    axes = [axis for axis in zip(view.shape or (), view.strides or (), strict=True) if axis[0] > 1]
    run = view.itemsize
    while axes and axes[-1][1] == run:
        run *= axes.pop()[0]
    if (count := math.prod(size for size, _ in axes)) > room:
        advice = "pass its transpose, which is one piece" if view.f_contiguous else "split it, or use a contiguous copy"
        raise ArgumentError(f"the buffer has {count} pieces, and the NI's max_iovecs leaves room for {room}: {advice}")
    starts = [address_of(view)]
    for size, stride in axes:
        starts = [start + i * stride for start in starts for i in range(size)]
    return [(start, run) for start in starts]


class Memory:
    """A buffer, a list of buffers or None, as the start, length and options of a descriptor or entry."""

    __slots__ = ("_iovecs", "length", "nbytes", "options", "readonly", "start", "views")

    def __init__(self, buffer: Buffers, max_iovecs: int) -> None:
        parts = buffer if isinstance(buffer, list | tuple) else () if buffer is None else (buffer,)
        self.views = views = list(map(export, parts))
        if len(views) == 1 and (view := views[0]).c_contiguous:
            self.start, self.options, self.readonly = address_of(view), 0, view.readonly
            self.length = self.nbytes = view.nbytes
            return
        pieces: list[tuple[int, int]] = []
        for view in views:
            pieces += _pieces(view, max_iovecs - len(pieces))
        self.nbytes, self.readonly = sum(view.nbytes for view in views), any(view.readonly for view in views)
        self.start, self.length, self.options = 0, len(pieces), 0
        if pieces:
            self._iovecs = (ctypes.c_uint64 * (2 * len(pieces)))(*itertools.chain(*pieces))
            self.start, self.options = ctypes.addressof(self._iovecs), raw.PTL_IOVEC

    def element(self) -> tuple[str, int]:
        """Returns the struct format and the size of the elements."""
        kinds = {(view.format, view.itemsize) for view in self.views}
        return kinds.pop() if len(kinds) == 1 else ("mixed", 0)


_FLOATING = {
    "f": Datatype.FLOAT,
    "d": Datatype.DOUBLE,
    "g": Datatype.LONG_DOUBLE,
    "Zf": Datatype.FLOAT_COMPLEX,
    "Zd": Datatype.DOUBLE_COMPLEX,
    "Zg": Datatype.LONG_DOUBLE_COMPLEX,
    "F": Datatype.FLOAT_COMPLEX,
    "D": Datatype.DOUBLE_COMPLEX,
    "G": Datatype.LONG_DOUBLE_COMPLEX,
}
_SIGNED = {1: Datatype.INT8, 2: Datatype.INT16, 4: Datatype.INT32, 8: Datatype.INT64}
_UNSIGNED = {1: Datatype.UINT8, 2: Datatype.UINT16, 4: Datatype.UINT32, 8: Datatype.UINT64}
_INTEGERS = dict.fromkeys("bhilqn", _SIGNED) | dict.fromkeys("BHILQNc?", _UNSIGNED)
_NATIVE_ORDER = "@=^<" if sys.byteorder == "little" else "@=^>!"


def datatype_of(format: str, size: int) -> Datatype | None:
    """Returns the datatype of a buffer's elements, if atomics have one for them."""
    code = format.lstrip(_NATIVE_ORDER)
    return _INTEGERS[code].get(size) if code in _INTEGERS else _FLOATING.get(code)


_INTEGER_CODES = {
    datatype: code
    for table, codes in ((_SIGNED, "bhiq"), (_UNSIGNED, "BHIQ"))
    for datatype, code in zip(table.values(), codes, strict=True)
}
_REAL_TYPES = {"f": ctypes.c_float, "d": ctypes.c_double, "g": ctypes.c_longdouble}
_FLOATING_PARTS: dict[Datatype, Any] = {
    _FLOATING[z + code]: real for code, real in _REAL_TYPES.items() for z in ("", "Z")
}


def pack_element(value: Any, datatype: Datatype) -> bytes:
    """Returns a number as one element of datatype."""
    if not isinstance(value, int | float | complex):
        try:
            view = memoryview(value)
        except TypeError:
            raise TypeError(f"the operand must be a number, not {type(value).__name__}") from None
        if view.nbytes == view.itemsize and datatype_of(view.format, view.itemsize) is datatype:
            return view.tobytes()  # a NumPy long double has more digits than a float
    if datatype in _INTEGER_CODES:
        try:
            return struct.pack(_INTEGER_CODES[datatype], value)
        except struct.error:
            raise ArgumentError(f"the operand {value!r} is not a value of {datatype.name}") from None
    parts = (complex(value).real, complex(value).imag) if datatype.name.endswith("COMPLEX") else (float(value),)
    return b"".join(bytes(_FLOATING_PARTS[datatype](part)) for part in parts)


def records(buffer: Buffer, size: int, what: str) -> tuple[memoryview, int]:
    """Returns the bytes of an array of C structures, and how many it holds."""
    view = export(buffer)
    if not view.c_contiguous or view.itemsize not in (1, size) or view.nbytes % size:
        raise ArgumentError(f"expected a contiguous array of {what}, which take {size} bytes each")
    return view.cast("B") if view.nbytes else memoryview(bytearray()), view.nbytes // size
