"""Portals 4 for Python: one-sided messages between processes, straight from and into your buffers.

    import portals

    def main(job):
        inbox, events = bytearray(5), job.event_queue()
        job.portal(0, events).append(inbox)
        job.barrier()
        job.bind(b"hello").put(1 - job.rank, 0)
        print(events.wait(), inbox)

    if __name__ == "__main__":
        portals.run(main, 2)

Everything starts from an `NI`, which `run` and `from_mpi` also make. `portals.raw` is the C API itself.
"""

from . import raw
from ._address import Process, ProcessId
from ._counter import Count, Counter, Trigger
from ._descriptor import MemoryDescriptor
from ._enums import (
    Ack,
    Code,
    Datatype,
    EntryOption,
    EventType,
    Fail,
    Feature,
    ListKind,
    MDOption,
    Op,
    OpKind,
    PortalOption,
    Register,
)
from ._errors import (
    AbortedError,
    ArgumentError,
    ClosedError,
    EventsDropped,
    InUseError,
    JobError,
    NoSpaceError,
    OperationFailed,
    PortalsError,
    Timeout,
)
from ._event import Event, event_dtype
from ._job import Job, from_mpi
from ._launch import run
from ._ni import NI, Limits, abort
from ._operation import Batch, op_dtype
from ._portal import Entry, Portal
from ._queue import EventQueue

ALL_BITS = 2**64 - 1
"""As `ignore_bits`, matches any message."""

__all__ = [
    "ALL_BITS",
    "NI",
    "AbortedError",
    "Ack",
    "ArgumentError",
    "Batch",
    "ClosedError",
    "Code",
    "Count",
    "Counter",
    "Datatype",
    "Entry",
    "EntryOption",
    "Event",
    "EventQueue",
    "EventType",
    "EventsDropped",
    "Fail",
    "Feature",
    "InUseError",
    "Job",
    "JobError",
    "Limits",
    "ListKind",
    "MDOption",
    "MemoryDescriptor",
    "NoSpaceError",
    "Op",
    "OpKind",
    "OperationFailed",
    "Portal",
    "PortalOption",
    "PortalsError",
    "Process",
    "ProcessId",
    "Register",
    "Timeout",
    "Trigger",
    "abort",
    "event_dtype",
    "from_mpi",
    "op_dtype",
    "raw",
    "run",
]
