"""Times the contenders in turn, in the same two processes, and reports medians."""

import contextlib
import json
import os
import statistics
import time

import portals

from .contenders import CASES, CONTENDERS, LARGE, Case, payload

Times = dict[str, list[float]]
"""For each contender, the seconds that a message took in each round."""

# A slow contender repeats less, so that its round takes about this many seconds at most.
_ROUND_TIME = 0.01


def _time_case(job: portals.Job, case: Case, names: list[str], rounds: int) -> Times:
    rank, cores = job.rank, sorted(os.sched_getaffinity(0))
    times: Times = {name: [] for name in names}
    sinks, repeats = {name: payload(case, rank) for name in names}, dict.fromkeys(names, 2)
    with contextlib.ExitStack() as stack:
        steps = {name: CONTENDERS[name](job, case, payload(case, rank), sinks[name], stack) for name in names}
        stack.callback(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, [cores[rank % len(cores)]])  # this thread only: the libraries' own may go anywhere
        for _ in range(rounds + 2):
            for name, step in steps.items():
                job.barrier()
                step(repeats[name])  # until both sides are awake, and the last contender's threads asleep
                start = time.perf_counter()
                step(repeats[name])
                each = job.allgather((time.perf_counter() - start) / repeats[name])[0]
                times[name].append(each / case.window)
                repeats[name] = max(2, min(case.repeats, int(_ROUND_TIME / each)))
    for name, sink in sinks.items():
        if rank == 1 and bytes(sink) != bytes(payload(case, 0)):
            raise RuntimeError(f"{name} delivered the wrong bytes in the {case.title}")
    return {name: each[2:] for name, each in times.items()}  # the first two warm up


def _figure(case: Case, seconds: float) -> str:
    return f"{case.size / seconds / 1e9:.1f} GB/s" if case is LARGE else f"{seconds * 1e9:.0f} ns"


def _speedup(times: Times, name: str) -> float:
    """The machine's speed drifts, so this is the median of the rounds' ratios, not a ratio of medians."""
    return statistics.median(theirs / ours for ours, theirs in zip(times["portals"], times[name], strict=True))


def measure(job: portals.Job, names: list[str], rounds: int, as_json: bool) -> None:
    """Runs every case on both ranks. Rank 0 prints the results."""
    results = {case: _time_case(job, case, names, rounds) for case in CASES}
    if job.rank:
        return
    nal, rivals = job.peer_nal(1), names[1:]
    if as_json:
        cases = {
            case.title: {
                "seconds_per_message": {name: statistics.median(times[name]) for name in names},
                "speedup": {name: _speedup(times, name) for name in rivals},
            }
            for case, times in results.items()
        }
        print(json.dumps({"nal": nal, "rounds": rounds, "cases": cases}, indent=2))
        return
    print(f"Two processes, portals over {nal}. Medians of {rounds} rounds; above 1x, portals is faster.")
    print(f"{'':28}" + "".join(f"{title:>12}" for title in names + [f"vs {name}" for name in rivals]))
    for case, times in results.items():
        cells = [_figure(case, statistics.median(times[name])) for name in names]
        cells += [f"{_speedup(times, name):.2f}x" for name in rivals]
        print(f"{case.title:28}" + "".join(f"{cell:>12}" for cell in cells))
