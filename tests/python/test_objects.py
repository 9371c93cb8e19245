"""Limits, names, errors and closing."""

import copy
import pickle

import numpy as np
import pytest

import portals
from portals import ArgumentError, Code


def test_limits_are_granted_enforced_and_given_back():
    with portals.NI(limits=portals.Limits(max_mds=1, max_cts=1, max_eqs=1, max_entries=2**40)) as ni:
        assert (ni.limits.max_mds, ni.limits.max_entries) == (1, 1 << 20)
        assert portals.Feature.TARGET_BIND_INACCESSIBLE in ni.limits.features
        for make in (lambda: ni.bind(b"x"), ni.counter, ni.event_queue):
            first = make()
            with pytest.raises(portals.NoSpaceError, match=r"the NI has reached its max_\w+ of 1") as caught:
                make()
            assert caught.value.code is Code.NO_SPACE
            del first  # dropping it frees it
            assert not make().closed


def test_maps():
    with portals.NI(logical=True) as ni:
        assert (ni.size, ni.get_map()) == (0, [])
        with pytest.raises(ArgumentError, match="has no rank"):
            ni.bind(b"x").put(0)
        ids = [(ni.phys_id.nid, 5), ni.phys_id]
        ni.set_map(ids)
        assert (ni.size, ni.rank, ni.get_map(), ni.peer_nal(0)) == (2, 1, ids, None)
        assert repr(ni) == f"<portals.NI matching logical 127.0.0.1:{ni.phys_id.pid}>"


def test_a_bad_setting_is_explained_and_leaves_nothing_open(monkeypatch):
    monkeypatch.setenv("PTL_NALS", "pigeon")
    with pytest.raises(portals.PortalsError, match="pigeon"):
        portals.NI()
    assert portals.raw.PtlAtomicSync() == Code.NO_INIT


MISTAKES = [
    (lambda ni, md: md.put(1), ArgumentError, "rank 1 is outside the map of 1"),
    (lambda ni, md: md.put(-1), ArgumentError, "target.* not -1"),
    (lambda ni, md: md.put(2**32), ArgumentError, "target"),
    (lambda ni, md: md.put(ni.phys_id), TypeError, "a rank on this logical NI"),
    (lambda ni, md: md.put(0, 2**32), ArgumentError, "portal"),
    (lambda ni, md: md.put(0, 0, 2**64), ArgumentError, "match_bits"),
    (lambda ni, md: md.put(0, length=9), ArgumentError, "9 bytes at offset 0 do not fit"),
    (lambda ni, md: md.put(0, length=-1), ArgumentError, "length"),
    (lambda ni, md: md.get(0, offset=9), ArgumentError, "offset 9 is past"),
    (lambda ni, md: md.get(0, offset=-1), ArgumentError, "offset"),
    (lambda ni, md: md.put(0, hdr_data=1.5), TypeError, "hdr_data must be an integer"),
    (lambda ni, md: md.put(0, when=ni.counter().at(-1)), ArgumentError, "threshold"),
    (lambda ni, md: md.put(0, when=ni.counter().at(1), batch=portals.Batch()), ArgumentError, "not both"),
    (lambda ni, md: md.atomic(portals.Op.SWAP, 0), ArgumentError, "PtlSwap"),
    (lambda ni, md: ni.bind(b"", ni.counter()), TypeError, "eq must be a portals.EventQueue"),
    (lambda ni, md: ni.portal(-1), ArgumentError, "index"),
    (lambda ni, md: [ni.portal(3), ni.portal(3)], portals.InUseError, "portal 3 is already allocated"),
    (lambda ni, md: ni.portal(options=portals.PortalOption.FLOWCTRL), ArgumentError, "needs an event queue"),
    (lambda ni, md: ni.portal().append(b"", -1), ArgumentError, "match_bits"),
    (lambda ni, md: ni.event_queue(0), ArgumentError, "at least one event"),
    (lambda ni, md: ni.event_queue().take(2, least=3), ArgumentError, "room for at least 3"),
    (lambda ni, md: ni.event_queue().take_into(bytes(800)), ArgumentError, "writable"),
    (lambda ni, md: ni.event_queue().wait(float("nan")), ArgumentError, "not a number"),
    (lambda ni, md: ni.submit(np.zeros(11)), ArgumentError, "array of operations"),
    (lambda ni, md: ni.set_map([0]), TypeError, "ProcessId"),
    (lambda ni, md: copy.copy(md), TypeError, "cannot be pickled or copied"),
    (lambda ni, md: pickle.dumps(ni), TypeError, "belongs to its process"),
]


@pytest.mark.parametrize(("mistake", "kind", "message"), MISTAKES, ids=[message for *_, message in MISTAKES])
def test_mistakes_are_explained_and_send_nothing(ni, mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake(ni, ni.bind(bytearray(8)))
    assert ni.stats()["messages_sent"] == 0


def test_mistakes_about_the_kind_of_ni():
    with portals.NI(matching=False) as ni:
        with pytest.raises(TypeError, match="must be a ProcessId"):
            ni.bind(b"x").put(0)
        with pytest.raises(ArgumentError, match="need a matching NI"):
            ni.portal().append(b"x", 1)
        with pytest.raises(ArgumentError, match="no ranks"):
            ni.rank  # noqa: B018
    with pytest.raises(ArgumentError, match="pid 5000"):
        portals.NI(pid=5000)


@pytest.mark.parametrize("whole", [True, False])
def test_closed_objects_say_so(ni, whole):
    portal = ni.portal()
    md, queue, counter, entry = objects = ni.bind(b"x"), ni.event_queue(), ni.counter(), portal.append(b"x")
    for each in [ni] if whole else [*objects, portal]:
        assert not each.closed
        each.close()
    for call in (lambda: md.put(0), queue.poll, queue.take, counter.get, lambda: counter.wait(1), entry.unlink):
        with pytest.raises(portals.ClosedError, match="is closed"):
            call()
    with pytest.raises(portals.ClosedError):
        ni.bind(b"x", queue)
    for each in [*objects, portal]:
        assert each.closed and "closed" in repr(each)
        each.close()
