#!/usr/bin/env python3
"""Compares portals with Open MPI, UCX and libfabric on the same workloads.

The contenders take turns on each row, round after round. A row's ratio is the median
over the rounds of the best peer's time divided by ours.
"""

import argparse
import importlib.util
import json
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import contenders
import results
from contenders import PEERS, BenchError
from results import FLOORS, US, Row


def names(text: str) -> list[str]:
    return list(dict.fromkeys(text.lower().replace(",", " ").split()))


def check_outputs(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    """Refuses now what would fail only after the measuring."""
    if arguments.plot and not importlib.util.find_spec("matplotlib"):
        parser.error("--plot needs matplotlib")
    for path in filter(None, (arguments.json, arguments.plot)):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", help="rows of portals-perf, such as pingpong:8 (the standard ones)")
    add("--nal", type=names, help=f"some of {','.join(FLOORS)} (all that the library has)")
    add("--peers", type=names, default=list(PEERS), help=f"some of {','.join(PEERS)} (all)")
    add("--rounds", type=int, default=5, help="turns that each contender gets (%(default)s)")
    add("--seconds", type=float, default=0.05, help="length of a turn (%(default)s)")
    add("--json", type=Path, metavar="FILE", help="write every time here too")
    add("--plot", type=Path, metavar="FILE", help="draw the ratios in this .svg or .png file")
    add("--build-dir", type=Path, default=contenders.BUILD_DIR, help="the CMake build tree (build)")
    arguments = parser.parse_args()
    for given, known in ((arguments.nal or [], FLOORS), (arguments.peers, PEERS)):
        for name in given:
            if name not in known:
                parser.error(f"there is no {name!r}; choose from {', '.join(known)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    check_outputs(parser, arguments)
    return arguments


def expand(texts: list[str], nal: str) -> list[Row]:
    """Makes a row of each size. A bare workload stands for its standard rows, if any."""
    rows: list[str] = []
    for text in texts:
        workload, _, sizes = text.lower().partition(":")
        if workload in ("all", "standard"):
            rows += FLOORS[nal]
        elif sizes:
            rows += [f"{workload}:{size.upper()}" for size in names(sizes)]
        else:
            rows += [row for row in FLOORS[nal] if row.startswith(f"{workload}:")] or [workload]
    return [Row(nal, name) for name in dict.fromkeys(rows or FLOORS[nal])]


def has_nal(nal: str, build_dir: Path) -> bool:
    """Any other failure is left for the real run to show."""
    us = contenders.ours(nal, build_dir)
    probe = subprocess.run(
        [*us.command, "memory"],
        env=contenders.environment(us.settings),
        capture_output=True,
        text=True,
        check=False,
    )
    return "there is no NAL" not in probe.stderr


def compare(nal: str, arguments: argparse.Namespace) -> list[Row]:
    rows = expand(arguments.rows, nal)
    field = [contenders.ours(nal, arguments.build_dir)] + [
        contenders.peer(name, nal, arguments.build_dir) for name in arguments.peers if nal in PEERS[name].by_nal
    ]
    if len(field) == 1:
        raise BenchError(f"none of the chosen peers runs over {nal}")
    with ExitStack() as stack:
        jobs = [stack.enter_context(contenders.start(c, arguments.seconds)) for c in field]
        for job in jobs:  # nobody is timed until everybody has started
            job.measure("barrier")
        for number in range(arguments.rounds):
            if len(rows) > 1:
                print(f"{nal}: round {number + 1} of {arguments.rounds}", file=sys.stderr)
            for row in rows:
                for job in jobs[::-1] if number % 2 else jobs:
                    seconds, transport = job.measure(row.name)
                    if job.name == US and transport != nal:
                        raise BenchError(f"{row.name} went over {transport!r}, not {nal}")
                    row.times.setdefault(job.name, []).append(seconds)
    return rows


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    model = models[0] if models else platform.machine()
    return f"{model}, {len(os.sched_getaffinity(0))} CPUs, Linux {platform.release()}"


def main() -> None:
    arguments = parse_arguments()
    rows: list[Row] = []
    for nal in arguments.nal or FLOORS:
        if arguments.nal or has_nal(nal, arguments.build_dir):
            rows += compare(nal, arguments)
        else:
            print(f"leaving out {nal}, which this build of the library lacks", file=sys.stderr)
    versions: dict[str, str] = {}
    for name in arguments.peers:
        versions |= contenders.versions(PEERS[name].mpi)
    print(f"{machine()}; {', '.join(f'{name} {v}' for name, v in sorted(versions.items()))}")
    print(results.table(rows))
    if arguments.json:
        report = {"machine": machine(), "versions": versions} | results.summary(rows)
        arguments.json.write_text(json.dumps(report, indent=1) + "\n")
    if arguments.plot:
        results.plot(rows, arguments.plot)


def run_main(function: Callable[[], None]) -> None:
    try:
        function()
    except BenchError as error:
        sys.exit(f"{Path(sys.argv[0]).stem}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    run_main(main)
