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


def spared(result):
    """The kinds of traffic and disturbance that a run, which must have passed, went without."""
    assert result.returncode == 0, result.stdout + result.stderr
    return set(re.findall(r"(\w+) 0\b", result.stdout.split("passed:")[1])) - {"failed"}


def test_soak(build_dir, nal):
    impossible = {"shm": {"cuts", "resets"}, "tcp": set(), "udp": {"resets"}}[nal]
    assert spared(soak(build_dir, nal, 5, 1, PTL_TIMEOUT="4")) == impossible | {"gateway_restarts"}


def test_soak_through_a_gateway(build_dir):
    assert spared(soak(build_dir, "shm,tcp", "-g", 3, 1)) == {"outages"}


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
    patience = ["-p2"] if "hangs" in finding else []
    result = soak(build_dir, "shm", *patience, seconds, 1, FLAW=flaw, LD_PRELOAD=build_dir / "lib/libsoak-flaws.so")
    assert result.returncode == 1
    first = re.search(r"soak: rank .*", result.stderr)[0]  # the others follow from it
    assert re.search(finding, first), result.stdout + result.stderr
