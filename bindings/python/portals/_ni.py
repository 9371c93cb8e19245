"""Network interfaces."""

import atexit
import contextlib
import ctypes
import functools
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Buffer, Iterable, Iterator
from ctypes import byref
from typing import NamedTuple

from . import _pin, raw
from ._address import Process, ProcessId, decode, encode, to_c
from ._buffer import Buffers, address_of, records
from ._counter import Counter
from ._descriptor import READ_ONLY, MemoryDescriptor
from ._enums import Feature, MDOption, PortalOption, Register
from ._errors import ArgumentError, PortalsError, check, error_for, unsigned
from ._interrupt import ctrl_c_kills, interruptibly, wait_for
from ._operation import OP_SIZE, Batch
from ._portal import Portal
from ._queue import EventQueue
from ._resource import Closable, exiting
from ._waiting import rouse

_NO_MD_OPTIONS, _NO_PORTAL_OPTIONS = MDOption(0), PortalOption(0)
_open: set[NI] = set()
_closings: set[threading.Event] = set()

# The most operations that one call starts, so that signal handlers get their turn.
_SUBMIT_SLICE = 4096


class Limits(NamedTuple):
    """An NI's limits, as in ptl_ni_limits_t. In a request, zero takes the default, which is also the highest."""

    max_entries: int = 0
    max_unexpected_headers: int = 0
    max_mds: int = 0
    max_cts: int = 0
    max_eqs: int = 0
    max_pt_index: int = 0
    max_iovecs: int = 0
    max_list_size: int = 0
    max_triggered_ops: int = 0
    max_msg_size: int = 0
    max_atomic_size: int = 0
    max_fetch_atomic_size: int = 0
    max_waw_ordered_size: int = 0
    max_war_ordered_size: int = 0
    max_volatile_size: int = 0
    features: Feature = Feature(0)


def _desired(limits: Limits) -> raw.ptl_ni_limits_t:
    desired = raw.ptl_ni_limits_t()
    for name, kind, *_ in desired._fields_:
        setattr(desired, name, min(unsigned(name, getattr(limits, name)), 2 ** (8 * ctypes.sizeof(kind) - 1) - 1))
    return desired


class NI(Closable):
    """A network interface: where everything starts. Only NIs of the same kind talk to each other.

    It stays open until it is closed or the interpreter exits. Opening a kind that the process already has,
    here or in C, shares that NI's pid, limits, map and portal table; each closes only the objects that it made.

    Args:
        matching: targets choose an entry by match bits and sender. Otherwise they take their first.
        logical: processes are named by rank, after `set_map`. Otherwise they are named by `ProcessId`.
        pid: a well-known pid, below 1024, that peers can reach without being told; by default, any.
        iface: the position of an interface in PTL_IFACE_NAME; by default, the first or the best.
        limits: lower limits than the defaults.
    """

    _noun = "NI"

    handle: int = raw.PTL_INVALID_HANDLE
    """Its handle, for `portals.raw` and for C code."""

    limits: Limits
    """The limits that were granted."""

    def __init__(
        self,
        *,
        matching: bool = True,
        logical: bool = False,
        pid: int | None = None,
        iface: int | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.matching, self.logical = matching, logical
        self._pins: set[_pin.Pin] = set()  # of descriptors
        self._portals: set[Portal] = set()
        self._gates: set[Counter] = set()  # that operations may be waiting for
        self._completions: weakref.WeakSet[EventQueue | Counter] = weakref.WeakSet()
        kind = raw.PTL_NI_MATCHING if matching else raw.PTL_NI_NO_MATCHING
        kind |= raw.PTL_NI_LOGICAL if logical else raw.PTL_NI_PHYSICAL
        iface = raw.PTL_IFACE_DEFAULT if iface is None else unsigned("iface", iface, 32)
        pid = raw.PTL_PID_ANY if pid is None else unsigned("pid", pid, 32)
        desired, actual, handle = _desired(limits or Limits()), raw.ptl_ni_limits_t(), raw.ptl_handle_ni_t()
        wait_for(_closings)  # the library would wait for them too, and be deaf to Ctrl-C
        check(raw.PtlInit())
        if code := raw.PtlNIInit(iface, kind, pid, desired, actual, handle):
            error = error_for(code)
            raw.PtlFini()
            raise error
        self.limits = Limits(*(getattr(actual, name) for name in Limits._fields))._replace(
            features=Feature(actual.features)
        )
        self.handle, self._closed = handle.value, False
        _open.add(self)
        _close_when_child_ends(os.getpid())

    def close(self) -> None:
        """Closes the NI and everything on it. It waits for operations in flight, for a second if nothing moves.

        Ctrl-C ends the call, and the closing goes on in the background.
        """
        if self in _open:
            interruptibly(self._close, _closings)

    def _close(self) -> None:
        try:
            _open.remove(self)
        except KeyError:
            return
        handle, self.handle, self._closed = self.handle, raw.PTL_INVALID_HANDLE, True
        # Handles go stale before the engine is done with their memory, and another thread may be asking.
        held = [pin.memory for pin in _pin.pins.copy()]
        try:
            raw.PtlNIFini(handle)
        finally:
            del held
            # If others still have the NI open, these are still there.
            for portal in self._portals.copy():
                portal.close()
            for completion in list(self._completions):
                completion.close()
            for pin in self._pins.copy():
                pin.release()
            _pin.sweep(len(_pin.lingering))
            raw.PtlFini()

    def __repr__(self) -> str:
        kind = f"{'matching' if self.matching else 'non-matching'} {'logical' if self.logical else 'physical'}"
        return f"<portals.{type(self).__name__} {kind} {'closed' if self.closed else self.phys_id}>"

    # ---- Who is who ----

    @property
    def phys_id(self) -> ProcessId:
        """This process's physical id, to hand to peers."""
        process = raw.ptl_process_t()
        self._check(raw.PtlGetPhysId(self.handle, process))
        return ProcessId(process.phys.nid, process.phys.pid)

    @property
    def id(self) -> Process:
        """What peers call this process on this NI: its rank or its physical id."""
        return self.rank if self.logical else self.phys_id

    @property
    def rank(self) -> int:
        """This process's rank on a logical NI."""
        if not self.logical:
            raise ArgumentError("a physical NI has no ranks")
        process = raw.ptl_process_t()
        self._check(raw.PtlGetId(self.handle, process))
        return int(process.rank)

    @property
    def size(self) -> int:
        """The number of ranks on a logical NI; zero until there is a map."""
        size = raw.ptl_size_t()
        if (code := raw.PtlGetMap(self.handle, 0, None, size)) != raw.PTL_NO_SPACE:
            self._check(code)
        return size.value

    @property
    def uid(self) -> int:
        """This process's user id, as targets see it."""
        uid = raw.ptl_uid_t()
        self._check(raw.PtlGetUid(self.handle, uid))
        return uid.value

    def set_map(self, ids: Iterable[tuple[int, int]]) -> None:
        """Gives a logical NI the physical id of each rank, in order. It contacts nobody."""
        numbers = [encode("each id", process, False) for process in ids]
        array = (ctypes.c_uint64 * len(numbers))(*numbers)
        self._check(raw.PtlSetMap(self.handle, len(array), ctypes.cast(array, ctypes.POINTER(raw.ptl_process_t))))

    def get_map(self) -> list[ProcessId]:
        """Returns the physical id of each rank; nothing until there is a map."""
        array, size = (ctypes.c_uint64 * self.size)(), raw.ptl_size_t()
        if array:
            self._check(
                raw.PtlGetMap(self.handle, len(array), ctypes.cast(array, ctypes.POINTER(raw.ptl_process_t)), size)
            )
        return [decode(number) for number in array[: size.value]]

    # ---- Making objects ----

    def event_queue(self, size: int = 65536) -> EventQueue:
        """Creates a queue for that many events. It takes memory only for as many as it has held at once."""
        return EventQueue(self, size)

    def counter(self) -> Counter:
        """Creates a counter at zero."""
        return Counter(self)

    def portal(
        self, index: int | None = None, eq: EventQueue | None = None, *, options: PortalOption = _NO_PORTAL_OPTIONS
    ) -> Portal:
        """Opens a portal, by default the lowest free one. The events of its entries go to eq."""
        return Portal(self, index, eq, options)

    def bind(
        self,
        buffer: Buffers,
        eq: EventQueue | None = None,
        *,
        ct: Counter | None = None,
        options: MDOption = _NO_MD_OPTIONS,
    ) -> MemoryDescriptor:
        """Makes a buffer a source or destination for this process's operations, with no copy.

        Args:
            buffer: any object with the buffer protocol, a list of them, or None for no bytes. A strided array
                is taken in the order of its `tobytes`. It stays alive and unresizable while the engine can touch it.
            eq: takes the events of the descriptor's operations.
            ct: counts their acknowledgements and replies, or whatever the EVENT_CT options name.
            options: the descriptor's options.
        """
        return MemoryDescriptor(self, buffer, eq, ct, options)

    # ---- Many operations at once ----

    def submit(self, operations: Batch | Buffer) -> None:
        """Starts the operations of a `Batch`, or of an array of `op_dtype()`, in order and with one call.

        It stops at the first that is refused, or at Ctrl-C; the exception's `done` says how many had started.
        """
        if isinstance(operations, Batch):
            array = operations._array()
            address, count = ctypes.addressof(array), len(array)
        else:
            view, count = records(operations, OP_SIZE, "operations")
            sinks = view.cast("I")[raw.ptlx_op_t.get_md.offset // 4 :: OP_SIZE // 4] if count else ()
            if _pin.read_only and not _pin.read_only.isdisjoint(sinks):
                raise ArgumentError(READ_ONLY)
            address = address_of(view)
        first, done = 0, raw.ptl_size_t()
        try:
            while first < count:
                rest = raw.ptlx_op_t.from_address(address + first * OP_SIZE)
                code = raw.PtlXSubmit(rest, min(count - first, _SUBMIT_SLICE), done)
                first, done.value = first + done.value, 0
                if code and code != raw.PTL_NO_SPACE:  # which says that the target had a backlog
                    raise self._error(code)
        except BaseException as error:
            error.done = first + done.value  # type: ignore[attr-defined]
            if isinstance(error, PortalsError):
                error.args = (f"operation {error.done} of the batch: {error}",)
            raise

    @contextlib.contextmanager
    def bundle(self) -> Iterator[None]:
        """Marks a burst of operations, which the library may then send together."""
        self._check(raw.PtlStartBundle(self.handle))
        try:
            yield
        finally:
            if not self._closed:
                self._check(raw.PtlEndBundle(self.handle))

    def atomic_sync(self) -> None:
        """Makes completed atomics on this process's memory visible to the caller."""
        self._check(raw.PtlAtomicSync())

    # ---- Looking inside ----

    def status(self, register: Register) -> int:
        """Returns how many requests this NI has turned away for a reason."""
        value = raw.ptl_sr_value_t()
        self._check(raw.PtlNIStatus(self.handle, unsigned("register", register, 32), value))
        return value.value

    def stats(self) -> dict[str, int]:
        """Returns the statistics of the NI's interface, such as "messages_sent"."""
        name, value, found = ctypes.c_char_p(), ctypes.c_uint64(), dict[str, int]()
        for index in itertools.count():
            if code := raw.PtlXNIStat(self.handle, index, byref(name), value):
                self._check(0 if found else code)
                break
            found[(name.value or b"").decode()] = value.value
        return found

    def peer_nal(self, peer: Process) -> str | None:
        """Returns the name of the NAL that carries requests to a peer, or None if none have been sent."""
        name = ctypes.c_char_p()
        self._check(raw.PtlXPeerNAL(self.handle, to_c(encode("peer", peer, self.logical)), byref(name)))
        return name.value.decode() if name.value else None


def abort() -> None:
    """Makes every wait in the process raise `AbortedError`, now and until every NI has been closed."""
    raw.PtlAbort()
    rouse()


@atexit.register
def close_all() -> None:
    """Sees out what has been sent, and stops the engine touching buffers that the interpreter is about to free."""
    exiting.set()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_pin.pins))  # for any that C code's NI keeps in use
    with ctrl_c_kills() if _open or _closings else contextlib.nullcontext():
        for ni in _open.copy():
            ni.close()
        wait_for(_closings)


@functools.cache
def _close_when_child_ends(pid: int) -> None:
    """A child that multiprocessing has forked runs its finalizers, but not the exit handlers."""

    def close_unless_in_use() -> None:
        if all(thread.daemon or thread is threading.current_thread() for thread in threading.enumerate()):
            close_all()

    if "multiprocessing.util" in sys.modules:
        import multiprocessing.util

        if multiprocessing.parent_process():
            multiprocessing.util.Finalize(None, close_unless_in_use, exitpriority=-1000)


os.register_at_fork(after_in_child=_open.clear)  # they are the parent's to close
os.register_at_fork(after_in_child=_closings.clear)
