"""How processes are named."""

import ipaddress
from typing import NamedTuple

from . import raw
from ._errors import unsigned


class ProcessId(NamedTuple):
    """A process's physical id: all that a peer needs to reach it."""

    nid: int
    """The IPv4 address of its interface, as a number."""

    pid: int
    """Its number on that interface; not a Unix pid."""

    def __str__(self) -> str:
        return f"{ipaddress.IPv4Address(self.nid)}:{self.pid}"


type Process = int | tuple[int, int]
"""A rank on a logical NI; a `ProcessId`, or any (nid, pid), on a physical one."""


def encode(name: str, process: Process, logical: bool) -> int:
    """Returns the eight bytes of a ptl_process_t, as a number."""
    if logical:
        return unsigned(f"{name}, a rank on this logical NI,", process, 32)  # type: ignore[arg-type]
    if not isinstance(process, tuple | list) or len(process) != 2:
        raise TypeError(f"{name} must be a ProcessId (nid, pid) here, not {process!r}")
    return unsigned("nid", process[0], 32) | unsigned("pid", process[1], 32) << 32


def decode(number: int) -> ProcessId:
    """Returns the physical id that `encode` gave number for."""
    return ProcessId(number & 0xFFFFFFFF, number >> 32)


def to_c(number: int) -> raw.ptl_process_t:
    """Returns the ptl_process_t that `encode` gave number for."""
    return raw.ptl_process_t(phys=decode(number))
