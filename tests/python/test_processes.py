"""Jobs, multiprocessing, MPI, C programs, and exiting."""

import array
import importlib.util
import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import PATIENCE, expect, until

import portals
from portals import EventType

EXAMPLES = {
    "hello": "rank 1 says hello\nrank 0 says hello",
    "halo": "50 steps on 3 ranks match one process exactly",
    "request_server": "the server answered 40 requests\nrank 1 got 20 right answers\nrank 2 got 20 right answers",
    "work_counter": "there are 5133 primes below 50000",
}

RING = """
    def ring(job, factor):
        inbox, arrived = bytearray(1), job.counter()
        job.portal(0).append(inbox, ct=arrived)
        job.barrier()
        job.bind(bytes([job.rank * factor])).put((job.rank + 1) % job.size)
        arrived.wait(1, 60)
        return inbox[0], job.allgather(job.rank)
"""


def output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=180, check=True).stdout.strip()


@pytest.mark.parametrize("example", EXAMPLES)
def test_example(source_dir, nal, example):
    assert output(sys.executable, source_dir / "bindings/python/examples" / f"{example}.py") == EXAMPLES[example]


def test_the_tutorial_runs(source_dir, python):
    first, *rest = re.findall(r"^```python\n(.*?)^```", (source_dir / "docs/python.md").read_text(), flags=re.S | re.M)
    assert python(first).count("hello") == 2
    assert python("\n".join(rest) + "\nprint('reached the end')").endswith("reached the end")


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_run_returns_results_in_rank_order(python, method):
    main = """
    if __name__ == "__main__":
        if sys.argv[1] != "fork":
            portals.NI()
        print(portals.run(ring, 3, 10, start_method=sys.argv[1], matching=False))
    """
    assert python(RING + main, method) == str([(received, [0, 1, 2]) for received in (20, 0, 10)])


def test_a_fork_after_an_ni_gets_a_clear_exception(python):
    text = python(
        """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of fork in a process with threads
        ni = portals.NI()
        events = ni.event_queue()
        ni.portal(0, events).append(None)
        md = ni.bind(None)
        try:
            portals.run(print, 2, start_method="fork")
        except portals.PortalsError as error:
            print(error, flush=True)
        if os.fork() == 0:
            try:
                events.wait()
            except portals.PortalsError as error:
                print(error)
            sys.exit()  # with exit handlers and finalizers
        assert os.wait()[1] == 0
        md.put(ni.id)
        print(events.wait(60).type.name)
    """
    )
    assert text.count("child forked after PtlInit") == 2 and text.endswith("PUT")


@pytest.mark.parametrize(
    ("rank_1", "expected"),
    [
        ("raise KeyError('lost')", r"KeyError\('lost'\) in rank 1:.*in main.*KeyError"),
        ("job.bind(b'').put(5)", r"ArgumentError\('rank 5 is outside"),
        ("raise Odd(1, 2)", r"JobError\(.a rank raised Odd"),
        ("sys.exit(3)", r"JobError\(.a rank raised SystemExit\(3\)"),
        ("os._exit(4)", "JobError.*rank 1 exited with status 4"),
        ("os.kill(os.getpid(), 9)", "JobError.*rank 1 was killed by signal 9"),
        ("return job", "TypeError.*cannot be pickled"),
        ("return", r"JobError.*ranks \[1\] returned while the others were waiting"),
        ("job.counter().wait(1)", r"Timeout.*1\] were running"),
    ],
)
def test_run_reports_a_ranks_trouble_and_ends_the_rest(python, rank_1, expected):
    text = python(f"""
        import multiprocessing
        class Odd(Exception):
            def __init__(self, a, b):
                super().__init__(a)
        def main(job):
            if job.rank == 1:
                {rank_1}
            job.barrier()
        try:
            portals.run(main, 2, start_method="fork", timeout={1 if "Timeout" in expected else 60})
        except Exception as error:
            print(repr(error), error.__cause__)
        assert not multiprocessing.active_children()
    """)
    assert re.match(expected, text, flags=re.S), text


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_ranks_do_not_outlive_their_parent(script, how):
    command = script("""
        def main(job):
            os.write(1, b"%d\\n" % os.getpid())
            job.event_queue().wait(120)
        if __name__ == "__main__":
            signal.signal(signal.SIGINT, signal.default_int_handler)
            portals.run(main, 2)
    """)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        ranks = [int(parent.stdout.readline()) for _ in range(2)]
        parent.send_signal(how)
        assert parent.wait(PATIENCE) == -how
    until(lambda: not any(map(running, ranks)))


@pytest.mark.parametrize("start", ["send()", "multiprocessing.get_context('fork').Process(target=send).start()"])
def test_exit_sees_out_what_was_sent(python, nal, start):
    text = f"""
        import multiprocessing
        def send():
            portals.NI().bind(b"!" * (1 << 22)).put((int(sys.argv[1]), int(sys.argv[2])))
        {start}
    """
    with portals.NI() as ni:
        inbox, events = bytearray(1 << 22), ni.event_queue()
        ni.portal(0, events).append(inbox)
        python(text, *ni.phys_id)
        expect(events, EventType.PUT)
        assert inbox == b"!" * (1 << 22)


@pytest.mark.parametrize("fate", ["STOP", "KILL"])
@pytest.mark.parametrize("nals", ["shm", "tcp", "udp"])
def test_exit_with_open_objects_waiting_threads_and_an_absent_peer(script, python, monkeypatch, nals, fate):
    for name, value in {"PTL_NALS": nals, "PTL_TIMEOUT": "600", "PTL_LOG_LEVEL": "error"}.items():
        monkeypatch.setenv(name, value)
    peer = script("""
        ni = portals.NI()
        ni.portal(0).append(bytearray(1 << 22))
        print(*ni.phys_id, flush=True)
        time.sleep(600)
    """)
    text = f"""
        ni, (*peer, pid) = portals.NI(), map(int, sys.argv[1:])
        events, counter = ni.event_queue(), ni.counter()
        md = ni.bind(bytearray(1 << 22), ct=counter)
        md.put(peer)
        counter.wait(1, 60)
        os.kill(pid, signal.SIG{fate})
        while open(f"/proc/{{pid}}/stat").read().split()[2] not in "TZ":
            time.sleep(0.01)
        md.get(peer)
        md.put(peer, when=counter.at(9))
        ni.portal(0, events).append(bytearray(8))
        for wait in (events.wait, lambda: ni.counter().wait(1)):
            threading.Thread(target=wait, daemon=True).start()
        print("leaving")
    """
    with subprocess.Popen(peer, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert python(text, *process.stdout.readline().split(), process.pid) == "leaving"
        finally:
            process.kill()


def test_talking_to_a_c_program(source_dir, build_dir, tmp_path, nal):
    program, flags = tmp_path / "peer", ["-Wall", "-Wextra", "-Werror", f"-I{source_dir}/include", f"-L{build_dir}/lib"]
    output("cc", *flags, Path(__file__).with_name("peer.c"), "-lportals", "-o", program)
    with portals.NI() as ni:
        inbox, number, events, done = bytearray(8), array.array("Q", [2]), ni.event_queue(), ni.counter()
        portal = ni.portal(0, events)
        portal.append(b"stressed", 1)
        portal.append(inbox, 2)
        with subprocess.Popen([program, *map(str, ni.phys_id)], stdout=subprocess.PIPE, text=True) as peer:
            put = expect(events, EventType.GET, EventType.PUT)
            assert (inbox, put.hdr_data) == (b"desserts", 0xC0DE)
            md = ni.bind(number, ct=done)
            md.atomic(portals.Op.SUM, put.initiator, 7, 3)
            done.wait(1, PATIENCE)
            md.get(put.initiator, 7, 3)
            done.wait(2, PATIENCE)
            assert (number[0], peer.stdout.read(), peer.wait(PATIENCE)) == (42, "42\n", 0)


@pytest.fixture
def mpiexec(monkeypatch):
    """The launcher, with MPI kept on this host."""
    from portals.bench.__main__ import LOCAL_SETTINGS

    if not (importlib.util.find_spec("mpi4py") and shutil.which("mpiexec")):
        pytest.skip("needs mpi4py and mpiexec")
    for name, value in LOCAL_SETTINGS.items():
        monkeypatch.setenv(name, value)
    return shutil.which("mpiexec")


def test_ranks_from_mpi(mpiexec, script):
    main = """
    from mpi4py import MPI
    world = MPI.COMM_WORLD
    backwards = world.Split(0, -world.rank)
    with portals.from_mpi(backwards) as job:
        result = job.rank, ring(job, 10)[0]
        try:
            portals.from_mpi(world)
        except portals.JobError as error:
            assert "other ranks" in str(error) and job.rank == backwards.rank
            results = world.gather(result)
    if world.rank == 0:
        print(results)
    """
    assert output(mpiexec, "-n", "3", *script(RING + main)) == "[(2, 10), (1, 0), (0, 20)]"


def test_the_benchmark_compares_with_what_is_present(mpiexec):
    pytest.importorskip("zmq")
    command = [sys.executable, "-m", "portals.bench", "--rounds", "1"]
    report = json.loads(output(*command, "--json"))
    assert report["nal"] == "shm" and len(report["cases"]) == 5
    for case in report["cases"].values():
        seconds = case["seconds_per_message"]
        assert case["speedup"] == {name: seconds[name] / seconds["portals"] for name in ("mpi4py", "pyzmq")}
    table = output(*command, "--no-mpi")
    assert "vs pyzmq" in table and "mpi4py" not in table and "GB/s" in table
