"""Short runs of the soak, which checks its own traffic, and proof that each of its checks can fail."""

import os
import re
import subprocess

import pytest


def soak(build_dir, nals, *arguments, **env):
    result = subprocess.run(
        [build_dir / "bin/soak", *map(str, arguments)],
        env={**os.environ, "PTL_NALS": nals, **env},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    if lacking := re.search(r"cannot make a \w+ namespace.*|\b(ip|ss): (command )?not found", result.stderr):
        pytest.skip(lacking[0])
    return result


@pytest.mark.parametrize(
    ("nals", "spared"), [("shm", {"cuts", "resets"}), ("tcp", set()), ("udp", {"resets"}), ("shm,tcp", set())]
)
def test_soak(build_dir, nals, spared):
    result = soak(build_dir, nals, 5, 1, PTL_TIMEOUT="3")
    assert result.returncode == 0, result.stdout + result.stderr
    counts = dict(re.findall(r"(\w+) (\d+)", result.stdout.split("passed:")[1]))
    assert {name for name, count in counts.items() if count == "0"} - {"failed"} == spared


@pytest.mark.parametrize(
    ("flaw", "finding"),
    [
        ("put byte", r"a put of .* is wrong"),
        ("overrun", r"a put of .* is wrong"),
        ("get byte", r"a get of .* is wrong"),
        ("lost add", r"has counted"),
        ("doubled put", r"landed twice"),
        ("doubled event", r"PTL_EVENT_ACK was not due"),
        ("failure", r"has PTL_NI_UNDELIVERABLE"),
        ("lost put", r"an operation of rank \d .* hangs"),
        ("lost event", r"an operation of rank \d .* hangs"),
        ("private", r"has grown .* KiB private"),
        ("shared", r"has grown .* KiB shared"),
        ("descriptors", r"has grown .* descriptors"),
        ("threads", r"has grown .* threads"),
    ],
)
def test_the_soak_finds_a_planted_flaw(build_dir, flaw, finding):
    seconds = 1 if "grown" in finding else 300  # it stops at the first finding
    patience = [2] if "hangs" in finding else []
    result = soak(build_dir, "shm", seconds, 1, *patience, FLAW=flaw, LD_PRELOAD=build_dir / "lib/libsoak-flaws.so")
    assert result.returncode == 1
    assert re.search(finding, result.stderr), result.stdout + result.stderr
