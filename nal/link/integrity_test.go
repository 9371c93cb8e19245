package link

import (
	"testing"
	"time"

	"portals/nal"
)

// onTheWire returns the end of a stream that holds what n has just sent.
func (n *node) onTheWire() *end {
	for _, e := range n.w.ends {
		if e.node == n && !e.closed && len(e.out) > 0 {
			return e
		}
	}
	n.w.T.Fatal("nothing has been sent")
	return nil
}

// wantResent sees that every operation succeeds, which checks its bytes, after one damaged frame.
func (w *world) wantResent(receiver *node) {
	w.T.Helper()
	w.finish()
	w.Succeeded(w.Ops...)
	if stats := &receiver.Host.Stats; stats[nal.DropDamaged] != 1 || stats[nal.Reconnects] != 1 {
		w.T.Errorf("%d frames were damaged, and there were %d reconnections", stats[nal.DropDamaged], stats[nal.Reconnects])
	}
}

func TestDamageAnywhereInAHeadIsCaught(t *testing.T) {
	for i := range headSize {
		w := newWorld(t, 1, false)
		a, b := w.pair()
		a.put(b, 8)
		a.onTheWire().out[i] ^= 1 << (i % 8)
		w.wantResent(b)
	}
}

func TestAFrameOutOfSequenceIsCaught(t *testing.T) {
	const frame = headSize + 8
	for name, spoil := range map[string]func(stream []byte) []byte{
		"missing":  func(stream []byte) []byte { return stream[frame:] },
		"repeated": func(stream []byte) []byte { return append(stream[:frame:frame], stream...) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, false)
			a, b := w.pair()
			a.put(b, 8)
			a.put(b, 8)
			a.poll()
			e := a.onTheWire()
			e.out = spoil(e.out)
			w.wantResent(b)
		})
	}
}

func TestEitherEndCanAskForPayloadChecksums(t *testing.T) {
	for _, settings := range [][2]string{{"PTL_CHECKSUM=on", ""}, {"", "PTL_CHECKSUM=on"}} {
		for _, length := range []int{1000, 4 * Eager} {
			w := newWorld(t, 1, false)
			a, b := w.add(settings[0]), w.add(settings[1])
			a.put(b, 0)
			w.finish()
			a.put(b, length)
			a.poll()
			e := a.onTheWire()
			w.runUntil(time.Second, func() bool { return len(e.out) >= 1000 })
			e.out[500] ^= 1
			w.wantResent(b)
		}
	}
}

func TestWhatExceedsTheReceiveCapIsSentAgain(t *testing.T) {
	w := newWorld(t, 1, true)
	w.config.ReceiveCap = 2 * largeBlock
	a, b := w.pair()
	for range 40 { // so that the window opens
		a.put(b, Eager)
	}
	w.finish()
	for range 40 {
		a.put(b, Eager)
	}
	a.poll()
	for w.air = w.air[1:]; w.Open > 0; w.runUntil(time.Microsecond, func() bool { return false }) {
		if b.e.holding > w.config.ReceiveCap {
			t.Fatalf("%d bytes are held", b.e.holding)
		}
	}
	if w.Succeeded(w.Ops...); b.Host.Stats[nal.DropReceiveCap] == 0 || b.e.holding != 0 {
		t.Errorf("%d datagrams were dropped, and %d bytes are still held", b.Host.Stats[nal.DropReceiveCap], b.e.holding)
	}
}

// skip moves both of an idle link's streams on by n bytes, at this end.
func (l *Link) skip(n uint64) {
	offsets := []*uint64{
		&l.log.start, &l.log.end, &l.log.lentEnd, &l.owedEnd, &l.promised, &l.bareEnd, &l.askedAt,
		&l.received, &l.taken, &l.reached, &l.conn.sent,
	}
	for i := range l.log.pieces {
		offsets = append(offsets, &l.log.pieces[i].end)
	}
	if f := l.conn.flow; f != nil {
		offsets = append(offsets, &f.got.delivered, &f.arrived)
	}
	for _, offset := range offsets {
		*offset += n
	}
}

// A frame carries only the low 32 bits of its place, and of its acknowledgement.
func TestStreamsPassTheirWrapUnderFaults(t *testing.T) {
	for seed := range uint64(24) {
		w := newWorld(t, seed, seed%2 == 0)
		a, b := w.pair()
		w.pass(time.Second)
		wrap := uint64(1) << (31 + seed/2%3)
		there, back := a.e.links[b.Host.Addr], b.e.links[a.Host.Addr]
		there.skip(wrap - 100_000)
		back.skip(wrap - 100_000)
		w.faults.reset = 0.03
		for range 150 {
			a.send(b, w.randomOp())
			b.send(a, w.randomOp())
			w.step()
		}
		a.put(b, 100_000)
		b.put(a, 100_000)
		w.runUntil(time.Second, func() bool { return w.Open == 0 })
		w.faults.reset = 0 // or the longest frames would never get through
		w.finish()
		w.Succeeded(w.Ops...)
		if damaged := a.Host.Stats[nal.DropDamaged] + b.Host.Stats[nal.DropDamaged]; there.received < wrap || back.received < wrap || damaged > 0 {
			t.Errorf("seed %d: the streams reached %d and %d, with %d damaged frames", seed, there.received, back.received, damaged)
		}
	}
}
