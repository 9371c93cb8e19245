"""The same exchanges, each written the way that is quickest in its library.

A contender is made on both ranks. It returns a step for each case, which both ranks then call with the
same count. A stream goes from rank 0 to rank 1 in windows, and rank 1 answers each window with an empty
message. Every receiver learns of every message: by an event, a request or a call.
"""

import contextlib
import ctypes
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

import portals

Step = Callable[[int], None]


class Case(NamedTuple):
    """An exchange to time."""

    title: str
    size: int  # of a message
    window: int  # messages in each repeat
    repeats: int  # in each round
    batched: tuple[str, ...] = ()  # the contenders that start a window with one call


PING_PONG = Case("8 B ping-pong, one way", 8, 2, 3000)
BATCHED = Case("8 B stream, batched", 8, 256, 40, ("portals", "mpi4py"))
MIXED = Case("8 B stream, batch vs calls", 8, 256, 40, ("portals",))
SINGLE = Case("8 B stream, a call each", 8, 256, 20)
LARGE = Case("1 MiB stream", 1 << 20, 16, 8)
CASES = (PING_PONG, BATCHED, MIXED, SINGLE, LARGE)


def payload(case: Case, rank: int) -> Any:
    """Returns a buffer, whose bytes are 1 on rank 0 and 2 on rank 1. It is a NumPy array if there is NumPy."""
    try:
        import numpy
    except ImportError:
        return bytearray([rank + 1]) * case.size
    return numpy.full(case.size, rank + 1, numpy.uint8) if case is LARGE else bytearray([rank + 1]) * case.size


def with_portals(job: portals.Job, case: Case, source: Any, sink: Any, stack: contextlib.ExitStack) -> Step:
    """Puts to a persistent entry, with an event for each."""
    rank = job.rank
    peer, events = 1 - rank, stack.enter_context(job.event_queue())
    portal = stack.enter_context(job.portal(eq=events))
    portal.append(sink)
    index, window, md = portal.index, case.window, stack.enter_context(job.bind(source))
    batch, taken = portals.Batch(), bytearray(window * ctypes.sizeof(portals.Event))
    for _ in range(window):
        md.put(peer, index, batch=batch)

    def ping(count: int) -> None:
        for _ in range(count):
            md.put(peer, index)
            events.wait()

    def pong(count: int) -> None:
        for _ in range(count):
            events.wait()
            md.put(peer, index)

    def send(count: int) -> None:
        for _ in range(count):
            if "portals" in case.batched:
                job.submit(batch)
            else:
                for _ in range(window):
                    md.put(peer, index)
            events.wait()

    def receive(count: int) -> None:
        for _ in range(count):
            if "portals" in case.batched:
                events.take_into(taken, least=window)
            else:
                for _ in range(window):
                    events.wait()
            md.put(peer, index, length=0)

    return (ping, pong)[rank] if case is PING_PONG else (send, receive)[rank]


def with_mpi4py(job: portals.Job, case: Case, source: Any, sink: Any, stack: contextlib.ExitStack) -> Step:
    """The buffer methods of mpi4py. Its batch is a list of persistent requests."""
    from mpi4py import MPI

    comm, rank = MPI.COMM_WORLD, job.rank
    peer, window, empty = 1 - rank, range(case.window), bytearray()
    requests = [comm.Recv_init(sink, peer) if rank else comm.Send_init(source, peer) for _ in window]
    for request in requests:
        stack.callback(request.Free)

    def ping(count: int) -> None:
        for _ in range(count):
            comm.Send(source, peer)
            comm.Recv(sink, peer)

    def pong(count: int) -> None:
        for _ in range(count):
            comm.Recv(sink, peer)
            comm.Send(source, peer)

    def stream(count: int) -> None:
        for _ in range(count):
            if "mpi4py" in case.batched:
                MPI.Prequest.Startall(requests)
                MPI.Request.Waitall(requests)
            elif rank:
                MPI.Request.Waitall([comm.Irecv(sink, peer) for _ in window])
            else:
                MPI.Request.Waitall([comm.Isend(source, peer) for _ in window])
            (comm.Send if rank else comm.Recv)(empty, peer)

    return (ping, pong)[rank] if case is PING_PONG else stream


def with_pyzmq(job: portals.Job, case: Case, source: Any, sink: Any, stack: contextlib.ExitStack) -> Step:
    """A PAIR socket over ipc. It has no batches, and receives a long message into a frame of its own."""
    import zmq

    rank, large = job.rank, case is LARGE
    socket = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.PAIR))
    socket.linger = 1000
    folder = job.allgather(stack.enter_context(tempfile.TemporaryDirectory()))[0]
    (socket.connect if rank else socket.bind)(f"ipc://{folder}/socket")

    def ping(count: int) -> None:
        for _ in range(count):
            socket.send(source)
            socket.recv()

    def pong(count: int) -> None:
        for _ in range(count):
            message = socket.recv()
            socket.send(source)
        sink[:] = message

    def send(count: int) -> None:
        for _ in range(count):
            for _ in range(case.window):
                socket.send(source, copy=not large)
            socket.recv()

    def receive(count: int) -> None:
        for _ in range(count):
            for _ in range(case.window):
                message = socket.recv(copy=not large)
            socket.send(b"")
        memoryview(sink)[:] = message.buffer if isinstance(message, zmq.Frame) else message

    return (ping, pong)[rank] if case is PING_PONG else (send, receive)[rank]


CONTENDERS = {"portals": with_portals, "mpi4py": with_mpi4py, "pyzmq": with_pyzmq}
