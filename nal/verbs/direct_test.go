//go:build guest

package verbs

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/naltest"
	"portals/nal/verbs/ibv"
)

var longKinds = []nal.Kind{nal.KindPut, nal.KindGet}

func wantMoved(t *testing.T, a, b *naltest.Node, direct, streamed uint64) {
	t.Helper()
	gotDirect := a.Host.Stats[nal.BytesDirect] + b.Host.Stats[nal.BytesDirect]
	gotStreamed := a.Host.Stats[nal.BytesStreamed] + b.Host.Stats[nal.BytesStreamed]
	if gotDirect != direct || gotStreamed != streamed {
		t.Errorf("%d bytes went by RDMA and %d in frames; want %d and %d", gotDirect, gotStreamed, direct, streamed)
	}
	if n := len(inside(a).moves) + len(inside(b).moves); n > 0 {
		t.Errorf("%d transfers are still registered", n)
	}
}

func TestTheDevicesCountLongMessagesAsRDMA(t *testing.T) {
	const size = 2 * mib
	for _, summed := range []bool{false, true} {
		g := newGuest(t)
		a, b := g.pair(map[bool]string{true: "PTL_CHECKSUM=on"}[summed])
		regions := resources(t)
		packets, sends := counter("sent_pkts"), counter("rdma_recvs")
		for _, kind := range longKinds {
			g.complete(a.Send(b.Host.Addr, g.NewOp(kind, size, nal.FlagRespond)))
		}
		packets, sends = counter("sent_pkts")-packets, counter("rdma_recvs")-sends
		t.Logf("checksums %v: %d packets, %d sends received", summed, packets, sends)
		if packets < 2*size/1024 || summed != (sends >= 2*size/bufferSize) || !summed && sends > 100 {
			t.Error("the counters are not those of the way that the bytes should take")
		}
		if summed {
			wantMoved(t, a, b, 0, 2*size)
		} else if wantMoved(t, a, b, 2*size, 0); resources(t) != regions {
			t.Errorf("before:\n%safter:\n%s", regions, resources(t))
		}
		a.Close()
		b.Close()
	}
}

func TestOnlyTheMatchedBytesMove(t *testing.T) {
	g := newGuest(t)
	a, b := g.pair()
	window := mapped(t, mib)
	b.Window = mem.Of(window)
	for _, b.Room = range []uint64{0, 100, 100_001} {
		op := g.NewOp(nal.KindPut, mib, nal.FlagRespond)
		want := append(slices.Clone(op.Buffer[:b.Room]), make([]byte, mib-b.Room)...)
		if g.complete(a.Send(b.Host.Addr, op)); op.Result.Length != b.Room || !bytes.Equal(window, want) {
			t.Errorf("with room for %d, %d bytes matched, or the wrong ones moved", b.Room, op.Result.Length)
		}
	}
	b.Disabled[0] = true
	op := a.Put(b.Host.Addr, mib)
	if g.Finish(); op.Result.Fail != nal.PortalDisabled {
		t.Errorf("a refused put's verdict is %d", op.Result.Fail)
	}
	wantMoved(t, a, b, 100_001, 100)
}

func TestEachEndIsCutInItsOwnWay(t *testing.T) {
	const size = 3*mib + 5 // in more pieces than the device's 32 SGEs
	g := newGuest(t)
	a, b := g.pair()
	b.Window = scatter(mapped(t, size), 41)
	put := g.NewOp(nal.KindPut, size, nal.FlagRespond)
	put.Source = scatter(mapped(t, size), 37)
	want, got := slices.Clone(put.Buffer), make([]byte, size)
	put.Source.Store(want)
	g.complete(a.Send(b.Host.Addr, put))
	if b.Window.Load(got); !bytes.Equal(got, want) {
		t.Error("the put moved the wrong bytes")
	}

	// The job checks that a get brings back what a put in its place would carry.
	get := g.NewOp(nal.KindPut, size, nal.FlagRespond)
	b.Window.Store(get.Buffer)
	clear(get.Buffer)
	var pieces []mem.Segment
	for piece := range slices.Chunk(get.Buffer, size/35) {
		pieces = mem.Of(piece).AppendSegments(pieces)
	}
	get.Kind, get.Source = nal.KindGet, mem.Region{}
	get.Sink, _ = mem.Gather(pieces)
	g.complete(a.Send(b.Host.Addr, get))
	wantMoved(t, a, b, 2*size, 0)
}

func TestMemoryThatIsMappedAgainYieldsItsNewBytes(t *testing.T) {
	const size = 256 * kib
	g := newGuest(t)
	a, b := g.pair()
	source := mapped(t, size)
	for range 3 {
		const flags = unix.MAP_FIXED | unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
		if _, _, errno := unix.Syscall6(unix.SYS_MMAP, mem.Of(source).Start(), size, unix.PROT_WRITE|unix.PROT_READ, flags, ^uintptr(0), 0); errno != 0 {
			t.Fatal(errno)
		}
		op := g.NewOp(nal.KindPut, size, nal.FlagRespond)
		copy(source, op.Buffer)
		protect(t, source, unix.PROT_READ) // a source need not be writable
		op.Source = mem.Of(source)
		g.complete(a.Send(b.Host.Addr, op))
	}
	wantMoved(t, a, b, 3*size, 0)
}

// probe has p's device read 8 bytes from its peer, and reports whether that was allowed.
func (g *guest) probe(p *pipe, remote extent) bool {
	b := p.q.ring.all[0]
	sge := b.sge(8)
	sge.Addr += bufferSize - 8
	wr := p.add(ibv.OpRead, sge, work{})
	wr.Remote, wr.Key, p.holding = remote.address, remote.key, true
	p.post()
	number := p.posted
	g.RunUntil(func() bool { return p.state != up || p.retired >= number })
	return p.state == up
}

func TestAKeyOpensOnlyItsBytesAndOnlyForAWhile(t *testing.T) {
	const size = 128 * kib
	g := newGuest(t)
	a, b := g.pair()
	s, _ := a.Transport.Connect(b.Host.Addr)
	source := mapped(t, 2*size)
	x := &nal.Transfer{Region: mem.Of(source[100:][:size]), Sending: true, Initiator: true}
	m := inside(a).pin(x, ibv.RemoteRead)
	offered := m.local[0]
	try := func(what string, address uint64, want bool) {
		g.complete(a.Put(b.Host.Addr, 0))
		if g.probe(pipeOf(b, a), extent{address: address, key: offered.key}) != want {
			t.Errorf("reading %s: allowed is %v", what, !want)
		}
	}
	try("the last bytes", offered.address+size-8, true)
	try("past the end", offered.address+size-7, false)
	try("before the start", offered.address-1, false)
	try("at the real address", uint64(x.Region.Start()), false)
	m.unpin()
	again := inside(a).pin(x, ibv.RemoteRead)
	offered.key = again.local[0].key
	try("a later registration of the same bytes", offered.address, false)
	again.unpin()
	if s.Failed() {
		t.Errorf("the session failed: %v", s.Cause())
	}
}

func TestAConnectionWithoutTheKeyCannotUseAMemoryKey(t *testing.T) {
	g := newGuest(t)
	a, _ := g.pair()
	m := inside(a).pin(&nal.Transfer{Region: mem.Of(mapped(t, minPiece)), Sending: true, Initiator: true}, ibv.RemoteRead)
	stranger := g.add(1)
	stranger.Put(a.Host.Addr, 0)
	var p *pipe
	g.RunUntil(func() bool {
		for _, p = range inside(stranger).byQP {
			a.Stopped = len(inside(a).byQP) == 2 // once it has accepted, before it reads a greeting
		}
		return p != nil && p.state == up
	})
	if g.probe(p, m.local[0]) {
		t.Error("the read was allowed")
	}
	a.Stopped = false
	g.complete(g.Ops...)
}

func TestCancellingInMidTransfer(t *testing.T) {
	everything := func(nal.Flags) bool { return true }
	for _, kind := range longKinds {
		for _, atTarget := range []bool{false, true} {
			g := newGuest(t)
			a, b := g.pair()
			op := a.Send(b.Host.Addr, g.NewOp(kind, naltest.MaxLength, nal.FlagRespond))
			g.RunUntil(func() bool { return len(inside(b).moves) > 0 })
			for s := range map[bool]*naltest.Node{false: a, true: b}[atTarget].Host.Sessions {
				s.Cancel(everything)
			}
			g.RunUntil(func() bool { return op.Completions > 0 && len(inside(a).moves)+len(inside(b).moves) == 0 })
			g.complete(a.Put(b.Host.Addr, minPiece))
			for s := range b.Host.Sessions {
				if op.Result.Fail != nal.Undeliverable || op.Landed || s.Expecting() || slices.Max(op.Buffer) != 0 {
					t.Errorf("kind %d, at target %v: verdict %d, landed %v, the target waits %v", kind, atTarget, op.Result.Fail, op.Landed, s.Expecting())
				}
			}
			a.Close()
			b.Close()
		}
	}
}

func TestAQueuePairErrorInMidTransfer(t *testing.T) {
	g := newGuest(t)
	a, b := g.pair()
	for i, kind := range slices.Repeat(longKinds, 2) {
		op := a.Send(b.Host.Addr, g.NewOp(kind, 2*mib, nal.FlagRespond))
		g.RunUntil(func() bool { return len(inside(b).moves) > 0 })
		p := []*pipe{pipeOf(a, b), pipeOf(b, a)}[i/2]
		if err := p.qp.Modify(&ibv.QPAttr{State: ibv.StateError}, ibv.SetState); err != nil {
			t.Fatal(err)
		}
		g.complete(op)
	}
	wantMoved(t, a, b, 0, 8*mib)
	if a.Host.Stats[nal.Reconnects] < 4 || strings.Contains(a.Log.String()+b.Log.String(), "WARN") {
		t.Errorf("%d reconnections; the logs: %s%s", a.Host.Stats[nal.Reconnects], &a.Log, &b.Log)
	}
}
