"""Exceptions, and how the library's codes become them."""

import operator
from typing import TYPE_CHECKING, SupportsIndex

from . import raw
from ._enums import Code

if TYPE_CHECKING:
    from ._counter import Count
    from ._event import Event


class PortalsError(Exception):
    """The base of this package's exceptions. The message is the library's own sentence, where it has one."""

    code: Code | None = None
    """What the library returned, if it was the library that refused."""

    done: int = 0
    """For a batch, the number of operations that started before the one that was refused."""


class ArgumentError(PortalsError, ValueError):
    """An argument is wrong. The call did nothing."""


class ClosedError(PortalsError):
    """The object, or its NI, was closed before or during the call."""


class InUseError(PortalsError):
    """Operations still refer to the object, or the portal or pid is taken."""


class NoSpaceError(PortalsError):
    """A limit of the NI or of the system has been reached."""


class AbortedError(PortalsError):
    """`portals.abort` ended the wait."""


class Timeout(PortalsError, TimeoutError):
    """The time ran out. Nothing was taken, and the wait may be repeated."""


class EventsDropped(PortalsError):
    """A full queue overwrote its oldest events. The rest are still there for the next call."""


class OperationFailed(PortalsError):
    """An operation was accepted, but failed."""

    event: Event | None = None
    """The event that says so, from `Event.check`."""

    count: Count | None = None
    """The counter's value, from a wait on it."""


class JobError(PortalsError):
    """A process of a job died or could not join it, or the ranks disagree about a barrier."""


_CLASSES: dict[int, type[PortalsError]] = {
    Code.ARG_INVALID: ArgumentError,
    Code.PT_EQ_NEEDED: ArgumentError,
    Code.IN_USE: InUseError,
    Code.PT_IN_USE: InUseError,
    Code.PID_IN_USE: InUseError,
    Code.NO_SPACE: NoSpaceError,
    Code.LIST_TOO_LONG: NoSpaceError,
    Code.PT_FULL: NoSpaceError,
    Code.ABORTED: AbortedError,
    Code.INTERRUPTED: ClosedError,
    Code.EQ_DROPPED: EventsDropped,
}


def error_for(code: int, text: str | None = None) -> PortalsError:
    """Returns the exception for the code of this thread's last failed call."""
    error = _CLASSES.get(code, PortalsError)(text or raw.PtlXLastError().decode(errors="replace"))
    error.code = Code(code)
    return error


def check(code: int) -> None:
    """Raises unless code is PTL_OK."""
    if code:
        raise error_for(code)


def unsigned(name: str, value: SupportsIndex, bits: int = 64) -> int:
    """Returns value if it fits in an unsigned C integer. ctypes would wrap it silently."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if number >> bits:
        raise ArgumentError(f"{name} must be between 0 and 2**{bits} - 1, not {number}")
    return number
