"""Ctrl-C in the calls that wait for a peer. The peer is stopped, so a call that did not listen would never end."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from types import SimpleNamespace

import pytest
from helpers import PATIENCE, pinned, until

import portals

SIZE, LONG = 16 << 10, 1 << 20

# It prints the hdr_data of what has come so far, or makes a put and waits for it if it is empty.
PEER = f"""
    ni = portals.NI()
    events = ni.event_queue()
    ni.portal(0, events).append(bytearray({SIZE}))
    print(*ni.phys_id, flush=True)
    for line in sys.stdin:
        command, *numbers = line.split()
        if command == "take":
            print(*(events.wait({PATIENCE}).hdr_data for _ in range(int(numbers[0]))), flush=True)
        else:
            length, *target = map(int, numbers)
            done = ni.counter()
            ni.bind(b"!" * length, ct=done).put(target)
            done.wait(0 if length else 1)
            events.poll()  # which sends whatever was held back
            print("done", flush=True)
"""


@contextlib.contextmanager
def ctrl_c_when(stuck):
    """Expects the block to end in KeyboardInterrupt, which comes once stuck() is true."""

    def press():
        until(stuck)
        time.sleep(0.1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous, presser = signal.signal(signal.SIGINT, signal.default_int_handler), threading.Thread(target=press)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            presser.start()
            yield caught
    finally:
        presser.join()
        signal.signal(signal.SIGINT, previous)


def stalled(ni):
    """Returns a test of whether the NI has sent something, and then nothing for a while."""

    def sent():
        return ni.stats()["messages_sent"]

    def test():
        before = sent()
        time.sleep(0.2)
        return 1 < before == sent()

    return test


@contextlib.contextmanager
def started(command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        watchdog = threading.Timer(2 * PATIENCE, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def stop(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


@pytest.fixture
def peer(script, monkeypatch, request):
    """A process that has answered `ni` once, by default over tcp."""
    monkeypatch.setenv("PTL_NALS", getattr(request, "param", "tcp"))
    monkeypatch.setenv("PTL_TIMEOUT", "600")
    with portals.NI() as ni, started(script(PEER)) as process:

        def ask(line):
            process.send_signal(signal.SIGCONT)
            print(line, file=process.stdin)
            return process.stdout.readline().strip()

        def take(count):
            return [int(number) for number in ask(f"take {count}").split()]

        address = tuple(map(int, process.stdout.readline().split()))
        ni.bind(None).put(address)
        assert take(1) == [0]
        yield SimpleNamespace(ni=ni, id=address, process=process, ask=ask, take=take)


@pytest.mark.parametrize("peer", ["shm", "tcp", "udp"], indirect=True)
@pytest.mark.parametrize("how", ["put", "bundle", "atomic"])
def test_an_operation_behind_a_backlog_is_not_started(peer, how):
    md, number = peer.ni.bind(bytes(SIZE)), 0
    start = md.put if how != "atomic" else lambda *to, **fields: md.atomic(portals.Op.SUM, *to, **fields)
    stop(peer.process)
    with ctrl_c_when(stalled(peer.ni)), peer.ni.bundle() if how == "bundle" else contextlib.nullcontext():
        for number in range(50_000):
            start(peer.id, hdr_data=number)
    peer.process.send_signal(signal.SIGCONT)
    md.put(peer.id, hdr_data=2**40)
    assert peer.take(number + 1) == [*range(number), 2**40]


@pytest.mark.parametrize("peer", ["shm", "tcp"], indirect=True)
def test_a_batch_says_where_to_carry_on(peer):
    md, batch = peer.ni.bind(bytes(SIZE)), portals.Batch()
    for number in range(6000):
        md.put(peer.id, hdr_data=number, batch=batch)
    stop(peer.process)
    with ctrl_c_when(stalled(peer.ni)) as caught:
        peer.ni.submit(batch)
    peer.process.send_signal(signal.SIGCONT)
    assert 0 < caught.value.done < len(batch)
    peer.ni.submit(batch.array()[caught.value.done :])
    assert peer.take(len(batch)) == list(range(len(batch)))


def test_an_ni_goes_on_closing(peer):
    source = bytearray(SIZE)
    md = peer.ni.bind(source)
    stop(peer.process)
    md.put(peer.id, hdr_data=7)
    with ctrl_c_when(lambda: peer.ni.closed):
        peer.ni.close()
    with ctrl_c_when(lambda: True):
        portals.NI()
    assert pinned(source)
    assert peer.take(1) == [7]
    with portals.NI():
        assert not pinned(source)


@pytest.mark.parametrize("call", ["close", "disable"])
def test_a_portal_stays_open_for_a_message_that_is_arriving(peer, script, call):
    target = script(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        ni, inbox = portals.NI(), bytearray({LONG})
        events = ni.event_queue()
        portal = ni.portal(0, events)
        portal.append(inbox)
        print(*ni.phys_id, flush=True)
        events.wait()
        while ni.stats()["messages_received"] < 2:
            time.sleep(0.01)
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            portal.{call}()
        except KeyboardInterrupt:
            print(portal.closed, flush=True)
        print(events.wait().check().mlength, set(inbox))
        portal.close()
        print(portal.closed)
    """)
    with started(target) as process:
        address = process.stdout.readline().strip()
        assert peer.ask(f"put 0 {address}") == "done"
        stop(process)  # so that the request is matched only once its payload cannot follow
        assert peer.ask(f"put {LONG} {address}") == "done"
        stop(peer.process)
        process.send_signal(signal.SIGCONT)
        assert process.stdout.readline() == "False\n"
        peer.process.send_signal(signal.SIGCONT)
        assert process.stdout.read() == f"{LONG} {{33}}\nTrue\n"


def test_at_exit_it_ends_the_process_and_keeps_its_output(peer, script):
    leaver = script(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        ni = portals.NI()
        done = ni.counter()
        md = ni.bind(None, ct=done)
        md.put({peer.id})
        print(done.wait(1), flush=True)
        input()
        md.put({peer.id})
        sys.stdout = open(1, "w")  # with a buffer, whatever the environment says
        import atexit
        atexit.register(print, "leaving")
    """)
    with started(leaver) as process:
        assert process.stdout.readline() == "1\n"
        stop(peer.process)
        print(file=process.stdin)
        assert process.stdout.readline() == "leaving\n"
        until(lambda: process.send_signal(signal.SIGINT) or process.poll() is not None)
        assert process.returncode == -signal.SIGINT
