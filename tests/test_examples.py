"""The C examples print what they should."""

import re
import signal
import subprocess

import pytest


@pytest.fixture
def example(build_dir, nal):
    def run(name):
        done = subprocess.run(
            [build_dir / "bin" / f"portals-{name}"], capture_output=True, text=True, timeout=60, check=False
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    return run


def test_hello(example):
    assert example("hello") == ['received "hello, portals"']


def test_hello_ends_if_its_put_fails(build_dir, monkeypatch):
    monkeypatch.setenv("PTL_NALS", "self")
    done = subprocess.run([build_dir / "bin/portals-hello"], capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "no NAL but self" in done.stderr


def test_a_ranks_failure_is_seen_even_if_sigchld_was_ignored(build_dir, monkeypatch):
    monkeypatch.setenv("PTL_NALS", "nonsense")
    done = subprocess.run(
        [build_dir / "bin/portals-counter"],
        preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
        capture_output=True,
        timeout=60,
        check=False,
    )
    assert done.returncode == 1


def test_demo(example, nal):
    first, latency, put, get, last = example("demo")
    assert first.endswith(f"over {nal}")
    assert re.search(r": \d+ ns each way$", latency)
    assert re.search(r": [\d.]+ GB/s$", put)
    assert re.search(r": [\d.]+ GB/s$", get)
    assert last == "every byte came back intact"


def test_tagged(example):
    assert example("tagged") == ["tag 3, expected: three", "tag 2, unexpected: two", "tag 1, unexpected: one"]


def test_counter(example):
    assert example("counter") == [f"3000 tickets were drawn, and their numbers add up to {sum(range(3000))}"]


def test_allreduce(example):
    assert sorted(example("allreduce")) == [f"rank {rank} has 5 10 30" for rank in range(5)]
