"""What the objects on an NI share."""

import threading
from typing import TYPE_CHECKING, Self

from . import raw
from ._errors import ClosedError, error_for

if TYPE_CHECKING:
    from ._ni import NI


exiting = threading.Event()
"""Set when the interpreter's exit starts to close the NIs."""


class Closable:
    """Something to close, which a `with` block does."""

    _noun: str
    _closed = True  # until it has been made

    @property
    def closed(self) -> bool:
        """Whether it has been closed."""
        return self._closed

    def close(self) -> None:
        """Frees it. Closing again does nothing."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError(f"a Portals {self._noun} belongs to its process, and cannot be pickled or copied")

    def _error(self, code: int) -> BaseException:
        """Returns the exception for a call on this object that has failed."""
        error = error_for(code)
        if not self.closed:
            return error
        if exiting.is_set() and threading.current_thread().daemon:
            return SystemExit()  # which ends the thread without a traceback
        return ClosedError(f"the {self._noun} is closed")

    def _check(self, code: int) -> None:
        if code:
            raise self._error(code)


class Resource(Closable):
    """An object on an NI. Closing the NI closes it too."""

    ni: NI
    """The NI that it belongs to."""

    handle: int = raw.PTL_INVALID_HANDLE
    """Its handle, for `portals.raw` and for C code."""

    @property
    def closed(self) -> bool:
        """Whether it, or its NI, has been closed."""
        return self._closed or self.ni.closed

    def _give_up(self) -> int:
        """Marks it closed, and returns the handle that it had."""
        handle, self.handle, self._closed = self.handle, raw.PTL_INVALID_HANDLE, True
        return handle

    def __repr__(self) -> str:
        return f"<portals.{type(self).__name__} {'closed' if self.closed else hex(self.handle)}>"


def handle_of(name: str, resource: Resource | None, kind: type[Resource], none: int) -> int:
    """Returns the handle of an optional argument."""
    if resource is None:
        return none
    if not isinstance(resource, kind):
        raise TypeError(f"{name} must be a portals.{kind.__name__}, not {type(resource).__name__}")
    if resource.closed:
        raise ClosedError(f"the {resource._noun} given as {name} is closed")
    return resource.handle
