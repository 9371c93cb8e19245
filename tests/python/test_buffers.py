"""Which objects are buffers, and how long they are held."""

import array
import ctypes
import gc
import mmap
import weakref

import numpy as np
import pytest
from helpers import PATIENCE, acked, expect, failure, pinned

import portals
from portals import Datatype, EntryOption, EventType, Fail, Op

WRITABLE = {
    "bytearray": lambda: bytearray(48),
    "memoryview": lambda: memoryview(bytearray(64))[8:56],
    "strided memoryview": lambda: memoryview(bytearray(96))[::2],
    "mmap": lambda: mmap.mmap(-1, 48),
    "array": lambda: array.array("i", [0] * 12),
    "ctypes": lambda: (ctypes.c_short * 24)(),
    "matrix": lambda: np.zeros((2, 3)),
    "column": lambda: np.zeros((6, 5))[:, 2],
    "block": lambda: np.zeros((5, 5, 5), "i4")[1:3, 2:4, 1:4],
    "reversed": lambda: np.zeros((2, 3))[::-1, ::-1],
    "fortran": lambda: np.zeros((2, 3), order="F"),
    "records": lambda: np.zeros(4, [("O", "i4"), ("x", "f8")]),
    "field": lambda: np.zeros(12, "i4,i4")["f1"],
    "scalar": lambda: np.zeros((), "S48"),
    "list": lambda: [bytearray(8), np.zeros((4, 2))[:, 0], bytearray(), array.array("q", [0])],
}


def contents(buffer):
    return b"".join(memoryview(part).tobytes() for part in (buffer if isinstance(buffer, list) else [buffer]))


def test_every_kind_of_buffer_in_every_role(pair):
    data = bytes(range(1, 49))
    for name, make in WRITABLE.items():
        target, sink, last = make(), make(), bytearray(48)
        with pair.portal.append(target), pair.portal.append(last, 1):
            pair.ni.bind(data, pair.sent).put(1)
            acked(pair.sent)
            md = pair.ni.bind(sink, pair.sent)
            md.get(1)
            expect(pair.sent, EventType.REPLY)
            md.put(1, 0, 1, offset=5)
            acked(pair.sent)
        assert contents(target) == contents(sink) == data and last == data[5:] + bytes(5), name


def test_sources_are_not_copied_and_may_be_read_only(ni):
    inbox, events, backing = bytearray(4), ni.event_queue(), bytearray(b"old!")
    ni.portal(0, events).append(inbox)
    sources = [memoryview(backing).toreadonly(), np.broadcast_to(np.frombuffer(backing, "u1")[:1], 4), b"", None]
    mds = [ni.bind(source) for source in [*sources, np.zeros((0, 3))]]
    backing[:] = b"new!"
    for md, after in zip(mds, [b"new!", b"nnnn", b"nnnn", b"nnnn", b"nnnn"], strict=True):
        md.put(0)
        assert (expect(events, EventType.PUT).mlength, inbox) == (md.nbytes, after)


def test_a_buffer_may_have_1024_pieces(ni):
    inbox, events = np.zeros((1024, 2), "u1"), ni.event_queue()
    ni.portal(0, events).append(inbox[:, 0])
    ni.bind([b"x"] * 1024).put(0)
    assert expect(events, EventType.PUT).mlength == 1024
    assert inbox.tobytes() == b"x\0" * 1024


def test_nothing_is_written_to_a_read_only_buffer(ni):
    text, batch = b"constant", portals.Batch()
    md, writable = ni.bind(text), ni.bind(bytearray(8))
    writable.get(0, batch=batch)
    ops = batch.array()
    ops["get_md"] = md.handle
    for attempt in (
        lambda: md.get(0),
        lambda: ni.bind([bytearray(1), text]).get(0),
        lambda: writable.fetch_atomic(Op.SUM, 0, into=md),
        lambda: ni.portal().append(text, options=EntryOption.OP_PUT),
        lambda: ni.submit(ops),
    ):
        with pytest.raises(portals.ArgumentError, match="read-only"):
            attempt()


@pytest.mark.parametrize(
    ("buffer", "message"),
    [
        (np.zeros((10**6, 2), "u1")[:, 0], "1000000 pieces.*max_iovecs.*1024"),
        (np.zeros((64, 64), order="F"), "transpose"),
        ([b"x"] * 1025, "max_iovecs"),
        (np.array([object()]), "Python objects"),
        (np.zeros(1, "i4,O"), "Python objects"),
        ("text", "bytes-like"),
        ([1, 2], "bytes-like"),
    ],
    ids=range(7),
)
def test_unusable_buffers_are_refused(ni, buffer, message):
    for use in (ni.bind, ni.portal().append):
        with pytest.raises((portals.ArgumentError, TypeError), match=message):
            use(buffer)


def test_atomics_refuse_to_guess(ni):
    cells, events = np.zeros(2, "i4"), ni.event_queue()
    ni.portal(0, events).append(cells)
    for dtype in (">i4", "f2", "i2,i2"):
        with pytest.raises(portals.ArgumentError, match="no datatype"):
            ni.bind(np.zeros(2, dtype)).atomic(Op.SUM, 0)
    ints = ni.bind(np.ones(2, "i4"))
    for arguments, message in (
        ({"op": Op.SUM, "into": ni.bind(np.zeros(2, "f4"))}, "holds INT32.*'f'"),
        ({"op": Op.SUM, "offset": 1}, "middle of an element"),
        ({"op": Op.SUM, "operand": 1}, "no other operation"),
        ({"op": Op.CSWAP}, "need an operand"),
        ({"op": Op.CSWAP, "operand": 2**31}, "not a value of INT32"),
        ({"op": Op.CSWAP, "operand": 1.5}, "not a value of INT32"),
    ):
        with pytest.raises(portals.ArgumentError, match=message):
            ints.fetch_atomic(**{"target": 0, "length": 4, "into": ints} | arguments)
    ni.bind(np.array([300, 0, -1, 0], "i4")[::2]).atomic(Op.SUM, 0)
    ni.bind(np.array([300], "i4").tobytes()).atomic(Op.SUM, 0, datatype=Datatype.INT32)
    assert "SUM INT32" in repr(expect(events, EventType.ATOMIC, EventType.ATOMIC))
    assert list(cells) == [600, -1]


def test_dropped_buffers_live_until_their_operations_end(pair):
    size, gate, done = 1 << 21, pair.ni.counter(), pair.peer.counter()
    source, target = np.full(size, 7, "u1"), np.zeros(size, "u1")
    alive = [weakref.ref(source), weakref.ref(target)]
    pair.portal.append(target, ct=done)
    pair.ni.bind(source, pair.sent).put(1, when=gate.at(1))
    del source, target
    gc.collect()
    assert pair.sent.poll() is None and all(ref() is not None for ref in alive)
    gate.inc()
    acked(pair.sent)
    done.wait(1, PATIENCE)
    assert alive[0]() is None and (alive[1]() == 7).all()
    pair.peer.close()
    assert alive[1]() is None


def test_a_descriptor_holds_its_buffer_until_it_is_closed_and_idle(ni):
    buffer, gate = bytearray(8), ni.counter()
    with ni.bind(memoryview(buffer)):
        assert pinned(buffer)
    assert not pinned(buffer)
    with ni.bind(buffer) as md:
        md.put(0, when=gate.at(1))
        with pytest.raises(portals.InUseError, match="1 operations pending"):
            md.release()
    with pytest.raises(portals.ClosedError):
        md.put(0)
    assert pinned(buffer)
    gate.cancel_triggered()
    ni.bind(None).release()
    assert not pinned(buffer)


def test_an_entry_holds_its_buffer_until_it_is_used_up(ni):
    buffer, arrived = bytearray(8), ni.counter()
    entry = ni.portal(0).append(buffer, use_once=True, ct=arrived)
    assert not entry.closed and pinned(buffer)
    ni.bind(b"x").put(0)
    arrived.wait(1, PATIENCE)
    assert not pinned(buffer) and entry.closed
    with pytest.raises(portals.ClosedError):
        entry.unlink()
    entry.close()


def test_a_closed_entry_stops_matching_but_holds_what_headers_refer_to(ni):
    buffer, sent, portal = bytearray(8), ni.event_queue(), ni.portal(0)
    md = ni.bind(b"x", sent)
    with portal.append(buffer, overflow=True) as entry:
        md.put(0)
        acked(sent)
        with pytest.raises(portals.InUseError, match="1 unexpected headers"):
            entry.unlink()
    md.put(0)
    assert failure(sent) is Fail.DROPPED and pinned(buffer)
    portal.close()
    assert not pinned(buffer) and ni.portal().index == 0
    with pytest.raises(portals.ClosedError):
        portal.append(buffer)
    assert not pinned(buffer)


def test_used_buffers_do_not_pile_up_without_any_wait(ni):
    portal, md, refs = ni.portal(0), ni.bind(b"x"), []
    for _ in range(100):
        portal.append(bytearray(1), 1, use_once=True)  # never matched, so always ahead of the others
    for _ in range(200):
        buffer = np.empty(1 << 20, "u1")
        refs.append(weakref.ref(buffer))
        portal.append(buffer, use_once=True)
        md.put(0)
        ni.status(portals.Register.DROP_COUNT)  # which delivers it
    assert sum(ref() is not None for ref in refs) <= 2


def test_closing_one_reference_to_a_shared_ni_frees_only_its_own(ni):
    mine, theirs, waiting, gate = bytearray(1), bytearray(1), bytearray(b"w"), ni.counter()
    events = ni.event_queue()
    ni.portal(0, events).append(mine)
    with portals.NI(logical=True) as other:
        assert other.handle == ni.handle
        other.portal(1).append(theirs)
        other.bind(waiting).put(0, when=gate.at(1))
    assert (pinned(mine), pinned(theirs), pinned(waiting)) == (True, False, True)
    gate.inc()
    expect(events, EventType.PUT)
    assert (mine, pinned(waiting), ni.portal().index) == (b"w", False, 1)
