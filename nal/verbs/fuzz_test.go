package verbs

import (
	"bytes"
	"errors"
	"log/slog"
	"testing"

	"portals/nal"
	"portals/nal/inet"
	"portals/nal/link"
	"portals/nal/verbs/ibv"
)

// FuzzMessages reads the same bytes as each thing that only this NAL sends: an offer,
// a proposal, a rejection and a datagram. It needs no device.
func FuzzMessages(f *testing.F) {
	f.Add(extent{1 << 40, 5, 7}.append(extent{4096, 1 << 20, 6}.append(nil)), uint64(1<<20+3), rejectNoService)
	f.Add([]byte("Ptl4\x11\x00\x00\x00key!"), uint64(0), rejectConsumer)
	f.Add(append(make([]byte, ibv.RoutingHeader), bytes.Repeat([]byte{0xa4}, link.LooseOverhead)...), uint64(1), rejectInvalid)
	f.Fuzz(func(t *testing.T, b []byte, length uint64, reason int) {
		checkOffer(t, b, length)

		if qp, key, err := parseProposal(b); err == nil && !bytes.HasPrefix(b, le.AppendUint32(le.AppendUint32(bytes.Clone(mark), qp), key)) {
			t.Errorf("queue pair %#x and key %#x were not proposed", qp, key)
		}
		var refusal *link.Refusal
		if final := errors.As(rejection(ibv.Event{Status: reason, Data: b}), &refusal) && refusal.Final; final != (reason == rejectNoService) {
			t.Errorf("a rejection for reason %d is final: %v", reason, final)
		}

		h, d := &nal.Host{Log: slog.Default()}, new(datagrams)
		d.mux = link.NewMux(inet.NewBase(h, link.Config{}).Endpoint, d)
		if d.received(b); h.Stats[nal.DropDamaged]+h.Stats[nal.DropNoReceiver] != 1 {
			t.Errorf("a stranger's datagram was not dropped once: %v", h.Stats)
		}
	})
}

// checkOffer holds that the extents are those offered, and cover exactly length.
func checkOffer(t *testing.T, offer []byte, length uint64) {
	extents := parseOffer(offer, length)
	if extents == nil {
		return
	}
	for i, e := range extents {
		offered := offer[i*extentSize:][:extentSize]
		whole := extent{e.address, le.Uint64(offered[8:]), e.key}
		if !bytes.Equal(whole.append(nil), offered) || e.length == 0 || e.length > min(whole.length, length) {
			t.Fatalf("extent %d is %+v, with %d bytes to go", i, e, length)
		}
		length -= e.length
	}
	if length > 0 {
		t.Errorf("%d bytes have no extent", length)
	}
}
