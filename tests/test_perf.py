"""portals-perf runs every workload, and notices a damaged payload."""

import json
import os
import re
import shutil
import subprocess

import pytest

QUICK = ["--seconds=0.002", "--no-bind"]

# Flips one bit of each 100-byte source. portals-perf's offsets are addresses.
DAMAGE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <portals4.h>
int PtlPut(ptl_handle_md_t md, ptl_size_t offset, ptl_size_t length, ptl_ack_req_t ack,
           ptl_process_t target, ptl_pt_index_t portal, ptl_match_bits_t bits, ptl_size_t remote,
           void *user_ptr, ptl_hdr_data_t header)
{
    static int calls;
    if (length == 100 && ++calls == 2)
        ((char *)offset)[AT] ^= 1;
    __typeof__(PtlPut) *put = dlsym(RTLD_NEXT, "PtlPut");
    return put(md, offset, length, ack, target, portal, bits, remote, user_ptr, header);
}
"""


@pytest.fixture
def program(build_dir):
    return build_dir / "bin" / "portals-perf"


def run(program, *arguments, env=None):
    return subprocess.run(
        [program, *QUICK, *arguments], capture_output=True, text=True, timeout=120, env=env, check=False
    )


def rows(program, *arguments):
    done = run(program, "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_every_workload_runs(program, nal):
    listed = re.findall(r"^  (\S+)", run(program, "--help").stdout.split("Workloads:")[1], re.MULTILINE)
    results = rows(program, "all")
    assert "pingpong" in listed
    assert [row["workload"] for row in results] == listed
    assert {row["transport"] for row in results} == {nal, "self"}
    assert all(row["value"] > 0 for row in results if row["unit"] == "seconds")


def test_sweep_has_odd_and_misaligned_sizes(program):
    results = rows(program, "--sweep=8", "pingpong", "fetch-add", "get:4k,1MiB+1")
    swept = [(0, 0), (1, 0), (2, 0), (3, 3), (4, 0), (5, 3), (6, 0), (8, 0)]
    assert [(row["size"], row["offset"]) for row in results] == [*swept, (8, 0), (4096, 0), (1 << 20, 1)]


def test_barriers_of_an_odd_number_of_ranks(program):
    results = rows(program, "--ranks=5", "--iterations=20", "barrier", "triggered-barrier")
    assert [(row["ranks"], row["iterations"]) for row in results] == [(5, 20), (5, 20)]


def test_every_workload_runs_in_threads(program):
    results = rows(program, "--threads=3", "--memory=1M", "all")
    assert [row["workload"] for row in results] == [
        row.split(":")[0] for row in run(program, "--list", "all").stdout.split()
    ]
    assert {(row["ranks"], row["threads"]) for row in results} == {(2, 3)}


def test_long_messages_in_short_pieces_arrive_whole(program, nal):
    assert len(rows(program, "pingpong-strided:70001+3,250K,300K")) == 3


def test_table(program):
    heading, row = run(program, "pingpong:4K").stdout.splitlines()
    assert heading.split()[:3] == ["workload", "size", "transport"]
    assert row.split()[:4] == ["pingpong", "4", "KiB", "shm"]


def test_server_and_client(program, nal):
    pid = f"--pid={os.getpid() % 1000}"
    with subprocess.Popen([program, "--server", "--no-bind", pid], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "--client 127.0.0.1" in server.stderr.readline()
            results = rows(program, "--client=127.0.0.1", pid, "pingpong", "get:64K")
            assert server.wait(60) == 0
        finally:
            server.kill()
    assert [(row["workload"], row["transport"]) for row in results] == [("pingpong", nal), ("get", nal)]


@pytest.mark.parametrize("at", [0, 50, 91, 99])
def test_damage_is_detected(program, source_dir, tmp_path, at):
    if not shutil.which("cc"):
        pytest.skip("needs cc")
    shim = tmp_path / "damage.so"
    command = ["cc", "-shared", "-fPIC", f"-I{source_dir / 'include'}", f"-DAT={at}", "-xc", "-", "-o", shim]
    subprocess.run(command, input=DAMAGE, text=True, check=True)
    for workload in ("pingpong", "stream", "unexpected", "counted-stream"):
        done = run(program, f"{workload}:100", env=os.environ | {"LD_PRELOAD": str(shim)})
        assert (done.returncode, done.stdout) == (1, "")
        assert f"{workload}:100: corrupt payload" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pong"], 'no workload "pong"'),
        (["stream:4X"], "cannot read the sizes"),
        (["stream:2G"], "up to 1G"),
        (["barrier:8"], "takes no size"),
        (["atomic:12"], "multiple of 8"),
        (["atomic:1G"], "takes at most"),
        (["posted:0"], "takes a number from 1"),
        (["--memory=0"], "--memory takes a size"),
        (["--server", "--threads=2"], "do not apply"),
        (["--ranks=3", "--threads=2", "stream"], "even number of ranks"),
        (["--seconds=soon"], "--seconds takes a number"),
        (["--fast"], "option --fast"),
    ],
)
def test_bad_usage(program, arguments, message):
    done = run(program, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
