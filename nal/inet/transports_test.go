package inet_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/link"
	"portals/nal/mem"
	"portals/nal/naltest"
	"portals/nal/sys"
	"portals/nal/tcp"
	"portals/nal/udp"
)

func each(t *testing.T, test func(t *testing.T, j *naltest.Loopback, network string)) {
	t.Run("tcp", func(t *testing.T) { test(t, naltest.NewLoopback(t, tcp.Open), "tcp") })
	t.Run("udp", func(t *testing.T) { test(t, naltest.NewLoopback(t, udp.Open), "udp") })
}

func descriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

func wantFailure(t *testing.T, n *naltest.Node, op *naltest.Op, cause error) {
	t.Helper()
	if op.Result.Fail != nal.Undeliverable || op.Landed || !errors.Is(errors.Join(n.Causes...), cause) {
		t.Fatalf("verdict %d, landed %v, causes %v; want a failure for %v", op.Result.Fail, op.Landed, n.Causes, cause)
	}
}

func TestEverySizeBothWays(t *testing.T) {
	for _, summed := range []string{"PTL_CHECKSUM=off", "PTL_CHECKSUM=on"} {
		each(t, func(_ *testing.T, j *naltest.Loopback, _ string) {
			a, b := j.Add(summed), j.Add()
			for size := 1; size < naltest.MaxLength; size *= 2 {
				for _, n := range []int{size - 1, size, size + 1} {
					a.Put(b.Host.Addr, n)
					b.Send(a.Host.Addr, j.NewOp(nal.KindPut, n, 0))
					a.Send(b.Host.Addr, j.NewOp(nal.KindGet, n, 0))
				}
			}
			j.Finish()
			j.Succeeded(j.Ops...)
		})
	}
}

func TestSixteenProcessesAllSendFirst(t *testing.T) {
	each(t, func(t *testing.T, j *naltest.Loopback, network string) {
		before := descriptors(t)
		var nodes []*naltest.Node
		for range 16 {
			nodes = append(nodes, j.Add())
		}
		opened := descriptors(t)
		for _, from := range nodes {
			for _, to := range nodes {
				if from != to {
					from.Put(to.Host.Addr, 100)
				}
			}
		}
		j.Finish()
		j.Succeeded(j.Ops...)
		sockets := map[string]int{"tcp": 16 * 15, "udp": 0}[network] // one connection a pair
		j.RunUntil(func() bool { return descriptors(t) == opened+sockets })
		for _, n := range nodes {
			n.Close()
		}
		if after := descriptors(t); after != before {
			t.Errorf("%d descriptors before, %d after", before, after)
		}
	})
}

func TestSaturatedPeersDoNotDeadlock(t *testing.T) {
	each(t, func(_ *testing.T, j *naltest.Loopback, _ string) {
		a, b := j.Add(), j.Add()
		a.Put(b.Host.Addr, 0)
		j.Finish()
		for i := range 3000 {
			kind := []nal.Kind{nal.KindPut, nal.KindFetch, nal.KindGet}[i%3]
			a.Send(b.Host.Addr, j.NewOp(kind, nal.Ordered, nal.FlagRespond))
			b.Send(a.Host.Addr, j.NewOp(kind, nal.Ordered, nal.FlagRespond))
		}
		j.Finish()
		j.Succeeded(j.Ops...)
	})
}

func scatter(b []byte, pieces int) mem.Region {
	var segments []mem.Segment
	for i := range pieces {
		segments = mem.Of(b[i*len(b)/pieces : (i+1)*len(b)/pieces]).AppendSegments(segments)
	}
	r, _ := mem.Gather(segments)
	return r
}

func TestScatteredBuffers(t *testing.T) {
	each(t, func(_ *testing.T, j *naltest.Loopback, _ string) {
		a, b := j.Add(), j.Add()
		for _, size := range []int{2000, 100_000, 3_000_000} {
			put, get := j.NewOp(nal.KindPut, size, nal.FlagRespond), j.NewOp(nal.KindGet, size, 0)
			put.Source, get.Sink = scatter(put.Buffer, nal.MaxSegments), scatter(get.Buffer, nal.MaxSegments)
			a.Send(b.Host.Addr, put)
			a.Send(b.Host.Addr, get)
		}
		j.Finish()
		j.Succeeded(j.Ops...)
	})
}

func TestAHoleFailsOnlyItsOperation(t *testing.T) {
	const size = 2 << 20
	each(t, func(t *testing.T, j *naltest.Loopback, _ string) {
		holed, err := sys.Map(-1, size, unix.PROT_READ|unix.PROT_WRITE)
		if err != nil {
			t.Fatal(err)
		}
		defer sys.Unmap(holed)
		if err := unix.Mprotect(holed[size/2+1<<16:][:1<<16], unix.PROT_NONE); err != nil {
			t.Fatal(err)
		}
		a, b := j.Add(), j.Add()
		for _, kind := range []nal.Kind{nal.KindPut, nal.KindGet} {
			for _, atTarget := range []bool{false, true} {
				op := j.NewOp(kind, size, nal.FlagRespond)
				switch {
				case atTarget:
					b.Window = mem.Of(holed)
				case kind == nal.KindPut:
					op.Source = mem.Of(holed)
				default:
					op.Sink = mem.Of(holed)
				}
				a.Send(b.Host.Addr, op)
				j.Finish()
				b.Window = mem.Region{}
				next := a.Put(b.Host.Addr, size)
				j.Finish()
				if j.Succeeded(next); op.Result.Fail != nal.Segv || len(a.Causes) > 0 {
					t.Errorf("kind %d, hole at target %v: verdict %d, causes %v", kind, atTarget, op.Result.Fail, a.Causes)
				}
			}
		}
	})
}

func TestUnmappingASourceInFlightFailsOnlyItsOperation(t *testing.T) {
	// The shorter is one frame, so the target would be done with it before it heard more.
	for _, size := range []int{link.Lone + link.Eager, naltest.MaxLength} {
		for _, kind := range []nal.Kind{nal.KindPut, nal.KindGet} {
			each(t, func(t *testing.T, j *naltest.Loopback, _ string) { unmapInFlight(t, j, kind, size) })
		}
	}
}

func unmapInFlight(t *testing.T, j *naltest.Loopback, kind nal.Kind, size int) {
	source, err := sys.Map(-1, size, unix.PROT_READ)
	if err != nil {
		t.Fatal(err)
	}
	defer sys.Unmap(source)
	a, b := j.Add(), j.Add()
	a.Put(b.Host.Addr, 8)
	j.Finish()
	op := j.NewOp(kind, size, nal.FlagRespond)
	sender, receiver := a, b
	if kind == nal.KindPut {
		op.Source = mem.Of(source)
	} else {
		sender, receiver, b.Window = b, a, mem.Of(source)
	}
	a.Send(b.Host.Addr, op)
	// Without a Flush, the first data frames stay in the log, unsent.
	s, _ := sender.Transport.Connect(receiver.Host.Addr)
	for ; s.Load().CreditUsed < link.Eager; sender.Host.Poller.Check() {
		sender.Transport.Flush()
		receiver.Step()
		sender.Transport.Arm()
	}
	if err := unix.Mprotect(source[link.Eager:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	b.Window = mem.Region{}
	others := []*naltest.Op{a.Put(b.Host.Addr, 8), a.Put(b.Host.Addr, size), b.Put(a.Host.Addr, size)}
	j.Finish()
	if j.Succeeded(others...); op.Result.Fail != nal.Segv || op.Landed || len(a.Causes)+len(b.Causes) > 0 {
		t.Errorf("kind %d, %d bytes: verdict %d, landed %v, causes %v", kind, size, op.Result.Fail, op.Landed, a.Causes)
	}
}

func TestNobodyListens(t *testing.T) {
	each(t, func(t *testing.T, j *naltest.Loopback, _ string) {
		a, b := j.Add("PTL_TIMEOUT=1h"), j.Add()
		b.Close()
		op := a.Put(b.Host.Addr, 8)
		j.Finish()
		wantFailure(t, a, op, syscall.ECONNREFUSED)
		wantFailure(t, a, op, nal.ErrUnreachable)
	})
}

func TestAPidIsTakenOnceAndFreedAtClose(t *testing.T) {
	each(t, func(t *testing.T, j *naltest.Loopback, _ string) {
		a, b := j.Add(), j.Add()
		if _, err := j.AddAt(b.Host.Addr); !errors.Is(err, syscall.EADDRINUSE) {
			t.Fatalf("a second process at one address: %v", err)
		}
		for range 3 {
			op := a.Put(b.Host.Addr, 8)
			j.Finish()
			j.Succeeded(op)
			b.Close()
			j.RunUntil(func() bool { return len(a.Host.Sessions) == 0 })
			var err error
			if b, err = j.AddAt(b.Host.Addr); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestWrongKey(t *testing.T) {
	each(t, func(t *testing.T, j *naltest.Loopback, _ string) {
		a, b := j.Add("PTL_KEY=another"), j.Add()
		op := a.Put(b.Host.Addr, 8)
		j.Finish()
		wantFailure(t, a, op, nal.ErrWrongKey)
		if log := b.Log.String(); !strings.Contains(log, "different keys") || len(b.Host.Sessions) > 0 {
			t.Errorf("the target has %d sessions, and logged %q", len(b.Host.Sessions), log)
		}
	})
}

func TestAStoppedPeerTimesOutAndItsLateFramesAreRejected(t *testing.T) {
	each(t, func(t *testing.T, j *naltest.Loopback, _ string) {
		a, b := j.Add("PTL_TIMEOUT=1"), j.Add()
		a.Put(b.Host.Addr, 8)
		j.Finish()
		b.Stopped = true
		op := a.Put(b.Host.Addr, 8)
		j.Finish()
		b.Stopped = false
		next := a.Put(b.Host.Addr, 8)
		j.Finish()
		j.Succeeded(next)
		wantFailure(t, a, op, nal.ErrSilent)
	})
}

func TestStrangersDoNotDisturbTheJob(t *testing.T) {
	each(t, func(t *testing.T, j *naltest.Loopback, network string) {
		a, b := j.Add(), j.Add()
		a.Put(b.Host.Addr, 8)
		j.Finish()
		const strangers = 400
		before := descriptors(t)
		noise := make([]byte, 2000)
		random := rand.NewChaCha8([32]byte{1})
		for i := range strangers {
			c, err := net.Dial(network, fmt.Sprint(b.Host.Addr))
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = c.Close() }()
			if i%2 == 0 { // the others stay silent
				_, _ = random.Read(noise)
				if _, err := c.Write(noise[:i*5]); err != nil {
					t.Fatal(err)
				}
			}
			a.Put(b.Host.Addr, 8)
			j.RunUntil(func() bool { return j.Open == 0 })
		}
		j.Add().Put(b.Host.Addr, 8)
		j.Finish()
		j.Succeeded(j.Ops...)
		stats := b.Host.Stats
		if held := descriptors(t) - before - strangers; held > 140 || len(b.Host.Sessions) != 2 ||
			stats[nal.Reconnects] > 0 || stats[nal.PeersRefused]+stats[nal.DropDamaged] < strangers/2-10 {
			t.Errorf("%d descriptors held, %d sessions, statistics %v", held, len(b.Host.Sessions), stats)
		}
	})
}

// exhaust leaves the process so many free descriptors, until the returned function is called.
func exhaust(t *testing.T, free int) (restore func()) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(descriptors(t) + 20), Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	var taken []sys.Flag
	for f, err := sys.NewFlag(); err == nil; f, err = sys.NewFlag() {
		taken = append(taken, f)
	}
	for _, f := range taken[:free] {
		f.Close()
	}
	return func() {
		for _, f := range taken[free:] {
			f.Close()
		}
		if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRunningOutOfDescriptors(t *testing.T) {
	for free, want := range []string{"out of file descriptors (too many", "the peer has run out of file descriptors"} {
		j := naltest.NewLoopback(t, tcp.Open)
		a, b := j.Add("PTL_TIMEOUT=1h"), j.Add()
		restore := exhaust(t, free)
		op := a.Put(b.Host.Addr, 8)
		j.Finish()
		restore()
		if cause := fmt.Sprint(a.Causes); op.Result.Fail != nal.Undeliverable || !strings.Contains(cause, want) {
			t.Errorf("with %d free: verdict %d, cause %s", free, op.Result.Fail, cause)
		}
		next := a.Put(b.Host.Addr, 8)
		j.Finish()
		j.Succeeded(next)
	}
}

// counter is a Sink that keeps no record, and so allocates nothing.
type counter struct {
	nal.Sink
	delivered int
}

func (c *counter) Deliver(*nal.Session, *nal.Header, []byte) { c.delivered++ }

func TestShortMessagesAllocateNothing(t *testing.T) {
	each(t, func(t *testing.T, j *naltest.Loopback, _ string) {
		nodes := []*naltest.Node{j.Add(), j.Add()}
		op := nodes[0].Put(nodes[1].Host.Addr, 8)
		j.Finish()
		sink := new(counter)
		nodes[0].Host.Sink, nodes[1].Host.Sink = sink, sink
		h := &nal.Header{Length: 8}
		allocations := testing.AllocsPerRun(2000, func() {
			for i, from := range nodes {
				to, want := nodes[1-i], sink.delivered+1
				s, _ := from.Transport.Connect(to.Host.Addr)
				if s.Inject(h, op.Source) != nal.Written {
					t.Fatal("the channel is full")
				}
				for from.Transport.Flush(); sink.delivered < want; from.Step() {
					to.Step()
				}
			}
		})
		if allocations > 0 {
			t.Errorf("%v allocations a round trip", allocations)
		}
	})
}
