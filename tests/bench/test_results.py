"""The arithmetic and the rows behind make bench."""

from bench import expand
from results import FLOORS, Row, table


def test_ratio_is_the_median_of_the_rounds_against_the_best_peer() -> None:
    times = {"portals": [1.0, 2.0, 4.0], "ob1": [0.5, 9.0, 9.0], "ucx": [3.0, 1.0, 8.0]}
    row = Row("shm", "pingpong-deep:8", times)
    assert (row.best_peer, row.ratios, row.ratio) == ("ucx", [3, 0.5, 2], 2)
    other = Row("tcp", "get:8", {"portals": [1.0], "ob1": [8.0]})
    _, first, second, mean = table([row, other]).splitlines()
    assert first.endswith("under")
    assert not second.endswith("under")
    assert mean == "geometric mean of 2 ratios: 4.00"


def test_rows() -> None:
    assert sum(len(expand([], nal)) for nal in FLOORS) == 18
    rows = expand(["Stream:8,1k", "stream-bundle", "get"], "shm")
    names = ["stream:8", "stream:1K", "stream-bundle:8", "stream-bundle:1K", "get"]
    assert [row.name for row in rows] == names
