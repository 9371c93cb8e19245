package link

import (
	"slices"
	"testing"
	"time"

	"portals/nal"
	"portals/nal/naltest"
)

// victim returns a node with a call of each kind outstanding to its peer, which
// from then on sends only what the test makes up.
func victim(t *testing.T, datagrams bool) (w *world, n, peer *node, check func()) {
	w = newWorld(t, 1, datagrams)
	n, peer = w.pair()
	witness := naltest.NewWitness(t)
	n.Host.Sink, peer.dead = witness, true
	for _, kind := range []nal.Kind{nal.KindPut, nal.KindGet} {
		for _, length := range []uint64{8, Lone + 1} {
			witness.Send(n.e.links[peer.Host.Addr].session, kind, length, nal.FlagRespond)
		}
	}
	n.e.Flush(w.now)
	n.poll()
	return w, n, peer, func() {
		n.checkLent()
		w.severed = true
		w.pass(time.Minute)
		if n.e.Close(); n.e.holding != 0 {
			t.Errorf("%d bytes are held", n.e.holding)
		}
		witness.Check()
	}
}

func (n *node) witness() *naltest.Witness { return n.Host.Sink.(*naltest.Witness) }

// checkLent holds that a victim could send no buffer that it has handed back.
func (n *node) checkLent() {
	for _, l := range n.e.links {
		for _, p := range l.log.pieces {
			n.witness().Reading(p.data)
		}
	}
}

// FuzzSetUp gives a stranger's bytes to each end of a connection.
func FuzzSetUp(f *testing.F) {
	for _, r := range []role{roleDialer, roleAcceptor} {
		f.Add(append(pack(&greeting{Magic: magic, Version: nal.WireVersion, Role: r}), pack(&hello{Stamp: 1})...), uint8(7))
	}
	f.Fuzz(func(t *testing.T, b []byte, cut uint8) {
		w := newWorld(t, 1, false)
		n := w.add()
		_, latest := n.dialScript()
		for _, s := range []*script{latest(), n.accept()} {
			b := slices.Clone(b)
			if len(b) >= greetingSize+helloSize { // get past what any stranger can work out
				le.PutUint32(b[greetingSize-sumSize:], checksum(b[:greetingSize-sumSize]))
				for piece := range slices.Chunk(b[:greetingSize], int(cut)+1) {
					s.conn.Receive(piece)
				}
				b = b[greetingSize:]
				le.PutUint64(b, s.conn.echo(!s.conn.dialer))
				le.PutUint32(b[helloSize-sumSize:], checksum(b[:helloSize-sumSize]))
			}
			if s.conn.Receive(b); s.conn.Proven() || len(s.conn.in) >= helloSize {
				t.Fatal("a stranger got in, or is buffered without bound")
			}
		}
	})
}

func frameBytes(v envelope, h nal.Header, payload int) []byte {
	b := make([]byte, headSize+payload)
	v.length = uint32(payload)
	v.encode((*[headSize]byte)(b), &h)
	return b
}

// FuzzFrames gives a link frames from a key holder that follows no rules.
func FuzzFrames(f *testing.F) {
	long := nal.FlagLong | nal.FlagRespond
	f.Add(slices.Concat(
		frameBytes(envelope{}, nal.Header{Kind: nal.KindPut, Length: 9, Flags: long}, 0),
		frameBytes(envelope{flags: flagAsk}, nal.Header{Kind: nal.KindPutData, Length: 9}, 9),
		frameBytes(envelope{}, nal.Header{Kind: nal.KindGrant, Cookie: 3, Length: 5}, 0),
		frameBytes(envelope{}, nal.Header{Kind: nal.KindGetData, Cookie: 3}, 5),
		frameBytes(envelope{}, nal.Header{Kind: nal.KindGrant, Cookie: 1, Length: 5}, 0),
		frameBytes(envelope{}, nal.Header{Kind: nal.KindResponse, Cookie: 2, Length: 8}, 8),
		frameBytes(envelope{}, nal.Header{Kind: nal.KindGet, Length: 9, Flags: long}, 0),
		frameBytes(envelope{}, nal.Header{Kind: nal.KindDone, Op: uint8(nal.Segv)}, 0),
		frameBytes(envelope{}, nal.Header{Kind: nal.KindGate, Op: 1}, 0),
		frameBytes(envelope{flags: flagBare | flagBye}, nal.Header{}, 0),
	), uint8(40))
	// These two say that all the data has come, and acknowledge none of it.
	f.Add(slices.Concat(
		frameBytes(envelope{}, nal.Header{Kind: nal.KindGrant, Cookie: 1, Length: 5}, 0),
		frameBytes(envelope{}, nal.Header{Kind: nal.KindResponse, Cookie: 1, Length: 5}, 0),
	), uint8(255))
	f.Add(slices.Concat(
		frameBytes(envelope{}, nal.Header{Kind: nal.KindGet, Length: 9, Flags: long}, 0),
		frameBytes(envelope{}, nal.Header{Kind: nal.KindDone}, 0),
	), uint8(255))
	f.Fuzz(func(t *testing.T, b []byte, cut uint8) {
		_, n, peer, check := victim(t, false)
		l := n.e.links[peer.Host.Addr]
		b = slices.Clone(b)
		for at := 0; at+headSize <= len(b); at += headSize + int(le.Uint32(b[at+12:])>>8) {
			le.PutUint32(b[at+4:], uint32(l.received)+uint32(at))
			le.PutUint32(b[at:], checksum(b[at+4:at+headSize]))
		}
		c := l.conn
		for piece := range slices.Chunk(b, int(cut)+1) {
			c.Receive(piece)
			n.poll()
			n.checkLent()
		}
		check()
	})
}

// FuzzDatagrams gives a Mux a stranger's datagram, and then the same from a key holder.
func FuzzDatagrams(f *testing.F) {
	for _, s := range []seal{
		{kind: kindStream, number: 90, offset: 500, delivered: 300, largest: 4, mask: 5},
		{kind: kindLoose, number: 91},
	} {
		b := make([]byte, 200)
		s.encode(b)
		f.Add(b, b[:overhead])
	}
	f.Add(append(plain(kindSetup, 1), pack(&greeting{Magic: magic, Version: nal.WireVersion})...), resetDatagram(1))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		w, n, peer, check := victim(t, true)
		flow := peer.flowTo(n)
		for _, b := range [][]byte{slices.Clone(first), slices.Clone(second)} {
			before := n.witness().Requests
			if len(b) >= overhead {
				le.PutUint64(b[idAt:], flow.id)
			}
			if n.mux.Receive(peer.address(), b, w.now); n.witness().Requests != before {
				t.Fatal("a stranger's datagram was delivered")
			}
			n.mux.Bounced(b, errReset)
			if len(b) >= overhead {
				flow.ours.sign(b)
				n.mux.Receive(peer.address(), b, w.now)
			}
			n.poll()
		}
		check()
	})
}
