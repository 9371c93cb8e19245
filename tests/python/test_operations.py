"""Puts, gets, matching, triggers and batches, over every NAL."""

import array
import os
import pickle

import numpy as np
import pytest
from helpers import PATIENCE, acked, expect, failure

import portals
from portals import Ack, EntryOption, EventType, Fail, ListKind, MDOption, Op, PortalOption


@pytest.mark.parametrize("logical", [True, False])
@pytest.mark.parametrize("matching", [True, False])
def test_put_and_get_on_each_kind_of_ni(connect, nal, logical, matching):
    p, inbox, bits = connect(logical, matching=matching), bytearray(b"........"), 2**63 + 5 if matching else 0
    entry = p.portal.append(inbox, bits, user_ptr=2**64 - 1)
    p.ni.bind(b"abcdef", p.sent).put(p.to, 0, bits, offset=1, length=3, remote_offset=2, hdr_data=2**40, user_ptr=9)
    ack, put = acked(p.sent), expect(p.received, EventType.PUT)
    assert (ack.user_ptr, ack.mlength, ack.remote_offset, ack.ptl_list) == (9, 3, 2, ListKind.PRIORITY)
    assert (put.initiator, put.uid, put.pt_index, put.match_bits) == (p.ni.id, os.geteuid(), 0, bits)
    assert (put.hdr_data, put.user_ptr, put.rlength, put.mlength, put.remote_offset) == (2**40, 2**64 - 1, 3, 3, 2)
    assert (inbox, entry.data(put)) == (b"..bcd...", b"bcd")
    assert pickle.loads(pickle.dumps(put)).initiator == p.ni.id

    fetched = bytearray(b"-----")
    p.peer.bind(b"back").put(p.peer.id, 0, bits, remote_offset=4)
    expect(p.received, EventType.PUT)
    p.ni.bind(fetched, p.sent).get(p.to, 0, bits, offset=1, remote_offset=3, user_ptr=4)
    assert expect(p.sent, EventType.REPLY).user_ptr == 4
    assert fetched == b"-cbac"
    assert p.ni.peer_nal(p.to) == nal
    assert p.ni.stats()["messages_sent"] == 2


def test_long_messages(pair):
    data = np.random.default_rng(1).random(1 << 19)
    there, back, done = np.zeros_like(data), np.zeros_like(data), pair.ni.counter()
    pair.portal.append(there)
    pair.ni.bind(data, ct=done).put(1)
    done.wait(1, PATIENCE)
    pair.ni.bind(back, ct=done).get(1)
    assert done.wait(2, PATIENCE) == 2
    assert np.array_equal(there, data) and np.array_equal(back, data)


@pytest.mark.parametrize("logical", [True, False])
def test_matching_by_bits_and_source(connect, logical):
    p = connect(logical)
    p.portal.append(None, ignore_bits=portals.ALL_BITS, source=p.peer.id, user_ptr=1)
    p.portal.append(None, 0x10, 0x0F, source=p.ni.id, use_once=True, user_ptr=2)
    p.portal.append(None, 0x13, link_event=True, user_ptr=3)
    assert expect(p.received, EventType.LINK).user_ptr == 3
    md = p.ni.bind(b"xyz")
    md.put(p.to, match_bits=0x13)
    md.put(p.to, match_bits=0x13)
    assert expect(p.received, EventType.PUT, EventType.AUTO_UNLINK).user_ptr == 2
    who = "0" if logical else f"127.0.0.1:{p.ni.phys_id.pid}"
    text = f"<Event PUT initiator={who} pt_index=0 match_bits=0x13 rlength=3 user_ptr=3>"
    assert repr(expect(p.received, EventType.PUT)) == text


@pytest.mark.parametrize("matching", [True, False])
def test_unexpected_messages_and_searches(connect, matching):
    p = connect(matching=matching)
    spill = p.portal.append(bytearray(64), overflow=True, options=EntryOption.EVENT_COMM_DISABLE)
    for offset, text in ((0, b"first"), (8, b"second")):
        p.ni.bind(text, p.sent).put(1, remote_offset=offset)
        assert acked(p.sent).ptl_list is ListKind.OVERFLOW
    p.portal.search(use_once=False, user_ptr=5)
    assert expect(p.received, EventType.SEARCH, EventType.SEARCH).user_ptr == 5
    found = p.peer.counter()
    p.portal.search(delete=True, ct=found)
    assert spill.data(expect(p.received, EventType.PUT_OVERFLOW)) == b"first"
    assert found.get() == (1, 0)
    late = p.portal.append(bytearray(8), use_once=True)
    claimed = expect(p.received, EventType.PUT_OVERFLOW)
    assert spill.data(claimed) == b"second"
    with pytest.raises(portals.ArgumentError, match="not about this entry"):
        late.data(claimed)
    expect(p.received, EventType.AUTO_UNLINK)
    p.portal.search()
    assert p.received.wait(PATIENCE).ni_fail_type is Fail.NO_MATCH


def test_failures_show_in_events_counters_and_registers(pair):
    pair.portal.append(b"read only", 1)
    pair.portal.append(bytearray(8), 2, uid=pair.peer.uid + 1)
    counter = pair.ni.counter()
    md = pair.ni.bind(b"x", pair.sent, ct=counter)
    for bits, why in ((1, Fail.OP_VIOLATION), (2, Fail.PERM_VIOLATION)):
        md.put(1, 0, bits)
        assert failure(pair.sent) is why
    md.put(1, 0, 3)
    with pytest.raises(portals.OperationFailed, match=r"ACK failed with DROPPED: .*no matching entry") as caught:
        acked(pair.sent)
    assert repr(caught.value.event) == "<Event ACK failed=DROPPED>"
    with pytest.raises(portals.OperationFailed) as caught:
        counter.wait(1, PATIENCE)
    assert caught.value.count.failure >= 2
    assert [pair.peer.status(register) for register in portals.Register] == [1, 1, 1]


def test_a_peer_that_has_gone(pair):
    pair.peer.close()
    pair.ni.bind(b"x", pair.sent).put(1)
    assert failure(pair.sent) is Fail.UNDELIVERABLE


def test_flow_control_and_low_water(connect):
    p = connect(portal_options=PortalOption.FLOWCTRL)
    md = p.ni.bind(b"x", p.sent)
    md.put(1)
    assert failure(p.sent) is Fail.PT_DISABLED
    assert p.received.wait(PATIENCE).type is EventType.PT_DISABLED
    p.portal.append(bytearray(1), use_once=True)
    p.portal.low_water(1, user_ptr=6)
    p.portal.enable()
    while True:  # the initiator may take a moment to hear that the portal is open
        md.put(1)
        if failure(p.sent) is Fail.OK:
            break
    assert expect(p.received, EventType.PUT, EventType.AUTO_UNLINK, EventType.LOW_WATER).user_ptr == 6
    p.portal.disable()
    md.put(1)
    assert failure(p.sent) is Fail.PT_DISABLED


def test_acknowledgements_and_counting_options(pair):
    arrived, acks, sends = pair.peer.counter(), pair.ni.counter(), pair.ni.counter()
    pair.portal.append(bytearray(8), ct=arrived, options=EntryOption.EVENT_CT_BYTES)
    md = pair.ni.bind(b"12345", pair.sent, ct=acks, options=MDOption.EVENT_CT_BYTES | MDOption.EVENT_SEND_DISABLE)
    for ack in (Ack.NONE, Ack.CT, Ack.OC, Ack.FULL):
        md.put(1, ack=ack, user_ptr=ack)
    assert expect(pair.sent, EventType.ACK).user_ptr == Ack.FULL
    assert (acks.wait(11, PATIENCE), arrived.wait(20, PATIENCE)) == (11, 20)
    pair.ni.bind(b"x", ct=sends, options=MDOption.UNRELIABLE | MDOption.EVENT_CT_SEND).put(1)
    assert sends.wait(1, PATIENCE) == 1


@pytest.mark.parametrize("logical", [True, False])
@pytest.mark.parametrize("way", ["now", "bundle", "trigger", "batch", "array"])
def test_every_operation_in_every_way(connect, logical, way):
    p, cells, fetched = connect(logical), array.array("q", [10, 20, 30, 40, 50]), array.array("q", [0] * 4)
    p.peer.portal(3, p.received).append(cells, 77)
    done, gate, batch = p.ni.counter(), p.ni.counter(), portals.Batch()
    source, sink = p.ni.bind(array.array("q", [0, 1, 2, 3, 4]), ct=done), p.ni.bind(fetched, p.sent, ct=done)
    how = {"trigger": {"when": gate.at(2)}, "batch": {"batch": batch}, "array": {"batch": batch}}.get(way, {})

    def place(i):
        return {"target": p.to, "portal": 3, "match_bits": 77, "length": 8, "remote_offset": 8 * i, "user_ptr": i} | how

    with p.ni.bundle() if way == "bundle" else p.ni.counter():
        source.put(offset=8, hdr_data=100, **place(0))
        sink.get(offset=8, **place(1))
        source.atomic(Op.PROD, offset=16, hdr_data=102, **place(2))
        source.fetch_atomic(Op.SUM, into=sink, into_offset=16, offset=24, hdr_data=103, **place(3))
        source.fetch_atomic(Op.CSWAP, into=sink, into_offset=24, offset=32, operand=50, hdr_data=104, **place(4))
    gate.inc()
    assert p.ni.stats()["messages_sent"] == (0 if how else 5)
    gate.inc()
    p.ni.submit(batch.array() if way == "array" else batch)
    done.wait(5, PATIENCE)
    assert (list(cells), list(fetched)) == ([1, 20, 60, 43, 4], [0, 20, 40, 50])
    assert [event.user_ptr for event in p.sent.take(least=3, timeout=PATIENCE)] == [1, 3, 4]
    assert [event.hdr_data for event in p.received.take(least=5, timeout=PATIENCE)] == [100, 0, 102, 103, 104]


def test_triggered_counters_and_entries(pair):
    gate, middle, end = (pair.peer.counter() for _ in range(3))
    middle.inc(2, when=gate.at(1))
    end.set(7, when=middle.at(2))
    del middle  # what waits for it must not be cancelled
    entry = pair.portal.append(bytearray(1), when=gate.at(1))
    entry.unlink(when=gate.at(2))
    end.inc(when=gate.at(3))
    md = pair.ni.bind(b"x", pair.sent)
    for outcome in (Fail.DROPPED, Fail.OK, Fail.DROPPED):
        md.put(1)
        assert failure(pair.sent) is outcome
        if gate.get().success == 2:
            gate.cancel_triggered()
        gate.inc()
    assert end.get() == portals.Count(7) and entry.closed


def test_batches_as_numpy_arrays(pair):
    n = 3000
    values, there, batch = np.arange(n), np.zeros(n, int), portals.Batch()
    pair.portal.append(there)
    pair.ni.bind(values).put(1, length=8, batch=batch)
    ops = batch.array().repeat(n)
    ops["put_offset"], ops["remote_offset"], ops["hdr_data"] = 8 * values, 8 * values[::-1], values
    pair.ni.submit(ops)
    events = pair.received.take_array(2 * n, least=n, timeout=PATIENCE)
    assert np.array_equal(there, values[::-1]) and np.array_equal(events["hdr_data"], values)
    assert (events["type"] == EventType.PUT).all()

    ops["target"][2] = 9
    with pytest.raises(portals.ArgumentError, match="operation 2 of the batch: rank 9 is outside") as caught:
        pair.ni.submit(ops)
    assert caught.value.done == 2
    for _ in range(2):
        pair.ni.submit(batch)
    assert pair.received.take_into(events, least=4, timeout=PATIENCE) == 4
    assert list(events["hdr_data"][:4]) == [0, 1, 0, 0]
    batch.clear()
    pair.ni.submit(batch)
    pair.ni.submit(batch.array())
    assert (len(batch), pair.ni.stats()["messages_sent"]) == (0, n + 4)


DTYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "i8", "u8", "f8", "c8", "c16", "longdouble", "clongdouble"]


def test_atomics_take_their_datatype_from_the_buffer(pair):
    for datatype, dtype in zip(portals.Datatype, DTYPES, strict=True):
        cells, before, values = np.array([5, 6], dtype), np.zeros(2, dtype), np.array([2, 3], dtype)
        third = np.array([1], dtype)[0] / 3 if cells.dtype.kind in "fc" else cells[0]
        source, sink = pair.ni.bind(values), pair.ni.bind(before, pair.sent)
        with pair.portal.append(cells):
            source.atomic(Op.PROD, 1)
            source.fetch_atomic(Op.SWAP, 1, into=sink)
            expect(pair.sent, EventType.REPLY)
            pair.peer.atomic_sync()
            assert (list(before), list(cells)) == ([10, 18], [2, 3])
            event = expect(pair.received, EventType.ATOMIC, EventType.FETCH_ATOMIC)
            assert (event.atomic_operation, event.atomic_type) == (Op.SWAP, datatype)
            for cell, operand, after in ((9, 8, 9), (9, 9, 2), (third, third, 2)):
                cells[0] = cell
                source.fetch_atomic(Op.CSWAP, 1, into=sink, operand=operand, length=cells.itemsize)
                expect(pair.sent, EventType.REPLY)
                expect(pair.received, EventType.FETCH_ATOMIC)
                assert (before[0], cells[0]) == (cell, after), dtype
