"""Large jobs. The program checks its own traffic."""

import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

NOBODY = 65534
large_jobs = pytest.mark.parametrize("nal", ["shm", "tcp"], indirect=True)


def run(program, *arguments, descriptors=1024, **options):
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if limit < descriptors:
        pytest.skip(f"needs ulimit -Hn of {descriptors}")
    result = subprocess.run(
        [program, *map(str, arguments)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors)),
        env={**os.environ, "PTL_TIMEOUT": "10m"},  # with so many to a core, a live process can be silent for long
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
        **options,
    )
    assert result.returncode == 0, result.stdout + result.stderr[-4000:]
    return result.stdout


def costs(*command, **options):
    return {name: float(value) for name, value in map(str.split, run(*command, **options).splitlines())}


@large_jobs
def test_all_to_all_as_an_ordinary_user(build_dir, monkeypatch, nal):
    """Only root may have more descriptors in flight than `ulimit -n`."""
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:  # that user may be unable to read the build
        copy = Path(name)
        for path in [copy, *(shutil.copy(p, copy) for p in [build_dir / "bin/scale", *build_dir.glob("lib/*.so*")])]:
            os.chmod(path, 0o755)
        monkeypatch.setenv("LD_LIBRARY_PATH", name)
        peer = costs(copy / "scale", "all-to-all", 128, **user)
    assert peer["descriptors"] < 2.1
    assert peer["private_bytes"] + peer["shared_bytes"] < 128 << 10


@large_jobs
def test_a_server_with_2000_peers(build_dir, nal):
    peer = costs(build_dir / "bin/scale", "server", 2000, descriptors=4096)
    assert peer["descriptors"] < 1.1
    assert peer["private_bytes"] + peer["shared_bytes"] < 32 << 10
    assert peer["threads"] < 32


def test_a_map_of_a_million_ranks(build_dir):
    assert costs(build_dir / "bin/scale", "map", 1_000_000)["private_bytes"] < 10
