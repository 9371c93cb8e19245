"""A workload's times over its sizes, the search for cliffs in them, and their plot."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import floor, log10
from pathlib import Path
from statistics import median
from typing import NamedTuple

from results import US, duration

# A size that takes more than this times as long as a larger one is a cliff.
TOLERANCE = 1.3

# A suspect and the larger size are measured in turn for ROUNDS rounds, and it is cleared
# once more than MISSES rounds disagree. It is tried against up to RIVALS larger sizes.
ROUNDS, MISSES, RIVALS = 9, 1, 2

# The workloads whose size counts entries or masks, with the numbers to try.
LENGTHS, MASKS = [1, 10, 100, 1000, 10_000, 100_000], [1, 2, 4, 5, 9, 16, 100, 1000, 10_000]
TALLIES = {
    items + kind: counts
    for items in ("posted", "headers")
    for kind, counts in (("-deep", LENGTHS), ("", LENGTHS), ("-masks", MASKS))
}


def parse_row(row: str) -> tuple[str, int, int]:
    """Returns the workload, size and offset of a row from portals-perf --list."""
    workload, _, sizes = row.partition(":")
    size, _, offset = sizes.partition("+")
    return workload, int(size), int(offset or 0)


def size_of(row: str) -> int:
    return parse_row(row)[1]


def size_name(size: float) -> str:
    for unit, scale in (("M", 1 << 20), ("K", 1 << 10)):
        if size >= scale and size % scale == 0:
            return f"{size // scale:.0f}{unit}"
    return f"{size:.0f}"


class Cliff(NamedTuple):
    row: str
    larger: str
    ratio: float  # the median over the rounds of the row's time divided by the larger one's


@dataclass
class Curve:
    setup: str
    workload: str
    times: dict[str, list[float]] = field(default_factory=dict)  # by row, smallest first
    cliffs: list[Cliff] = field(default_factory=list)

    def time(self, row: str) -> float:
        return median(self.times[row])

    def find_cliffs(self, measure: Callable[[str], float]) -> None:
        """Measures the suspects again, and keeps those that hold up. The new times join the curve."""
        rows = list(self.times)
        for at in reversed(range(len(rows))):
            row, rivals = rows[at], rows[at + 1 :]
            for _ in range(min(RIVALS, len(rivals))):
                larger = min(rivals, key=self.time)
                if self.time(row) <= TOLERANCE * self.time(larger):
                    break
                if ratio := self._confirm(row, larger, measure):
                    self.cliffs.insert(0, Cliff(row, larger, ratio))
                    break
                rivals.remove(larger)

    def _confirm(self, row: str, larger: str, measure: Callable[[str], float]) -> float | None:
        ratios = []
        for number in range(ROUNDS):
            for each in (row, larger) if number % 2 else (larger, row):
                self.times[each].append(measure(each))
            ratios.append(self.times[row][-1] / self.times[larger][-1])
            if sum(ratio <= TOLERANCE for ratio in ratios) > MISSES:
                return None
        return median(ratios)


def by_workload(curves: list[Curve]) -> dict[str, list[Curve]]:
    groups: dict[str, list[Curve]] = {}
    for curve in curves:
        groups.setdefault(curve.workload, []).append(curve)
    return groups


def table(curves: list[Curve], sizes: list[int]) -> str:
    """Shows each curve at the given sizes, and the whole of those that count entries or masks."""
    setups = list(dict.fromkeys(curve.setup for curve in curves))
    lines = [f"{'row':24}" + "".join(f"{setup:>12}" for setup in setups)]
    for workload, group in by_workload(curves).items():
        for size in TALLIES.get(workload, sizes):
            row = f"{workload}:{size}"
            if cells := {curve.setup: duration(curve.time(row)) for curve in group if row in curve.times}:
                name = row if workload in TALLIES else f"{workload}:{size_name(size)}"
                lines.append(f"{name:24}" + "".join(f"{cells.get(setup, ''):>12}" for setup in setups).rstrip())
    return "\n".join(lines)


def verdict(curves: list[Curve]) -> str:
    cliffs = sorted(((cliff, curve) for curve in curves for cliff in curve.cliffs), key=lambda pair: -pair[0].ratio)
    count = sum(len(curve.times) for curve in curves)
    lines = [f"{len(cliffs)} of {count} sizes take more than {TOLERANCE} times as long as a larger one"]
    for (row, larger, ratio), curve in cliffs:
        lines.append(f"{ratio:6.2f}  {curve.setup:12}{row} ({duration(curve.time(row))}) against {larger}")
    return "\n".join(lines)


def plot(curves: list[Curve], path: Path) -> None:
    """Draws a panel for each workload, with a line for each setup and a cross at each cliff."""
    import matplotlib as mpl
    from matplotlib.figure import Figure

    groups = by_workload(curves)
    columns = min(4, len(groups))
    rows = -(-len(groups) // columns)
    figure = Figure(figsize=(max(7, 3.5 * columns), 0.7 + 2.6 * rows), layout="constrained")
    colours = {setup: f"C{n}" for n, setup in enumerate(dict.fromkeys(curve.setup for curve in curves))}
    legend = {}
    for number, (workload, group) in enumerate(groups.items(), 1):
        axes = figure.add_subplot(rows, columns, number, title=workload, yscale="log")
        for curve in group:
            sizes, times = [size_of(row) for row in curve.times], [curve.time(row) for row in curve.times]
            (legend[curve.setup],) = axes.plot(sizes, times, color=colours[curve.setup], linewidth=1)
            for cliff in curve.cliffs:
                axes.plot(size_of(cliff.row), curve.time(cliff.row), "x", color=colours[curve.setup])
        if workload in TALLIES:
            axes.set(xscale="log", ylim=(50e-9, max(axes.get_ylim()[1], 5e-6)))
            axes.set_xticks([1, 100, 10_000])
        else:
            low, high = axes.get_ylim()
            axes.set_ylim(10 ** floor(log10(low)), high)
            axes.set_xscale("symlog", base=2, linthresh=1)
            largest = max(size_of(row) for curve in group for row in curve.times)
            axes.set(xticks=[size for size in (0, *(32**n for n in range(1, 6))) if size <= largest], xlim=(0, largest))
        axes.xaxis.set_major_formatter(lambda size, _: size_name(size))
        axes.yaxis.set_major_formatter(lambda seconds, _: duration(seconds))
        axes.minorticks_off()
        axes.grid(linewidth=0.3)
    figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=len(legend))
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": US}):
        figure.savefig(path, dpi=80)
