#!/usr/bin/env python3
"""Times the workloads at every size, and reports each size that is slower than a larger one.

The base setup is two pinned C processes of one thread, on shm. Each other setup changes one
factor, and + joins factors, as in tcp+threads. The setups take turns on each size.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import contenders
import curves
from bench import check_outputs, machine, names, run_main
from contenders import ROOT, BenchError, Contender, Job
from curves import TALLIES, Cliff, Curve, size_of

PYTHON_WORKLOADS = [
    *("pingpong", "stream", "counted-pingpong", "counted-stream"),
    *("put", "put-stream", "get", "get-stream", "atomic", "atomic-stream", "pingpong-iovec"),
]
WORKLOADS = [
    *PYTHON_WORKLOADS,
    *("pingpong-strided", "fetch-add", "counted-atomic", "stream-acked", "put-events", *TALLIES),
]

# Windows hold less than portals-perf's own, since filling and checking them would take most of the time.
WINDOW_BYTES = 8 << 20

# Ranks that share cores need this much longer, for each to have had its turns.
CROWDED_SLOWDOWN = 3

# Long messages take most of the sweep's time, and the last threshold is a backlog of 8 MiB.
DENSE_UP_TO, SPARSE_SIZES = 3 << 20, (8 << 20, (8 << 20) + 1)

TABLE_SIZES = [8, 4 << 10, 64 << 10, 1 << 20, 64 << 20]


@dataclass(frozen=True)
class Setup:
    name: str
    nal: str = "shm"
    pinned: bool = True
    threads: int = 1
    processes: int = 2
    python: bool = False

    @property
    def pairs(self) -> int:
        return self.threads * self.processes // 2

    def runs(self, workload: str) -> bool:
        if workload in TALLIES:  # they send to themselves
            return self.name == "shm"
        return not self.python or workload in PYTHON_WORKLOADS

    def contender(self, build_dir: Path) -> Contender:
        us = contenders.ours(self.nal, build_dir)
        options = [f"--memory={WINDOW_BYTES}", *([] if self.pinned else ["--no-bind"])]
        if self.python:
            paths = {"PYTHONPATH": str(ROOT / "bindings" / "python"), "LD_LIBRARY_PATH": str(build_dir / "lib")}
            script = str(Path(__file__).with_name("python_rows.py"))
            return Contender(self.name, [sys.executable, script, *options], us.settings | paths)
        options += [f"--ranks={self.processes}", f"--threads={self.threads}"]
        return Contender(self.name, [*us.command, *options], us.settings, 2 * self.pairs)


FACTORS = {
    "shm": partial(replace, nal="shm"),
    "tcp": partial(replace, nal="tcp"),
    "udp": partial(replace, nal="udp"),
    "unpinned": partial(replace, pinned=False),
    "threads": partial(replace, threads=4),
    "ranks": partial(replace, processes=8),
    "python": partial(replace, python=True),
}


def parse_setups(text: str) -> list[Setup]:
    setups = []
    for name in names(text):
        setup = Setup(name)
        for factor in name.split("+"):
            if factor not in FACTORS:
                raise argparse.ArgumentTypeError(f"there is no {factor!r}; choose from {', '.join(FACTORS)}")
            setup = FACTORS[factor](setup)
        if setup.python and setup.pairs > 1:
            raise argparse.ArgumentTypeError("python runs only as two processes of one thread")
        setups.append(setup)
    return setups


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", type=str.lower, help=f"some of {', '.join(WORKLOADS)} (all)")
    add("--setups", type=parse_setups, default=",".join(FACTORS), help="(%(default)s)")
    add("--largest", default="64M", metavar="SIZE", help="the largest size (%(default)s)")
    add("--seconds", type=float, default=0.002, help="length of a turn (%(default)s)")
    add("--json", type=Path, metavar="FILE", help="write every time here, and keep the other curves that it has")
    add("--plot", type=Path, metavar="FILE", help="draw the curves in this .svg or .png file")
    add("--build-dir", type=Path, default=contenders.BUILD_DIR, help="the CMake build tree (build)")
    arguments = parser.parse_args()
    for name in arguments.workloads:
        if name not in WORKLOADS:
            parser.error(f"there is no {name!r}; choose from {', '.join(WORKLOADS)}")
    check_outputs(parser, arguments)
    return arguments


def rows_of(workload: str, arguments: argparse.Namespace) -> list[str]:
    if workload in TALLIES:
        return [f"{workload}:{count}" for count in TALLIES[workload]]
    us = contenders.ours("shm", arguments.build_dir)
    command = [*us.command, "--list", f"--sweep={arguments.largest}", workload]
    listed = subprocess.run(
        command, env=contenders.environment(us.settings), stdout=subprocess.PIPE, text=True, check=False
    )
    if listed.returncode:
        raise BenchError(f"portals-perf cannot list the sizes of {workload}")
    *rows, largest = listed.stdout.split()
    return [row for row in rows if size_of(row) <= DENSE_UP_TO or size_of(row) in SPARSE_SIZES] + [largest]


def measure(setup: Setup, job: Job, row: str) -> float:
    """Returns the time for each operation, of those that all the pairs did together."""
    seconds, transport = job.measure(row)
    if transport not in (setup.nal, "self"):
        raise BenchError(f"{row} went over {transport!r}, not {setup.nal}")
    return seconds / setup.pairs


def sweep(arguments: argparse.Namespace) -> Iterator[Curve]:
    with ExitStack() as stack:
        measures = {}
        for setup in arguments.setups:
            seconds = arguments.seconds * (CROWDED_SLOWDOWN if setup.pairs > 1 else 1)
            job = stack.enter_context(contenders.start(setup.contender(arguments.build_dir.resolve()), seconds))
            measures[setup] = partial(measure, setup, job)
        for turn in measures.values():  # nobody is timed until everybody has started
            turn("pingpong:8")
        for workload in arguments.workloads or WORKLOADS:
            start = time.monotonic()
            turns = [(Curve(setup.name, workload), turn) for setup, turn in measures.items() if setup.runs(workload)]
            for row in rows_of(workload, arguments):
                for curve, turn in turns:
                    curve.times[row] = [turn(row)]
            for curve, turn in turns:
                if workload not in TALLIES:
                    curve.find_cliffs(turn)
                yield curve
            print(f"{workload}: {time.monotonic() - start:.1f} s", file=sys.stderr)


def load(path: Path | None) -> list[Curve]:
    if not path or not path.exists():
        return []
    try:
        return [
            Curve(**saved | {"cliffs": [Cliff(*cliff) for cliff in saved["cliffs"]]})
            for saved in json.loads(path.read_text())["curves"]
        ]
    except ValueError, KeyError, TypeError:
        raise BenchError(f"{path} does not hold a sweep, so it is left alone: name another file") from None


def main() -> None:
    arguments = parse_arguments()
    known, fresh = {(curve.workload, curve.setup): curve for curve in load(arguments.json)}, []
    for curve in sweep(arguments):
        known[curve.workload, curve.setup] = curve
        fresh.append(curve)
        if arguments.json:  # at once, so that an interruption loses little
            arguments.json.write_text(json.dumps({"machine": machine(), "curves": list(known.values())}, default=vars))
    if not fresh:
        raise BenchError("none of the chosen setups runs the chosen workloads")
    print(machine(), curves.table(fresh, TABLE_SIZES), curves.verdict(fresh), sep="\n")
    if arguments.plot:
        curves.plot(list(known.values()), arguments.plot)


if __name__ == "__main__":
    run_main(main)
