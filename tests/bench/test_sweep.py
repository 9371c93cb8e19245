"""The sweep reports cliffs but not noise, and runs in every setup."""

import itertools
import json
import random
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import contenders
from curves import Cliff, Curve, size_of
from sweep import FACTORS, PYTHON_WORKLOADS, Setup


def cliffs(measure: Callable[[str], float]) -> list[Cliff]:
    curve = Curve("shm", "put", {row: [measure(row)] for row in (f"put:{size}" for size in range(100, 160))})
    curve.find_cliffs(measure)
    return curve.cliffs


def test_a_cliff_is_found_and_a_small_step_is_not() -> None:
    slow = {"put:110": 2.0, "put:120": 1.25}
    assert cliffs(lambda row: slow.get(row, 1.0)) == [Cliff("put:110", "put:111", 2.0)]


def test_a_machine_that_changes_speed_makes_no_cliff_and_hides_none() -> None:
    for seed in range(20):
        chance = random.Random(seed)
        speeds = (speed for speed in itertools.cycle([1, 4]) for _ in range(chance.randint(20, 60)))
        found = cliffs(lambda row: next(speeds) * size_of(row) * (8 if row == "put:130" else 1))  # noqa: B023
        assert [cliff.row for cliff in found] == ["put:130"], seed


def sweep(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, Path(__file__).with_name("sweep.py"), "--seconds=0.001", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)


def test_slices_add_up(tmp_path: Path) -> None:
    saved, picture = tmp_path / "sweep.json", tmp_path / "sweep.svg"
    for arguments in (["get", "--largest=1"], ["atomic", "--largest=8", "--setups=TCP+unpinned", f"--plot={picture}"]):
        done = sweep("--json", saved, *arguments)
        assert done.returncode == 0, done.stderr
    found = {curve["setup"]: list(curve["times"]) for curve in json.loads(saved.read_text())["curves"]}
    assert found == {setup: ["get:0", "get:1"] for setup in FACTORS} | {"tcp+unpinned": ["atomic:8"]}
    assert all(f">{name}<" in picture.read_text() for name in [*found, "get", "atomic"])


def test_every_python_workload_runs(build_dir: Path) -> None:
    with contenders.start(Setup("python", python=True, pinned=False).contender(build_dir), 0.001) as job:
        assert all(job.measure(f"{workload}:1000+3")[0] > 0 for workload in PYTHON_WORKLOADS)


def test_another_file_is_not_overwritten(tmp_path: Path) -> None:
    (other := tmp_path / "notes.json").write_text("[1]")
    assert "does not hold a sweep" in sweep("--json", other).stderr
    assert other.read_text() == "[1]"
