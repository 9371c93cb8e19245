package link

import (
	"errors"
	"strings"
	"testing"
	"time"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/naltest"
)

// pair returns two nodes whose link is up and quiet.
func (w *world) pair(environ ...string) (a, b *node) {
	a, b = w.add(environ...), w.add(environ...)
	a.put(b, 0)
	w.finish()
	w.pass(10 * time.Millisecond)
	return a, b
}

func (n *node) wantFailure(op *naltest.Op, cause error) {
	n.w.T.Helper()
	if op.Result.Fail != nal.Undeliverable || !errors.Is(errors.Join(n.Causes...), cause) {
		n.w.T.Fatalf("verdict %d, causes %v; want a failure for %v", op.Result.Fail, n.Causes, cause)
	}
}

func TestSimultaneousDialsSettleOnOneConnection(t *testing.T) {
	for seed := range uint64(200) {
		w := newWorld(t, seed, seed%2 == 0)
		w.faults.reorder = 0.5
		a, b := w.add(), w.add()
		a.put(b, 8)
		b.put(a, 8)
		w.finish()
		w.Succeeded(w.Ops...)
		if took := w.now - time.Second; took > 50*time.Millisecond {
			t.Errorf("seed %d: settling took %v", seed, took)
		}
		w.pass(time.Minute)
		if ca, cb := a.e.links[b.Host.Addr].conn, b.e.links[a.Host.Addr].conn; ca.nonces != cb.nonces || ca.dialer == cb.dialer {
			t.Fatalf("seed %d: the two ends use different connections", seed)
		}
	}
}

func TestFramesThatOvertakeTheHelloAreHeld(t *testing.T) {
	w := newWorld(t, 1, true)
	a, b := w.add(), w.add()
	a.put(b, 8)
	w.runUntil(time.Second, func() bool { return len(b.e.links) == 1 })
	op := b.put(a, 8)
	hello := w.air[0]
	for w.air = w.air[1:]; w.step(); {
	}
	if op.Landed || a.e.holding == 0 {
		t.Fatal("the frame was not held")
	}
	w.air = append(w.air, hello)
	if w.step(); !op.Landed {
		t.Fatal("the hello did not release the frame")
	}
}

func TestARestartFailsOldOperationsAndServesNewOnes(t *testing.T) {
	eachCarrier(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		restart := func() {
			b.kill(false)
			w.air, w.now = nil, w.now+time.Millisecond
			b = w.boot(1)
			w.now += time.Millisecond
		}
		old := a.put(b, 8)
		w.runUntil(time.Second, func() bool { return old.Landed })
		restart()
		w.finish()
		a.wantFailure(old, ErrRestarted)

		a.put(b, 8)
		w.finish()
		restart() // unknown to a
		fresh := []*naltest.Op{a.put(b, 8), a.put(b, 3*Eager), a.send(b, w.NewOp(nal.KindFetch, 8, 0))}
		w.finish()
		w.Succeeded(fresh...)
		if len(a.Causes) != 1 {
			t.Errorf("causes: %v", a.Causes)
		}
	})
}

func TestSilenceFailsPendingOperationsAtTheTimeout(t *testing.T) {
	eachCarrier(t, func(t *testing.T, w *world) {
		a, b := w.pair("PTL_TIMEOUT=8")
		w.severed = true
		began := w.now
		ops := []*naltest.Op{a.put(b, 8), a.put(b, 3*Eager), a.send(b, w.NewOp(nal.KindGet, 8, 0))}
		w.finish()
		if took := w.now - began; took < 8*time.Second || took > 10*time.Second {
			t.Errorf("gave up after %v", took)
		}
		for _, op := range ops {
			a.wantFailure(op, nal.ErrSilent)
		}
	})
}

func TestAPartitionThatHealsCostsOnlyTime(t *testing.T) {
	eachCarrier(t, func(_ *testing.T, w *world) {
		a, b := w.pair("PTL_TIMEOUT=8")
		a.put(b, 4*maxLent)
		b.put(a, 4*maxLent)
		w.runUntil(time.Second, func() bool { return w.carried > maxLent })
		w.severed = true
		w.pass(7 * time.Second)
		w.severed = false
		w.finish()
		w.Succeeded(w.Ops...)
	})
}

func TestBeingStoppedOneselfIsNoTimeout(t *testing.T) {
	eachCarrier(t, func(_ *testing.T, w *world) {
		a, b := w.pair()
		op := a.put(b, 8)
		a.poll()
		w.now += time.Hour
		w.finish()
		w.Succeeded(op)
	})
}

func TestASlowLinkIsNotSilence(t *testing.T) {
	w := newWorld(t, 1, false)
	a, b := w.pair("PTL_TIMEOUT=1")
	op := a.put(b, maxLent)
	began := w.now
	for w.maxChunk = 1000; w.Open > 0; w.now += 20 * time.Millisecond {
		a.poll()
		b.poll()
		w.step()
	}
	if w.Succeeded(op); w.now-began < 5*time.Second || a.Host.Stats[nal.Reconnects] > 0 {
		t.Errorf("it took %v and %d reconnections", w.now-began, a.Host.Stats[nal.Reconnects])
	}
}

func TestCreditBoundsWhatIsKeptAndLeavesRoomForAnswers(t *testing.T) {
	eachCarrier(t, func(t *testing.T, w *world) {
		w.config.Credit = 40_000
		a, b := w.pair()
		for range 1000 {
			a.put(b, 1000)
		}
		l := a.e.links[b.Host.Addr]
		if size := l.log.size(); size > 32_000 || l.hasCredit(nal.KindPut) || !l.hasCredit(nal.KindResponse) {
			t.Errorf("%d bytes are kept, or the reserve is wrong", size)
		}
		w.finish()
		w.Succeeded(w.Ops...)
	})
}

func TestAcknowledgementsRideOnOtherFrames(t *testing.T) {
	eachCarrier(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		before := w.pushes
		for range 100 {
			op := a.send(b, w.NewOp(nal.KindPut, 8, nal.FlagRespond))
			for a.poll(); !op.Landed; {
				w.step()
			}
			a, b = b, a // the answer is still held, and leaves with the next put
		}
		if got := w.pushes - before; got != 100 {
			t.Errorf("100 acknowledged puts took %d sends", got)
		}
	})
}

func TestALoneFrameLeavesAtOnceAndABurstSharesSends(t *testing.T) {
	eachCarrier(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		before := w.pushes
		for i := range 64 {
			if a.send(b, w.NewOp(nal.KindPut, 8, 0)); w.pushes != before+1 {
				t.Fatalf("%d sends after %d puts", w.pushes-before, i+1)
			}
		}
		if a.e.Arm() > w.now+maxHold {
			t.Error("the engine may sleep on held frames")
		}
		if a.poll(); w.pushes != before+2 {
			t.Errorf("%d sends after the poll", w.pushes-before)
		}
		w.finish()
		w.Succeeded(w.Ops...)
	})
}

func TestAStreamingLinkSendsEachWindowWhole(t *testing.T) {
	w := newWorld(t, 1, false)
	a, b := w.pair()
	for i, c := range []struct {
		pause         time.Duration
		frames, early int
	}{{0, 64, 1}, {0, 64, 0}, {time.Millisecond, 64, 1}, {0, 1, 0}, {0, 1, 1}} {
		w.now += c.pause
		before := w.pushes
		for range c.frames {
			a.send(b, w.NewOp(nal.KindPut, 8, 0))
		}
		if got := w.pushes - before; got != c.early {
			t.Errorf("window %d: %d sends before the poll", i, got)
		}
		a.poll()
	}
}

func TestTheProgressThreadLetsABurstRunAndThenSendsIt(t *testing.T) {
	w := newWorld(t, 1, false)
	a, b := w.pair()
	a.Host.Poller.Unattended = true
	defer func() { a.Host.Poller.Unattended = false }()
	before := w.pushes
	for range 64 {
		a.send(b, w.NewOp(nal.KindPut, 8, 0))
		a.poll()
	}
	if w.pushes != before+1 {
		t.Errorf("the burst took %d sends so far", w.pushes-before)
	}
	w.now = a.e.Arm()
	if a.poll(); w.pushes != before+2 {
		t.Errorf("%d sends by the deadline", w.pushes-before)
	}
}

func TestHoldingStopsForACallerThatWalksAway(t *testing.T) {
	w := newWorld(t, 1, false)
	a, b := w.pair()
	delayed := 0
	for range 1000 { // data, then a flag, then a wait outside the library
		before := w.pushes
		a.send(b, w.NewOp(nal.KindPut, 8, 0))
		a.send(b, w.NewOp(nal.KindPut, 8, 0))
		delayed += before + 2 - w.pushes
		w.now += time.Millisecond
		w.finish()
	}
	if delayed == 0 || delayed > 6 {
		t.Errorf("%d of 1000 flags were held", delayed)
	}
}

func TestOnlyMatchedBytesTravel(t *testing.T) {
	eachCarrier(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		b.Room = 100
		before := w.carried
		put, get := a.put(b, 1<<20), a.send(b, w.NewOp(nal.KindGet, 1<<20, 0))
		w.finish()
		if w.Succeeded(put, get); put.Result.Length != 100 || get.Result.Length != 100 || w.carried-before > 2000 {
			t.Errorf("matched %d and %d bytes, and carried %d", put.Result.Length, get.Result.Length, w.carried-before)
		}
	})
}

func TestADisabledPortalIsOfferedHeadersOnly(t *testing.T) {
	eachCarrier(t, func(t *testing.T, w *world) {
		const size = 10_000
		a, b := w.pair()
		put := func(portal uint16) *naltest.Op {
			op := w.NewOp(nal.KindPut, size, nal.FlagRespond)
			op.Portal = portal
			return a.send(b, op)
		}
		b.Disabled[1] = true
		put(1)
		w.finish()

		before := w.carried
		refused, other := put(1), put(0)
		w.finish()
		if w.Succeeded(other); refused.Result.Fail != nal.PortalDisabled || refused.Matches != 1 || w.carried-before > size*3/2 {
			t.Errorf("verdict %d, %d bytes carried", refused.Result.Fail, w.carried-before)
		}

		// The map is out of date. The put succeeds, and the next does not overtake it.
		b.Disabled[1] = false
		late, next := put(1), put(0)
		w.finish()
		w.Succeeded(late, next)

		b.Host.Reopened(0, 1)
		w.finish()
		put(1)
		if got := a.Host.Stats[nal.PutsWithheld]; got != 2 {
			t.Errorf("%d puts were withheld", got)
		}
	})
}

func TestACancelledSourceIsNotReadAgain(t *testing.T) {
	eachCarrier(t, func(_ *testing.T, w *world) {
		a, b := w.pair()
		op := a.put(b, 2*maxLent)
		kept := w.NewOp(nal.KindPut, maxLent, nal.FlagRespond|nal.FlagMatching)
		a.send(b, kept)
		w.runUntil(time.Second, func() bool { return w.carried > Eager })
		// Completion clears the buffer, and the target checks what lands.
		a.e.links[b.Host.Addr].session.Cancel(func(ni nal.Flags) bool { return ni == 0 })
		w.finish()
		if w.Succeeded(kept); op.Result.Fail != nal.Undeliverable {
			w.T.Errorf("verdict %d", op.Result.Fail)
		}
	})
}

func TestClosingTellsThePeer(t *testing.T) {
	eachCarrier(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		b.e.Close()
		for w.step() {
		}
		if len(a.e.links) > 0 || !errors.Is(errors.Join(a.Causes...), errBye) {
			t.Errorf("causes: %v", a.Causes)
		}
	})
}

// script is a Pipe that records what it is given.
type script struct {
	conn   *Conn
	said   []byte
	closed bool
}

func (s *script) Close(bool) { s.closed = true }

func (s *script) Push() {
	for _, segment := range s.conn.Gather(make([]mem.Segment, 0, 64), maxLent) {
		s.said = append(s.said, segment.Bytes()...)
		s.conn.Advance(int(segment.Len))
	}
}

func (n *node) accept() *script {
	s := new(script)
	s.conn = n.e.Accept(s)
	return s
}

// dialScript has n dial a script.
func (n *node) dialScript() (op *naltest.Op, latest func() *script) {
	var s *script
	n.e.config.Dial = func(c *Conn) (Pipe, error) {
		s = &script{conn: c}
		return s, nil
	}
	op = n.put(n.w.add(), 8)
	return op, func() *script {
		n.w.runUntil(time.Second, func() bool { return s != nil && !s.closed })
		return s
	}
}

func TestTheDialerLearnsWhyItIsRefused(t *testing.T) {
	for want, answer := range map[string][]byte{
		"1 here, 7 there":         pack(&greeting{Magic: magic, Version: 7, Role: roleAcceptor}),
		"run out of file descrip": Exhausted(),
		"cannot read its key":     pack(&greeting{Magic: magic, Version: nal.WireVersion, Role: roleKeyless}),
		"not a Portals process":   []byte("HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n"),
	} {
		a := newWorld(t, 1, false).add()
		op, latest := a.dialScript()
		for i := 0; i < maxNoise && op.Completions == 0; i++ {
			latest().conn.Receive(answer)
		}
		if op.Result.Fail != nal.Undeliverable || !strings.Contains(a.Causes[0].Error(), want) {
			t.Errorf("verdict %d, causes %v; want %q", op.Result.Fail, a.Causes, want)
		}
	}
}

func TestARecordedSetUpCannotBeReplayed(t *testing.T) {
	w := newWorld(t, 1, false)
	a := w.add()
	op, latest := a.dialScript()
	b := w.nodes[1]
	dialer, acceptor := latest(), b.accept()
	acceptor.conn.Receive(dialer.said)
	dialer.conn.Receive(acceptor.said)
	acceptor.conn.Receive(dialer.said[greetingSize:])
	dialer.conn.Receive(acceptor.said[greetingSize:])
	a.poll()
	if acceptor.conn.Receive(dialer.said[greetingSize+helloSize:]); !op.Landed {
		t.Fatal("the recorded conversation did not work")
	}

	again := b.accept()
	if again.conn.Receive(dialer.said); !again.closed || acceptor.closed || len(again.said) != greetingSize {
		t.Errorf("the replay got %d bytes in answer", len(again.said))
	}
}

func TestUnprovenConnectionsAreBoundedInNumberAndTime(t *testing.T) {
	w := newWorld(t, 1, false)
	a, b := w.pair()
	var strangers []*script
	open := func() (n int) {
		for _, s := range strangers {
			if !s.closed {
				n++
			}
		}
		return n
	}
	for range 10 * maxUnproven {
		strangers = append(strangers, b.accept())
	}
	if open() != maxUnproven+len(b.e.links) {
		t.Errorf("%d are open", open())
	}
	a.put(b, 8)
	w.add().put(b, 8)
	w.pass(31 * time.Second)
	if w.Succeeded(w.Ops...); open() > 0 {
		t.Errorf("%d outlived the timeout", open())
	}
}
