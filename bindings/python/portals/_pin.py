"""Keeps each buffer alive and unresizable for as long as the engine can touch it.

A script may drop a descriptor that has operations in flight, and an entry may unlink itself
with no event, or with one that nobody takes. So only the engine's word frees a pin: that the
handle is gone. Pins that may go at any time linger in a queue, and other calls ask about a few.

No lock is taken, since finalizers and signal handlers get here at any point. Each step leaves
a pin held, at worst until its NI closes.
"""

import collections
import ctypes

from . import raw
from ._buffer import Memory

# Pinning this many bytes pays for asking about one more lingering pin, which bounds the
# memory that is held for nothing at about this much for each pin that is needed.
_BYTES_PER_QUESTION = 4096

pins: set[Pin] = set()
lingering: collections.deque[Pin] = collections.deque()
read_only: set[int] = set()  # the handles of descriptors that nothing may be fetched into
_unread = ctypes.byref(raw.ptl_handle_ni_t())


def exists(handle: int) -> bool:
    """Reports whether the engine still has the object that handle names."""
    return bool(raw.PtlNIHandle(handle, _unread) == raw.PTL_OK)


class Pin:
    """The hold on one descriptor's or entry's memory. It is taken before the engine hears of the memory."""

    __slots__ = ("_group", "_needs", "handle", "memory", "releasing")

    def __init__(self, memory: Memory, ni_handle: int, group: set[Pin], needs: object = None) -> None:
        if lingering:
            sweep(2 + memory.nbytes // _BYTES_PER_QUESTION)
        self.memory: Memory | None = memory
        self.handle = ni_handle  # until the descriptor or entry has one
        self.releasing = False  # it is a descriptor that the script has finished with
        self._group, self._needs = group, needs
        pins.add(self)
        group.add(self)

    def mark_read_only(self) -> None:
        """Records that the engine must not be asked to write to the descriptor."""
        read_only.add(self.handle)

    def drop(self) -> None:
        """Lets go of the memory."""
        self.memory = self._needs = None
        pins.discard(self)
        read_only.discard(self.handle)
        self._group.discard(self)

    def settle(self) -> bool:
        """Lets go of the memory if the engine has, and reports whether it has."""
        if self.memory is not None:
            if raw.PtlMDRelease(self.handle) == raw.PTL_IN_USE if self.releasing else exists(self.handle):
                return False
            self.drop()
        return True

    def release(self) -> None:
        """Releases a descriptor, now or once its operations are over."""
        self.releasing = True
        if not self.settle():
            lingering.append(self)


def sweep(patience: int = 1) -> None:
    """Settles lingering pins in turn, until that many have turned out to be needed."""
    for _ in range(len(lingering)):
        try:
            pin = lingering.popleft()
        except IndexError:  # another thread is sweeping too
            return
        if not pin.settle():
            lingering.append(pin)
            if (patience := patience - 1) <= 0:
                return
