#!/usr/bin/env python3
"""Some of portals-perf's workloads through the Python package, for the sweep.

It takes rows from pipes and answers in JSON, as portals-perf --json --fifo does.
"""

import argparse
import json
import os
import random
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from curves import parse_row

import portals

RUNS, WINDOW, PIECES = 3, 64, 16


@dataclass
class Bench:
    """A row in progress. Rank 0 leads."""

    job: portals.Job
    source: memoryview
    sink: memoryview
    window: int
    stack: ExitStack


@dataclass
class Exchange:
    """A step that both ranks repeat."""

    step: Callable[[], object]
    operations: int  # in each step
    fills: tuple[int, ...]  # the ranks whose sinks it writes


def scatter(buffer: memoryview) -> list[memoryview]:
    size = len(buffer)
    return [buffer[size * n // PIECES : size * (n + 1) // PIECES] for n in reversed(range(PIECES))]


def waiter(counter: portals.Counter) -> Callable[[int], None]:
    """Returns a function that waits for so many more counts."""
    due = 0

    def wait(count: int) -> None:
        nonlocal due
        due += count
        counter.wait(due)

    return wait


def two_sided(b: Bench, workload: str) -> Exchange:
    job, enter, peer = b.job, b.stack.enter_context, 1 - b.job.rank
    events, arrivals = enter(job.event_queue()), enter(job.counter())
    counted, shape = workload.startswith("counted"), scatter if workload.endswith("iovec") else lambda buffer: buffer
    enter(job.portal(0, None if counted else events)).append(shape(b.sink), ct=arrivals if counted else None)
    md, wait_for = enter(job.bind(shape(b.source))), waiter(arrivals)

    def receive(count: int) -> None:
        if counted:
            wait_for(count)
        else:
            for _ in range(count):
                events.wait()

    streams = "stream" in workload
    count = b.window if streams else 1

    def lead() -> None:
        for _ in range(count):
            md.put(peer)
        receive(1)

    def answer() -> None:
        receive(count)
        md.put(peer, length=0 if streams else None)

    return Exchange(answer if job.rank else lead, count if streams else 2, (1,) if streams else (0, 1))


def one_sided(b: Bench, workload: str) -> Exchange:
    job, enter, gets = b.job, b.stack.enter_context, workload.startswith("get")
    done, served = enter(job.counter()), enter(job.counter())
    enter(job.portal(0)).append(b.source if gets else b.sink, ct=served)
    md = enter(job.bind(b.sink if gets else b.source, ct=done))
    count, wait_for = b.window if "stream" in workload else 1, waiter(served if job.rank else done)
    starts: dict[str, Callable[[], None]] = {
        "put": lambda: md.put(1),
        "get": lambda: md.get(1),
        "atomic": lambda: md.atomic(portals.Op.MAX, 1),  # which leaves the source in a sink of zeros
    }
    start = starts[workload.removesuffix("-stream")]

    def lead() -> None:
        for _ in range(count):
            start()
        wait_for(count)

    return Exchange((lambda: wait_for(count)) if job.rank else lead, count, (0,) if gets else (1,))


def measure(job: portals.Job, row: str, options: argparse.Namespace, payloads: list[bytes]) -> float:
    workload, size, offset = parse_row(row)
    if len(payloads[0]) < size:
        payloads[:] = [random.Random(rank).randbytes(4099) * (size // 4099 + 1) for rank in range(2)]
    source, sink = (memoryview(bytearray(offset + size))[offset:] for _ in range(2))
    source[:] = memoryview(payloads[job.rank])[:size]
    with ExitStack() as stack:
        bench = Bench(job, source, sink, max(1, min(WINDOW, options.memory // max(size, 1))), stack)
        exchange = (one_sided if workload.startswith(("put", "get", "atomic")) else two_sided)(bench, workload)
        job.barrier()

        def run(steps: int) -> float:
            """Returns the leader's time for a step. The first wakes both ranks, and is not timed."""
            step = exchange.step
            step()
            start = time.perf_counter()
            for _ in range(steps):
                step()
            return job.allgather((time.perf_counter() - start) / steps)[0]

        steps = max(1, int(options.seconds / RUNS / run(1)))
        seconds = statistics.median(run(steps) for _ in range(RUNS)) / exchange.operations
    if job.rank in exchange.fills and not payloads[1 - job.rank].startswith(sink):
        raise RuntimeError(f"{row}: corrupt payload on rank {job.rank}")
    return seconds


def follow_fifo(job: portals.Job, options: argparse.Namespace) -> None:
    cores = sorted(os.sched_getaffinity(0))
    if not options.no_bind and len(cores) > 1:
        os.sched_setaffinity(0, [cores[job.rank]])
    payloads = [b"", b""]
    with open(f"{options.fifo}.{job.rank}") as pipe:
        for row in pipe:
            seconds = measure(job, row.strip(), options, payloads)
            job.barrier()  # both checks have passed
            if job.rank == 0:
                print(json.dumps({"unit": "seconds", "value": seconds, "transport": job.peer_nal(1)}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fifo", required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--memory", type=int, required=True)
    parser.add_argument("--no-bind", action="store_true")
    parser.add_argument("--json", action="store_true", help="the only format")
    portals.run(follow_fifo, 2, parser.parse_args())
