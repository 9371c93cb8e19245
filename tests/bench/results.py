"""The rows of the comparison, and what is made of their times."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

US = "portals"

# The least ratio that each standard row should reach.
FLOORS = {
    "shm": {
        "pingpong:8": 0.65,
        "pingpong:4K": 0.9,
        "pingpong:1M": 1.7,
        "stream:8": 0.4,
        "stream-bundle:8": 1.2,
        "stream-bundle:1K": 1.2,
        "stream:64K": 1.7,
        "stream:1M": 1.7,
        "stream:16M": 1.7,
        "pingpong-deep:8": 30,
        "unexpected:8": 0.4,
    },
    "tcp": {
        "pingpong:8": 1.0,
        "pingpong:4K": 1.0,
        "stream:8": 15,
        "stream:1K": 8,
        "stream:64K": 1.1,
        "stream:1M": 1.1,
        "pingpong-deep:8": 2,
    },
}


@dataclass
class Row:
    nal: str
    name: str
    times: dict[str, list[float]] = field(default_factory=dict)  # by contender, then round

    @property
    def floor(self) -> float | None:
        return FLOORS[self.nal].get(self.name)

    @property
    def best_peer(self) -> str:
        return min((name for name in self.times if name != US), key=self.time)

    def time(self, contender: str) -> float:
        return median(self.times[contender])

    @property
    def ratios(self) -> list[float]:
        """The best peer's time over ours, for each round."""
        pairs = zip(self.times[self.best_peer], self.times[US], strict=True)
        return [theirs / ours for theirs, ours in pairs]

    @property
    def ratio(self) -> float:
        return median(self.ratios)

    @property
    def under_floor(self) -> bool:
        return self.floor is not None and self.ratio < self.floor


def mean_ratio(rows: list[Row]) -> float:
    return geometric_mean(row.ratio for row in rows)


def duration(seconds: float) -> str:
    for unit, scale in (("ns", 1e9), ("us", 1e6)):
        if seconds * scale < 1000:
            return f"{seconds * scale:.4g} {unit}"
    return f"{seconds * 1e3:.4g} ms"


def table(rows: list[Row]) -> str:
    layout = "{:4}{:20}{:>10}  {:10}{:>10}{:>8}{:>14}{:>7}  {}"
    lines = [layout.format("nal", "row", US, "best peer", "time", "ratio", "range", "floor", "")]
    for row in rows:
        lines.append(
            layout.format(
                row.nal,
                row.name,
                duration(row.time(US)),
                row.best_peer,
                duration(row.time(row.best_peer)),
                f"{row.ratio:.2f}",
                f"{min(row.ratios):.2f}-{max(row.ratios):.2f}",
                row.floor or "",
                "under" if row.under_floor else "",
            )
        )
    if len(rows) > 1:
        lines.append(f"geometric mean of {len(rows)} ratios: {mean_ratio(rows):.2f}")
    return "\n".join(line.rstrip() for line in lines)


def summary(rows: list[Row]) -> dict[str, object]:
    return {
        "geometric_mean": mean_ratio(rows),
        "rows": [
            {
                "nal": row.nal,
                "row": row.name,
                "best_peer": row.best_peer,
                "ratio": row.ratio,
                "floor": row.floor,
                "seconds": row.times,
            }
            for row in rows
        ],
    }


def plot(rows: list[Row], path: Path) -> None:
    """Draws each ratio as a bar from 1, on a logarithmic axis."""
    import matplotlib as mpl
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.3 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [f"{row.nal} {row.name}" for row in rows],
        [row.ratio - 1 for row in rows],
        left=1,
        color=["#2a78b5" if row.ratio >= 1 else "#d1603d" for row in rows],
    )
    axes.bar_label(bars, [f"{row.ratio:.2f} ({row.best_peer})" for row in rows], padding=3)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    ratios = [1, *(row.ratio for row in rows)]
    axes.set_xlim(min(ratios) / 4, max(ratios) * 4)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("best peer's time / ours (over 1, portals is faster)")
    axes.set_title(f"Geometric mean {mean_ratio(rows):.2f}")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": US}):
        figure.savefig(path)
