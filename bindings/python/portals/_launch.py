"""Runs a function in several local processes."""

import contextlib
import math
import os
import pickle
import signal
import threading
import time
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._errors import ArgumentError, JobError, Timeout
from ._interrupt import flush_output
from ._job import Job
from ._ni import Limits
from ._waiting import deadline_after

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess


# What a rank tells its parent. Each comes with a pickle.
_GATHER, _RETURNED, _RAISED = range(3)

# The seconds that ranks get to exit by themselves after they have all returned. Closing an NI takes at most ten.
_EXIT_TIME = 15


class RemoteTraceback(Exception):
    """The traceback of an exception in a rank, which is the `__cause__` of the copy that `run` raises."""


def _rank(parent: Connection, function: Callable[..., object], args: tuple[Any, ...], options: dict[str, Any]) -> None:
    def allgather(value: object) -> list[Any]:
        parent.send((_GATHER, pickle.dumps(value)))
        return [pickle.loads(pickled) for pickled in parent.recv()]

    signal.signal(signal.SIGINT, lambda *_: None)  # the parent gets Ctrl-C too, and ends the job
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        result = pickle.dumps(function(Job(allgather, **options), *args))
    except BaseException as error:
        flush_output()
        parent.send((_RAISED, (_portable(error), traceback.format_exc())))
    else:
        flush_output()
        parent.send((_RETURNED, result))
    with contextlib.suppress(EOFError):
        parent.recv()  # this process stays a target until all have returned


def _end_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _portable(error: BaseException) -> bytes:
    """Pickles an exception, or its text if it would not come back."""
    with contextlib.suppress(Exception):
        if isinstance(pickle.loads(pickled := pickle.dumps(error)), Exception):
            return pickled
    return pickle.dumps(JobError(f"a rank raised {error!r}"))


def _death(rank: int, process: BaseProcess) -> JobError:
    process.join(1)
    code = process.exitcode or 0
    how = f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
    return JobError(f"rank {rank} {how} before the job was over")


def _round(pipes: list[Connection], processes: list[BaseProcess], deadline: float) -> tuple[int, list[bytes]]:
    """Waits for one message from each rank, and returns their kind and their pickles."""
    from multiprocessing.connection import wait

    messages: dict[int, tuple[int, bytes]] = {}
    ranks: dict[object, int] = {pipe: rank for rank, pipe in enumerate(pipes)}
    sentinels: dict[object, int] = {process.sentinel: rank for rank, process in enumerate(processes)}
    while len(messages) < len(pipes):
        left = deadline - time.monotonic()
        ready = wait([*pipes, *(process.sentinel for process in processes)], None if left == math.inf else max(left, 0))
        if not ready:
            raise Timeout(f"the time ran out while ranks {sorted(set(ranks.values()) - set(messages))} were running")
        if dead := [sentinels[source] for source in ready if source in sentinels]:
            raise _death(dead[0], processes[dead[0]])
        for rank in (ranks[source] for source in ready):
            try:
                kind, payload = pipes[rank].recv()
            except EOFError, OSError:
                raise _death(rank, processes[rank]) from None
            if kind == _RAISED:
                raise pickle.loads(payload[0]) from RemoteTraceback(f"in rank {rank}:\n{payload[1]}")
            messages[rank] = kind, payload
    returned = [rank for rank in sorted(messages) if messages[rank][0] == _RETURNED]
    if 0 < len(returned) < len(pipes):
        raise JobError(f"ranks {returned} returned while the others were waiting in a barrier or allgather")
    return messages[0][0], [messages[rank][1] for rank in sorted(messages)]


def run[T](
    function: Callable[..., T],
    n: int,
    *args: Any,
    matching: bool = True,
    limits: Limits | None = None,
    timeout: float | None = None,
    start_method: str = "spawn",
) -> list[T]:
    """Calls `function(job, *args)` in n new processes, each with a `Job`, and returns the results in rank order.

    A rank that has returned stays a target until all have. If one raises, the others are ended and the exception
    is raised here, with the rank's traceback as its cause. If one dies, that is a `JobError`.

    Args:
        matching, limits: as for `NI`.
        timeout: the seconds after which to end the job and raise `Timeout`.
        start_method: multiprocessing's. "spawn" and "forkserver" need a function that can be imported, and a
            script that calls this under `if __name__ == "__main__"`. "fork" takes any function, such as one in a
            notebook, but only if this process has never opened an NI.
    """
    import multiprocessing  # slow to import, and many scripts do without

    if n < 1:
        raise ArgumentError(f"a job needs at least one process, not {n}")
    context: Any = multiprocessing.get_context(start_method)
    deadline, options = deadline_after(timeout), {"matching": matching, "limits": limits}
    pipes: list[Connection] = []
    processes: list[BaseProcess] = []
    try:
        for rank in range(n):
            ours, theirs = context.Pipe()
            pipes.append(ours)
            with theirs:
                process = context.Process(target=_rank, args=(theirs, function, args, options), name=f"rank {rank}")
                process.start()
            processes.append(process)
        while True:
            kind, pickles = _round(pipes, processes, deadline)
            for pipe in pipes:
                with contextlib.suppress(OSError):  # the next round finds out who has died
                    pipe.send(pickles if kind == _GATHER else None)
            if kind == _RETURNED:
                break
        deadline = deadline_after(_EXIT_TIME)
        for process in processes:
            process.join(max(deadline - time.monotonic(), 0))
        return [pickle.loads(pickled) for pickled in pickles]
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()
            process.close()
        for pipe in pipes:
            pipe.close()
