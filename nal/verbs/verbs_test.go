//go:build guest

package verbs

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"portals/nal"
	"portals/nal/link"
	"portals/nal/naltest"
	"portals/nal/sys"
	"portals/nal/verbs/ibv"
)

func TestDiscovery(t *testing.T) {
	devices := Devices()
	if len(devices) != 2 || devices[1].Name != "rxe1" || len(devices[1].Ports) != 1 {
		t.Fatalf("the devices are %+v", devices)
	}
	port := devices[1].Ports[0]
	if _, counts := port.Counters["sent_pkts"]; port.Number != 1 || port.State != "ACTIVE" || port.LinkLayer != "Ethernet" || !counts {
		t.Errorf("the port is %+v", port)
	}
	if device, err := Check("veth1"); device != "rxe1" {
		t.Errorf("veth1 has %q: %v", device, err)
	}
	if _, err := Check("lo"); err == nil || !strings.Contains(err.Error(), "lo belongs to no RDMA device") {
		t.Errorf("for lo: %v", err)
	}
}

func TestEverySizeBothWays(t *testing.T) {
	g := newGuest(t)
	a, b := g.add(0), g.add(1)
	for _, size := range []int{1, maxInline - 64, bufferSize - 64, link.Eager, minPiece, maxRDMA, maxRDMAs * maxRDMA} {
		for _, n := range []int{size - 1, size, size + 1} {
			a.Put(b.Host.Addr, n)
			b.Send(a.Host.Addr, g.NewOp(nal.KindPut, n, 0))
			a.Send(b.Host.Addr, g.NewOp(nal.KindGet, n, 0))
		}
	}
	g.complete(g.Ops...)
}

func TestPeersShareOneSetOfQueues(t *testing.T) {
	g := newGuest(t)
	hub := g.add(0)
	if strings.Count(resources(t), " cq 1 qp 1 ") != 2 {
		t.Errorf("before any connection:\n%s", resources(t))
	}
	const peers = 8
	for i := range peers {
		peer := g.add(i % 2)
		peer.Put(hub.Host.Addr, 100) // both ends dial at once
		hub.Put(peer.Host.Addr, 100)
	}
	g.complete(g.Ops...)
	q := inside(hub).q
	g.RunUntil(func() bool { return len(inside(hub).byQP) == peers })
	if len(q.ring.slabs) != 1 || len(q.sendPool.slabs) != 1 {
		t.Errorf("%d slabs to receive and %d to send", len(q.ring.slabs), len(q.sendPool.slabs))
	}
}

func TestTheRingGrowsAtItsLimitUpToTheCap(t *testing.T) {
	g := newGuest(t)
	a, b := g.pair()
	ring := &inside(b).q.ring
	ring.most = 3
	for _, slabs := range []int{2, 3, 3} {
		b.Stopped = true
		before := counter("rcvd_rnr_err")
		for range len(ring.all) + 10 {
			a.Put(b.Host.Addr, bufferSize)
		}
		g.RunUntil(func() bool { return counter("rcvd_rnr_err") > before })
		b.Stopped = false
		if g.complete(g.Ops...); len(ring.slabs) != slabs {
			t.Fatalf("the ring has %d slabs; want %d", len(ring.slabs), slabs)
		}
	}
	if a.Host.Stats[nal.BytesResent] > 0 {
		t.Errorf("%d bytes were sent again", a.Host.Stats[nal.BytesResent])
	}
}

func TestAStoppedPeerCannotHoldUpAnother(t *testing.T) {
	g := newGuest(t)
	a, b := g.pair()
	c := g.add(1)
	g.complete(a.Put(c.Host.Addr, 0))
	q := inside(a).q
	q.sendPool.most, q.sendPool.free = 1, q.sendPool.free[:4]
	q.spare, q.total = q.spare-q.total+2*depth, 2*depth
	b.Stopped = true
	before := counter("rcvd_rnr_err")
	for range 2 * largestSlab {
		a.Put(b.Host.Addr, bufferSize)
	}
	g.RunUntil(func() bool { return counter("rcvd_rnr_err") > before && len(q.sendPool.free) == 0 })
	request, reply := a.Put(c.Host.Addr, 3000), c.Send(a.Host.Addr, g.NewOp(nal.KindGet, 3000, 0))
	g.RunUntil(func() bool { return request.Completions+reply.Completions == 2 })
	b.Stopped = false
	g.complete(g.Ops...)
}

func TestSaturatedPeersWithFewDescriptors(t *testing.T) {
	g := newGuest(t)
	a, b := g.pair()
	for _, n := range []*naltest.Node{a, b} {
		q := inside(n).q
		q.spare, q.total = q.spare-q.total+16, 16
	}
	for i := range 200 {
		kind, size := []nal.Kind{nal.KindPut, nal.KindFetch, nal.KindGet}[i%3], nal.Ordered
		if kind != nal.KindFetch && i%10 == 0 {
			size = minPiece
		}
		a.Send(b.Host.Addr, g.NewOp(kind, size, nal.FlagRespond))
		b.Send(a.Host.Addr, g.NewOp(kind, size, nal.FlagRespond))
	}
	g.complete(g.Ops...)
}

// tally is a Sink that keeps no record, and so allocates nothing.
type tally struct {
	nal.Sink
	delivered int
}

func (c *tally) Deliver(*nal.Session, *nal.Header, []byte) { c.delivered++ }

func TestShortMessagesGoInlineSeldomSignalledAndAllocateNothing(t *testing.T) {
	g := newGuest(t)
	a, b := g.pair()
	sink, h, op := new(tally), &nal.Header{Length: 8}, g.NewOp(nal.KindPut, 8, 0)
	a.Host.Sink, b.Host.Sink = sink, sink
	p, s := pipeOf(a, b), pipeOf(a, b).conn
	session, _ := a.Transport.Connect(s.Peer())
	const runs = 320
	signals := 0
	allocations := testing.AllocsPerRun(runs, func() {
		want, signalled := sink.delivered+1, p.signalled
		session.Inject(h, op.Source)
		for a.Transport.Flush(); sink.delivered < want; a.Step() {
			b.Step()
		}
		if p.signalled != signalled {
			signals++
		}
	})
	if allocations > 0 || signals == 0 || signals > 2*runs/signalEvery {
		t.Errorf("%v allocations a message; %d of %d were signalled", allocations, signals, runs)
	}
}

func TestASleeperIsWokenByTheCompletionChannel(t *testing.T) {
	g := newGuest(t)
	a, b := g.pair()
	g.RunUntil(func() bool { return b.Transport.Arm() != 0 })
	op := a.Put(b.Host.Addr, 8)
	a.Step()
	var ready sys.Ready
	b.Host.Poller.Wait(&ready, sys.Never)
	if b.Host.Poller.Finish(&ready); !op.Landed {
		t.Error("the sleeper woke without the message")
	}
	g.complete(op)
}

func TestNobodyListens(t *testing.T) {
	g := newGuest(t)
	a, b := g.add(0, "PTL_TIMEOUT=1h"), g.add(1)
	if _, err := g.AddAt(b.Host.Addr); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("a second process at one address: %v", err)
	}
	b.Close()
	g.wantFailure(a, a.Put(b.Host.Addr, 8), nal.ErrUnreachable)
}

func TestAWrongKeyIsGivenNoMemoryKey(t *testing.T) {
	g := newGuest(t)
	a, b := g.add(0, "PTL_KEY=another"), g.add(1)
	op := a.Put(b.Host.Addr, mib)
	g.RunUntil(func() bool {
		if len(inside(a).moves) > 0 {
			t.Fatal("the source has been registered")
		}
		return op.Completions > 0
	})
	g.wantFailure(a, op, nal.ErrWrongKey)
}

func TestAStoppedPeerTimesOutAndItsLateFramesAreRejected(t *testing.T) {
	g := newGuest(t)
	a, b := g.pair("PTL_TIMEOUT=4")
	b.Stopped = true
	op := a.Put(b.Host.Addr, 8)
	g.Finish()
	b.Stopped = false
	g.complete(a.Put(b.Host.Addr, 8))
	g.wantFailure(a, op, nal.ErrSilent)
}

func TestReconnectingLeaksNothing(t *testing.T) {
	g := newGuest(t)
	a, b := g.pair()
	settled := func() bool { return len(inside(a).byQP) == 1 && len(inside(b).byQP) == 1 }
	inside(b).q.ring.most = 1
	for range 20 {
		for range 4 {
			a.Put(b.Host.Addr, link.Eager)
		}
		pipeOf(b, a).conn.Break(errHalted)
		g.complete(g.Ops...)
	}
	g.RunUntil(settled)
	for _, n := range []*naltest.Node{a, b} {
		q := inside(n).q
		g.RunUntil(func() bool { return len(q.sendPool.free) == len(q.sendPool.all) && q.total-q.spare < signalEvery })
	}

	// Every receive buffer is back: the ring takes as many sends as it has before it is full.
	ring, p := &inside(b).q.ring, pipeOf(a, b)
	if err := ring.post(); err != nil {
		t.Fatal(err)
	}
	b.Stopped = true
	for range ring.all {
		p.add(ibv.OpSend, ibv.SGE{}, work{})
		p.holding = true
		p.post()
		g.RunUntil(func() bool { return !p.awaiting() })
	}
}

func TestUnreliablePutsAreDatagrams(t *testing.T) {
	g := newGuest(t)
	a, b := g.pair()
	loose := func(size int) *naltest.Op {
		op := a.Send(b.Host.Addr, g.NewOp(nal.KindPut, size, nal.FlagUnreliable))
		g.Finish()
		return op
	}
	arrives := func(size int) {
		op := loose(size)
		g.RunUntil(func() bool { return op.Landed })
	}
	const fits = 1024 - link.LooseOverhead
	p, d := pipeOf(a, b), inside(a).q.datagrams
	lost := []*naltest.Op{loose(fits + 1), loose(mib)}
	if arrives(fits); d.posted != 1 || a.Host.Stats[nal.DropOversized] != 2 {
		t.Errorf("%d datagrams, statistics %v", d.posted, a.Host.Stats)
	}

	p.remoteKey ^= 1
	lost = append(lost, loose(8))
	p.remoteKey ^= 1
	arrives(0)

	shell(t, "ip link set veth0 down")
	lost = append(lost, loose(8))
	g.RunUntil(func() bool { return !d.awaiting() && !d.broken })
	shell(t, "ip link set veth0 up; until ip route show table 10 | grep -q .; do sleep 0.1; done")
	arrives(8)

	// A burst that outruns the send queue waits, and a damaged datagram is counted.
	for range 3 * depth {
		a.Send(b.Host.Addr, g.NewOp(nal.KindPut, 8, nal.FlagUnreliable))
	}
	g.Finish()
	g.RunUntil(func() bool { return !d.awaiting() && !b.Step() })
	d.Send(p.peer, make([]byte, 100), 100)
	g.RunUntil(func() bool { return b.Host.Stats[nal.DropDamaged] == 1 })
	for i, op := range lost {
		if op.Landed || op.Result.Fail != nal.OK {
			t.Errorf("put %d: landed %v, verdict %d", i, op.Landed, op.Result.Fail)
		}
	}
}
