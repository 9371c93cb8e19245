"""Hosts that are built or started in special ways. The C files beside this one hold the other cases."""

import os
import re
import select
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
WORK = ["open_library", "put", "put_from_hole", "put", "close_library"]


def run(*command, **env):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is missing")
    command = ["prlimit", "--core=0", *command]
    return subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True, timeout=300, check=False)


def build(*command):
    done = run(*command)
    assert done.returncode == 0, done.stderr


def assert_clean(done):
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")


@pytest.fixture(scope="module")
def compile_host(source_dir, build_dir, tmp_path_factory):
    def compile_with(*flags):
        program = tmp_path_factory.mktemp("host") / "host"
        build(
            "cc", "-g", "-Wall", "-Wextra", "-Werror", f"-I{source_dir}/include", *flags, HERE / "host.c", "-o", program
        )
        return [program, build_dir / "lib/libportals.so.4"]

    return compile_with


@pytest.fixture(scope="module")
def host(compile_host):
    return compile_host()


def test_dlopen_and_dlclose_again_and_again(host):
    assert_clean(run(*host, *WORK * 20))


def test_a_missing_engine_is_named(host, tmp_path):
    done = run(host[0], shutil.copy(host[1], tmp_path), "open_library")
    assert done.returncode == 3
    assert f"{tmp_path}/libportals-engine.so" in done.stderr


def test_another_c_library_is_named(source_dir, host, tmp_path, monkeypatch):
    library, program = tmp_path / "libportals.so", tmp_path / "host"
    includes = [f"-I{source_dir}/include", f"-I{source_dir}/capi", "-idirafter", "/usr/include"]  # for linux/
    front = (source_dir / "bindings/c").glob("*.c")
    monkeypatch.setenv("REALGCC", "gcc")
    build("musl-gcc", "-shared", "-fPIC", *includes, '-DPTL_ENGINE_FILE="none"', *front, "-o", library)
    build("musl-gcc", *includes, HERE / "host.c", "-o", program)
    done = run(program, library, "open_library")
    assert done.returncode == 3
    assert "needs glibc" in done.stderr


@pytest.fixture(scope="module")
def other_runtime(tmp_path_factory):
    library = tmp_path_factory.mktemp("other") / "other.so"
    build("go", "build", "-buildmode=c-shared", "-trimpath", "-o", library, HERE / "testdata/other.go")
    return str(library)


@pytest.mark.parametrize("first", ["open_library", "call_other_runtime"])
def test_a_second_go_runtime(host, other_runtime, first):
    second = "open_library" if first == "call_other_runtime" else "call_other_runtime"
    steps = [first, second, *["put", "put_from_hole", "call_other_runtime"] * 3]
    assert_clean(run(*host, *steps, OTHER_LIBRARY=other_runtime))
    assert run(*host, *steps, "crash", OTHER_LIBRARY=other_runtime).returncode == -signal.SIGSEGV


def test_address_sanitizer_reports_only_the_hosts_mistakes(compile_host):
    # This sanitizer's runtime can fail to start where the kernel randomises many address bits.
    host = ["setarch", "--addr-no-randomize", *compile_host("-fsanitize=address,undefined")]
    assert_clean(run(*host, *WORK))
    assert re.search(
        r"AddressSanitizer: heap-buffer-overflow.*in overrun", run(*host, *WORK[:3], "overrun").stderr, re.S
    )
    assert re.search(r"AddressSanitizer: SEGV.*in crash", run(*host, *WORK[:3], "crash").stderr, re.S)


def test_valgrind_reports_only_the_hosts_mistakes(source_dir, host):
    valgrind = ["valgrind", "--quiet", "--error-exitcode=9", f"--suppressions={source_dir}/bindings/c/portals.supp"]
    done = run(*valgrind, *host, *WORK)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
    done = run(*valgrind, *host, "open_library", "put", "overrun")
    assert done.returncode == 9
    assert re.search(r"Invalid write of size 1\n.*overrun", done.stderr)


def test_a_crash_in_the_engine_shows_c_frames_only_when_asked(host):
    steps = ["open_library", "pass_a_wild_pointer"]
    plain, traced = run(*host, *steps).stderr, run(*host, *steps, PTL_BACKTRACE="1").stderr
    assert "main.getUID" in plain
    assert "pass_a_wild_pointer" not in plain
    assert re.search(r"main\.getUID.*PtlGetUid.*pass_a_wild_pointer\n\t\S*host\.c:\d+", traced, re.S), traced


def test_sigquit_shows_where_a_thread_waits(host):
    command, env = [*host, "open_library", "wait_for_ever"], {**os.environ, "PTL_BACKTRACE": " On "}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"waiting\n"
            text = b""
            for _ in range(100):  # it may not have begun to wait yet
                process.send_signal(signal.SIGQUIT)
                assert select.select([process.stderr], [], [], 60)[0]
                text += os.read(process.stderr.fileno(), 1 << 20)
                if b"wait_for_ever" in text:
                    break
            assert re.search(rb"core\.\(\*Engine\)\.await.*\nwait_for_ever\n\t\S*host\.c:\d+", text, re.S), text
            assert process.poll() is None
        finally:
            process.kill()
