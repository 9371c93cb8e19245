"""NIs whose ranks are already mapped."""

from collections.abc import Callable
from typing import Any, Protocol

from ._errors import JobError, PortalsError
from ._ni import NI, Limits


class Job(NI):
    """A logical NI that knows the ranks of a job, from `run` or `from_mpi`. All ranks make theirs together.

    Args:
        allgather: how the ranks meet without Portals. It takes this process's value, and returns every rank's.
        matching, iface, limits: as for `NI`.
    """

    def __init__(
        self,
        allgather: Callable[[Any], list[Any]],
        *,
        matching: bool = True,
        iface: int | None = None,
        limits: Limits | None = None,
    ) -> None:
        self._allgather = allgather
        try:
            super().__init__(matching=matching, logical=True, iface=iface, limits=limits)
        except PortalsError as error:
            allgather(error)  # so that the others do not wait for this rank
            raise
        try:
            self._join()
        except BaseException:
            self.close()
            raise

    def _join(self) -> None:
        ids = self._allgather(self.phys_id)
        for rank, error in enumerate(ids):
            if isinstance(error, PortalsError):
                raise JobError(f"rank {rank} could not open its NI: {error}")
        if agrees := self.get_map() in ([], ids):  # the map of an NI that MPI or another job uses has to stand
            self.set_map(ids)
        if not all(self._allgather(agrees)):
            raise JobError("this kind of NI is already open with other ranks: close it, or choose the other `matching`")

    def allgather[T](self, value: T) -> list[T]:
        """Returns every rank's value, once all have called it. It is for setting up: the values go by pickle."""
        return self._allgather(value)

    def barrier(self) -> None:
        """Returns once every rank has called it: for instance, once all have appended their entries."""
        self._allgather(None)


class Communicator(Protocol):
    """The part of an mpi4py communicator that `from_mpi` uses."""

    def allgather(self, sendobj: Any, /) -> list[Any]: ...


def from_mpi(
    comm: Communicator, *, matching: bool = True, iface: int | None = None, limits: Limits | None = None
) -> Job:
    """Opens an NI with the ranks of an mpi4py communicator. Every rank of it must call this."""
    return Job(comm.allgather, matching=matching, iface=iface, limits=limits)
