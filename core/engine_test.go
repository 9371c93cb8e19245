package core

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/sys"
)

// processors gives each thread that waits its own, as package capi does.
const processors = 16

func init() { runtime.GOMAXPROCS(processors) }

// node is an engine with one NI, on which portal 0 and a descriptor of the whole
// address space share a queue.
type node struct {
	*Engine
	t          testing.TB
	ni, eq, md Handle
	id         Process
}

func check(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func newNode(t testing.TB, nals string) *node {
	environ := []string{"PTL_IFACE_NAME=lo", "PTL_NALS=" + nals, "PTL_KEY=for tests", "PTL_LOG_LEVEL=error"}
	n := &node{Engine: New(func() []string { return environ }, nil), t: t}
	n.Init()
	t.Cleanup(n.Fini)
	var err error
	n.ni, _, err = n.NIInit(IfaceDefault, NIMatching|NIPhysical, PIDAny, nil)
	check(t, err)
	n.id, err = n.PhysID(n.ni)
	check(t, err)
	n.eq, err = n.EQAlloc(n.ni, 1<<16)
	check(t, err)
	_, err = n.PTAlloc(n.ni, 0, n.eq, 0)
	check(t, err)
	n.md = n.bind(n.eq)
	return n
}

func (n *node) bind(eq Handle) Handle {
	md, err := n.MDBind(n.ni, &MD{Length: 1<<64 - 1, EQ: eq, CT: CTNone, Options: MDSendDisable})
	check(n.t, err)
	return md
}

// onHeap keeps b where it is for the rest of the test.
func onHeap(t testing.TB, size int) []byte {
	b := make([]byte, size)
	t.Cleanup(func() { clear(b) })
	return b
}

func (n *node) expose(b []byte, list List, bits uint64, options uint32) {
	check(n.t, n.Append(&Append{NI: n.ni, List: list, ME: ME{
		Start: mem.Of(b).Start(), Length: uint64(len(b)), CT: CTNone, UID: UIDAny, MatchID: [2]uint32{NIDAny, PIDAny},
		MatchBits: bits, Options: options | MEOpPut | MEOpGet | MELinkDisable | MEUnlinkDisable,
	}}, MatchStyle, false))
}

// move makes a put or get through md, and waits for its end on eq.
func (n *node) move(kind nal.Kind, md, eq Handle, b []byte, to Process, bits uint64) error {
	at := uint64(mem.Of(b).Start())
	op := Op{Kind: kind, PutMD: md, GetMD: md, PutOffset: at, GetOffset: at, Length: uint64(len(b)), Target: to, MatchBits: bits, Ack: FullAck}
	if err := n.Submit(&op, false); err != nil {
		return err
	}
	for {
		var events [1]Event
		if _, _, err := n.EQTake([]Handle{eq}, events[:], 1, 60_000); err != nil {
			return err
		}
		if ev := &events[0]; ev.Kind == EventAck || ev.Kind == EventReply {
			if ev.Fail != nal.OK {
				return fmt.Errorf("verdict %d", ev.Fail)
			}
			return nil
		}
	}
}

func eachNAL(t *testing.T, f func(t *testing.T, a, b *node)) {
	for _, name := range []string{"self", "shm", "tcp", "udp"} {
		t.Run(name, func(t *testing.T) {
			t.Cleanup(func() { goleak.VerifyNone(t) })
			a := newNode(t, name)
			b := a
			if name != "self" {
				b = newNode(t, name)
			}
			f(t, a, b)
		})
	}
}

func TestNoAllocationPerMessage(t *testing.T) {
	eachNAL(t, func(t *testing.T, a, b *node) {
		for _, size := range []int{8, 4 << 10, 256 << 10} {
			source, sink := onHeap(t, size), onHeap(t, size)
			exchange := func() {
				if runtime.GOMAXPROCS(0) == 1 { // AllocsPerRun's doing, undone in its warm-up run
					runtime.GOMAXPROCS(processors)
				}
				for _, kind := range []nal.Kind{nal.KindPut, nal.KindGet} {
					b.expose(sink, PriorityList, 1, MEUseOnce)
					check(t, a.move(kind, a.md, a.eq, source, b.id, 1))
				}
				b.expose(sink, OverflowList, 2, MEUseOnce)
				check(t, a.move(nal.KindPut, a.md, a.eq, source, b.id, 2))
				b.expose(nil, PriorityList, 2, MEUseOnce)
			}
			for range 50 {
				exchange()
			}
			if n := testing.AllocsPerRun(100, exchange); n > 0 {
				t.Errorf("%v allocations for three messages of %d bytes", n, size)
			}
		}
	})
}

func TestThreadsShareAnNIWhileTheTargetMakesNoCalls(t *testing.T) {
	eachNAL(t, func(t *testing.T, a, b *node) {
		var threads sync.WaitGroup
		for thread := range uint64(8) {
			const most = 100_000
			b.expose(onHeap(t, most), PriorityList, thread, MECommDisable)
			eq, err := a.EQAlloc(a.ni, 4)
			check(t, err)
			md, out, back := a.bind(eq), onHeap(t, most), onHeap(t, most)
			threads.Go(func() {
				for i := range 100 {
					size := 1 + i*i*i%most
					for k := 0; k < size; k += 97 {
						out[k] = byte(i) + byte(thread)
					}
					err := errors.Join(a.move(nal.KindPut, md, eq, out[:size], b.id, thread),
						a.move(nal.KindGet, md, eq, back[:size], b.id, thread))
					if err != nil || !bytes.Equal(out[:size], back[:size]) {
						t.Errorf("thread %d, %d bytes: wrong data, or %v", thread, size, err)
						return
					}
				}
			})
		}
		threads.Wait()
	})
}

// eventually waits for a condition on the engine's state.
func (n *node) eventually(what string, holds func() bool) {
	n.t.Helper()
	for deadline := sys.Now() + time.Minute; sys.Now() < deadline; time.Sleep(time.Millisecond) {
		n.lock.acquire()
		done := holds()
		n.lock.release()
		if done {
			return
		}
	}
	n.t.Fatal("never saw that " + what)
}

func TestAnIdleEngineSleepsAndWaitersAreReleased(t *testing.T) {
	a, b := newNode(t, "shm"), newNode(t, "shm")
	b.expose(nil, PriorityList, 0, MECommDisable)
	check(t, a.move(nal.KindPut, a.md, a.eq, nil, b.id, 0))
	a.eventually("the progress thread sleeps in the poller", func() bool { return a.sleeping && a.service.driving })

	results := make(chan error)
	for range 3 {
		go func() {
			_, _, err := a.EQTake([]Handle{a.eq}, make([]Event, 1), 1, Forever)
			results <- err
		}()
	}
	a.eventually("every thread sleeps", func() bool {
		sleepers := 0
		for _, w := range a.waiters {
			if w == a.leader || w.state.Load() == asleep {
				sleepers++
			}
		}
		return sleepers == 3 && a.sleeping && (a.service.driving || a.service.parked)
	})
	check(t, a.NIFini(a.ni))
	for range 3 {
		if err := <-results; CodeOf(err) != Interrupted {
			t.Errorf("a waiter returned %v", err)
		}
	}
}

// A signal handler's PtlAbort only sets the flag, and may do so just after its thread has looked.
func TestAnAbortThatWakesNobodyStillEndsWaits(t *testing.T) {
	n := newNode(t, "shm")
	ended := make(chan error)
	for range 2 { // a leader and a follower
		go func() {
			_, _, err := n.EQTake([]Handle{n.eq}, make([]Event, 1), 1, Forever)
			ended <- err
		}()
	}
	time.Sleep(100 * time.Millisecond)
	n.front.Aborted.Store(1)
	for range 2 {
		select {
		case err := <-ended:
			if !errors.Is(err, errAborted) {
				t.Errorf("the wait ended with %v", err)
			}
		case <-time.After(30 * time.Second):
			t.Fatal("the wait goes on")
		}
	}
}
