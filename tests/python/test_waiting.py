"""Timeouts, threads, signals and asyncio."""

import asyncio
import os
import select
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import PATIENCE

import portals
from portals import Counter, EventQueue


@pytest.fixture
def events(ni):
    return ni.event_queue()


@pytest.fixture
def send(ni, events):
    """Makes an event with this hdr_data."""
    ni.portal(0, events).append(None)
    md = ni.bind(None)
    return lambda number: md.put(0, hdr_data=number)


@pytest.mark.parametrize("timeout", [-1, 0, 0.0001, 0.02, 0.12])
def test_timeouts_are_seconds_and_never_early(ni, events, timeout):
    counter = ni.counter()
    for wait in (
        lambda: events.wait(timeout),
        lambda: counter.wait(1, timeout),
        lambda: EventQueue.wait_any([events], timeout),
        lambda: Counter.wait_any({counter: 1}, timeout),
        lambda: asyncio.run(events.wait_async(timeout)),
        lambda: asyncio.run(counter.wait_async(1, timeout)),
    ):
        start = time.monotonic()
        with pytest.raises(TimeoutError):
            wait()
        assert time.monotonic() - start >= timeout


def test_take_returns_what_there_is_when_time_runs_out(events, send):
    assert events.take(timeout=0) == [] and events.poll() is None and len(events.take_array(least=0)) == 0
    for number in range(5):
        send(number)
    assert [event.hdr_data for event in events.take(2, least=2)] == [0, 1]
    assert [event.hdr_data for event in events.take(least=9, timeout=0.11)] == [2, 3, 4]


def test_waiting_on_several(ni, events, send):
    send(3)
    queue, event = EventQueue.wait_any([ni.event_queue(), events], PATIENCE)
    assert (queue, event.hdr_data) == (events, 3)
    first, second = ni.counter(), ni.counter()
    first.set(4)
    second.set(3)
    assert Counter.wait_any({first: 5, second: 2}, PATIENCE) == (second, 3)


@pytest.mark.parametrize("take", [EventQueue.wait, EventQueue.take, lambda queue: EventQueue.wait_any([queue])])
def test_an_overflow_is_reported_and_loses_nothing_more(ni, take):
    queue = ni.event_queue(4)
    portal = ni.portal(0, queue)
    for number in range(7):
        portal.append(None, link_event=True, user_ptr=number)
    with pytest.raises(portals.EventsDropped):
        take(queue)
    assert [event.user_ptr for event in [queue.poll(), *queue.take()]] == [3, 4, 5, 6]


def test_waits_release_the_gil_and_threads_share_a_queue(events, send):
    with ThreadPoolExecutor(4) as pool:
        takers = [pool.submit(lambda: [events.wait(PATIENCE).hdr_data for _ in range(500)]) for _ in range(2)]
        for first in (0, 500):
            pool.submit(lambda first=first: [send(number) for number in range(first, first + 500)])
        assert sorted(takers[0].result() + takers[1].result()) == list(range(1000))


@pytest.mark.parametrize("how", ["object", "ni", "abort"])
def test_another_thread_ends_waits(ni, events, how):
    counter = ni.counter()
    waits = [events.wait, events.take, lambda: counter.wait(1)]
    waits += [lambda: asyncio.run(events.wait_async()), lambda: asyncio.run(counter.wait_async(1))]
    with ThreadPoolExecutor(len(waits)) as pool:
        waiters = [pool.submit(wait) for wait in waits]
        time.sleep(0.1)
        for end in {"object": [events.close, counter.close], "ni": [ni.close], "abort": [portals.abort]}[how]:
            end()
        for waiter in waiters:
            assert type(waiter.exception(PATIENCE)) is (portals.AbortedError if how == "abort" else portals.ClosedError)


WAITS = {
    "wait": lambda queue: queue.wait(),
    "timed": lambda queue: queue.wait(PATIENCE),
    "take": lambda queue: queue.take(least=2),
    "any": lambda queue: EventQueue.wait_any([queue]),
    "counter": lambda queue: queue.ni.counter().wait(1),
}


@pytest.mark.parametrize("event_follows", [False, True])
@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait_and_takes_no_event(events, send, wait, event_follows):
    def interrupt():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        if event_follows:  # the library then returns an event to a call that is about to raise
            send(5)

    previous, timer = signal.signal(signal.SIGINT, signal.default_int_handler), threading.Timer(0.06, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            WAITS[wait](events)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    if not event_follows:
        send(5)
    assert events.wait(PATIENCE).hdr_data == 5
    assert events.poll() is None


def test_descriptors_for_other_event_loops(ni, events, send):
    counter = ni.counter()
    descriptors = [events.arm(), counter.arm(2)]
    counter.inc()
    assert select.select(descriptors, [], [], 0)[0] == []
    send(1)
    counter.inc()
    assert all(select.select([fd], [], [], PATIENCE)[0] for fd in descriptors)


def test_asyncio_sleeps_until_a_message_comes(pair, monkeypatch):
    arrived, looks = pair.peer.counter(), []
    pair.portal.append(None, ct=arrived)
    monkeypatch.setattr(pair.received, "poll", lambda: looks.append(1) or EventQueue.poll(pair.received))

    async def main():
        waits = asyncio.gather(pair.received.wait_async(PATIENCE), arrived.wait_async(1, PATIENCE))
        await asyncio.sleep(0.12)
        assert len(looks) == 1 and not waits.done()
        pair.ni.bind(None).put(1, hdr_data=8)
        return await waits

    event, count = asyncio.run(main())
    assert (event.hdr_data, count, len(looks)) == (8, 1, 2)


def test_cancelling_loses_no_event_and_leaks_no_descriptor(events, send):
    async def main():
        taken = []
        for number in range(200):
            task = asyncio.create_task(events.wait_async())
            await asyncio.sleep(0)
            send(number)
            for _ in range(number % 5):  # cancel at each step of its waking
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            taken.append((await events.wait_async(PATIENCE) if task.cancelled() else task.result()).hdr_data)
        return taken

    events.arm()
    before = len(os.listdir("/proc/self/fd"))
    assert asyncio.run(main()) == list(range(200))
    assert len(os.listdir("/proc/self/fd")) == before


def test_many_tasks_share_a_queue_and_a_counter(ni, events, send):
    counter = ni.counter()

    async def collect():
        return [event.hdr_data async for event in events]

    async def main():
        thresholds = {n: asyncio.create_task(counter.wait_async(n, PATIENCE)) for n in (3, 1, 4, 2)}
        takers = asyncio.gather(*(events.wait_async(PATIENCE) for _ in range(20)))
        await asyncio.sleep(0)
        thresholds.pop(2).cancel()
        for n in range(1, 5):
            assert not any(task.done() for task in thresholds.values())
            counter.inc()
            if n in thresholds:
                assert await thresholds.pop(n) == n
        for number in range(20):
            send(number)
            await asyncio.sleep(0)
        assert sorted(event.hdr_data for event in await takers) == list(range(20))
        send(99)
        await asyncio.to_thread(ni.status, portals.Register.DROP_COUNT)  # which delivers it
        collector = asyncio.create_task(collect())
        await asyncio.sleep(0)
        events.close()
        assert await collector == [99]

    asyncio.run(main())
