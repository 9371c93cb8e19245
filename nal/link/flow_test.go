package link

import (
	"slices"
	"testing"
	"time"

	"portals/nal"
	"portals/nal/naltest"
)

func (n *node) flowTo(peer *node) *Flow { return n.e.links[peer.Host.Addr].conn.flow }

func TestOnlyWhatWasLostIsSentAgain(t *testing.T) {
	const size = 4 << 20
	w := newWorld(t, 1, true)
	a, b := w.pair()
	w.faults.loss = 0.05
	op := a.put(b, size)
	w.finish()
	if w.Succeeded(op); a.Host.Stats[nal.BytesResent] < size*3/100 || a.Host.Stats[nal.BytesResent] > size*8/100 {
		t.Errorf("with 5%% loss, %d of %d bytes were sent again", a.Host.Stats[nal.BytesResent], size)
	}
}

func TestTheWindowGrowsAndShrinks(t *testing.T) {
	w := newWorld(t, 1, true)
	a, b := w.pair()
	most := func() (datagrams int) {
		before := w.carried
		a.put(b, 2<<20)
		w.runUntil(time.Minute, func() bool {
			if w.carried-before > 1<<20 { // in the second half
				datagrams = max(datagrams, a.flowTo(b).inFlight/w.mtu)
			}
			return w.Open == 0
		})
		return datagrams
	}
	if clean := most(); clean < 100 {
		t.Errorf("at most %d datagrams in flight on a clean path", clean)
	}
	w.faults.loss = 0.1
	most()
	if lossy := most(); lossy > 20 {
		t.Errorf("%d datagrams in flight with 10%% loss", lossy)
	}
}

func TestTheTimeoutFollowsTheRoundTrip(t *testing.T) {
	for _, delay := range []time.Duration{time.Millisecond, 200 * time.Millisecond} {
		w := newWorld(t, 1, true)
		a, b := w.pair()
		var early uint64
		for i := range 60 {
			if a.put(b, 100); i == 30 {
				early = a.Host.Stats[nal.BytesResent]
			}
			for w.Open > 0 {
				for range 10 {
					a.poll()
					b.poll()
					w.now += delay / 10
				}
				for range len(w.air) {
					w.step()
				}
			}
		}
		if got := a.flowTo(b).timeout(); got < delay || got > 8*delay || a.Host.Stats[nal.BytesResent] > early {
			t.Errorf("with a delay of %v the timeout is %v, and %d bytes are still resent", delay, got, a.Host.Stats[nal.BytesResent]-early)
		}
	}
}

func TestAPathThatSwallowsLongDatagramsGetsShorterOnes(t *testing.T) {
	for _, real := range []int{ethernetMTU, 1300} {
		w := newWorld(t, 1, true)
		w.mtu, w.realMTU = 8972, real
		a, b := w.pair()
		began := w.now
		op := a.put(b, 1<<20)
		w.finish()
		if w.Succeeded(op); w.now-began > time.Second {
			t.Errorf("through %d bytes it took %v", real, w.now-began)
		}
	}
}

func TestForgedAndReplayedDatagramsAreDropped(t *testing.T) {
	w := newWorld(t, 1, true)
	a, b := w.pair()
	op := a.send(b, w.NewOp(nal.KindPut, 20, nal.FlagUnreliable))
	genuine := w.air[0].bytes
	for i := range genuine {
		forged := slices.Clone(genuine)
		forged[i] ^= 0x10
		b.mux.Receive(a.address(), forged, w.now)
		b.mux.Receive(a.address(), genuine[:i], w.now)
	}
	stats := &b.Host.Stats
	if drops := stats[nal.DropWrongKey] + stats[nal.DropDamaged] + stats[nal.DropNoReceiver]; op.Landed || drops != 2*uint64(len(genuine)) {
		t.Fatalf("%d drops for %d forgeries", drops, 2*len(genuine))
	}
	a.mux.Receive(b.address(), genuine, w.now) // reflected
	for range 3 {
		b.mux.Receive(a.address(), genuine, w.now)
	}
	if !op.Landed || stats[nal.DropReplayed] != 2 || a.Host.Stats[nal.DropWrongKey] != 1 {
		t.Errorf("statistics: %v and %v", a.Host.Stats, *stats)
	}
}

func TestAnUnreliablePutIsOneDatagram(t *testing.T) {
	w := newWorld(t, 1, true)
	a, b := w.pair()
	for _, loss := range []float64{0, 1} {
		w.faults.loss = loss
		before := w.pushes
		op := a.send(b, w.NewOp(nal.KindPut, w.mtu-LooseOverhead, nal.FlagUnreliable))
		if w.pass(time.Minute); w.pushes != before+1 || op.Landed != (loss == 0) || op.Result.Fail != nal.OK {
			t.Errorf("loss %v: %d datagrams, landed %v, verdict %d", loss, w.pushes-before, op.Landed, op.Result.Fail)
		}
	}
}

func TestAnUnreliablePutWaitsBehindAFullWindow(t *testing.T) {
	w := newWorld(t, 1, true)
	a, b := w.pair()
	for range 8 {
		a.put(b, Eager)
	}
	a.send(b, w.NewOp(nal.KindPut, 8, nal.FlagUnreliable))
	w.finish()
	w.pass(time.Second)
	w.Succeeded(w.Ops...)
}

func TestUnreliablePutsAreDroppedByReason(t *testing.T) {
	w := newWorld(t, 1, true)
	a, b := w.pair()
	stranger, absent := w.add("PTL_KEY=another"), w.add()
	absent.kill(true)
	drop := func(to *node, length int, reason nal.Stat) {
		t.Helper()
		before := a.Host.Stats[reason]
		op := a.send(to, w.NewOp(nal.KindPut, length, nal.FlagUnreliable))
		if w.pass(time.Second); op.Landed || op.Completions != 1 || op.Result.Fail != nal.OK || a.Host.Stats[reason] != before+1 {
			t.Errorf("%s: landed %v, verdict %d, statistics %v", nal.StatNames[reason], op.Landed, op.Result.Fail, a.Host.Stats)
		}
	}
	drop(b, w.mtu-LooseOverhead+1, nal.DropOversized)
	drop(b, naltest.MaxLength, nal.DropOversized)
	drop(stranger, 8, nal.DropWrongKey)
	drop(absent, 8, nal.DropNoReceiver)
	b.kill(false)
	drop(b, 8, nal.DropNoReceiver)
}
