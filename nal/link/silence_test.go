package link

import (
	"errors"
	"testing"
	"time"

	"portals/nal"
	"portals/nal/naltest"
)

// holdUp keeps all that from has sent for d, as a stopped process or gateway would, and
// loses all that it sends meanwhile, resets included. Then to gets what was kept.
func (w *world) holdUp(from, to *node, d time.Duration) {
	from.poll()
	air, conn := w.air, to.e.links[from.Host.Addr].conn
	var stream []byte
	if e, ok := conn.pipe.(*end); ok {
		stream, e.other.out = e.other.out, nil
	}
	to.dead, w.severed = true, true
	w.pass(d)
	to.dead, w.severed, w.air = false, false, air
	if len(stream) > 0 {
		conn.pipe.(*end).take(stream)
	}
	for w.step() {
	}
}

func TestARequestThatWasHeldUpTakesEffectOnlyIfItHasNotFailed(t *testing.T) {
	for _, quiet := range []time.Duration{0, 3 * time.Second, time.Hour} {
		for _, delay := range []time.Duration{time.Second, 6 * time.Second, 11 * time.Second} {
			eachCarrier(t, func(t *testing.T, w *world) {
				a, b := w.add("PTL_TIMEOUT=8"), w.add("PTL_TIMEOUT=1h") // only the sender's counts
				a.put(b, 8)
				w.finish()
				w.pass(quiet)
				op := a.put(b, 8)
				w.holdUp(a, b, delay)
				w.finish()
				if failed := op.Result.Fail != nal.OK; op.Landed == failed || failed != (delay > 8*time.Second) {
					t.Errorf("after %v of quiet and %v on its way: verdict %d, landed %v", quiet, delay, op.Result.Fail, op.Landed)
				}
				next := a.put(b, 8)
				w.finish()
				w.Succeeded(next)
			})
		}
	}
}

func TestALongPutThatHasFailedDoesNotSucceedAtItsTarget(t *testing.T) {
	eachCarrier(t, func(t *testing.T, w *world) {
		a, b := w.pair("PTL_TIMEOUT=8")
		b.Room = 1000
		op := a.put(b, Lone+1)
		w.runUntil(time.Second, func() bool { return a.e.links[b.Host.Addr].log.size() > b.Room })
		w.holdUp(a, b, time.Minute)
		w.pass(time.Minute)
		if a.wantFailure(op, nal.ErrSilent); op.Matches != 1 || op.Landed {
			t.Errorf("%d matches, landed %v", op.Matches, op.Landed)
		}
	})
}

func TestQuietSpellsCostNoConnection(t *testing.T) {
	eachCarrier(t, func(t *testing.T, w *world) {
		a, b := w.add("PTL_TIMEOUT=8"), w.add("PTL_TIMEOUT=100")
		for range 300 {
			pick(w, func() *naltest.Op { return a.put(b, 8) }, func() *naltest.Op { return b.put(a, 8) })()
			w.finish()
			w.pass(time.Duration(w.rng.Int64N(int64(pick(w, time.Second, 10*time.Second, 10*time.Minute)))))
		}
		if w.Succeeded(w.Ops...); a.Host.Stats[nal.Reconnects] > 0 {
			t.Errorf("%d reconnections", a.Host.Stats[nal.Reconnects])
		}
	})
}

func TestAnIdleLinkSurvivesAndOnlyAFlowIsProbed(t *testing.T) {
	eachCarrier(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		before := w.pushes
		w.pass(time.Hour)
		most := 0
		if w.datagrams {
			most = 8 * int(time.Hour/(restTimeouts*a.Host.Settings.Timeout))
		} else if a.e.Arm() < w.now+time.Hour {
			t.Errorf("the next timer is at %v", a.e.Arm())
		}
		if w.pushes-before > most || len(a.Causes)+len(b.Causes) > 0 {
			t.Errorf("%d sends, causes %v", w.pushes-before, a.Causes)
		}
	})
}

func TestAnIdleFlowToADeadPeerIsDropped(t *testing.T) {
	for _, noICMP := range []bool{false, true} {
		w := newWorld(t, 1, true)
		a, b := w.pair()
		b.kill(false)
		w.severed = noICMP
		w.pass((restTimeouts + 2) * a.Host.Settings.Timeout)
		if len(a.e.links)+len(a.mux.flows)+len(a.Host.Sessions) > 0 || a.e.Arm() < w.now+time.Hour {
			t.Errorf("without ICMP %v: %d links are left, and the next timer is at %v", noICMP, len(a.e.links), a.e.Arm())
		}
		if errors.Is(errors.Join(a.Causes...), nal.ErrSilent) { // that would be logged
			t.Errorf("causes: %v", a.Causes)
		}
	}
}

func TestAnUnansweredProbeDoesNotShortenAnOperationsTimeout(t *testing.T) {
	w := newWorld(t, 1, true)
	a, b := w.pair("PTL_TIMEOUT=8")
	w.severed, b.dead = true, true
	if l := a.e.links[b.Host.Addr]; !w.runUntil(time.Minute, func() bool { return l.silent == strikes-1 }) {
		t.Fatal("no probe went unanswered")
	}
	op := a.put(b, 8)
	w.pass(7 * time.Second)
	w.severed, b.dead = false, false
	w.finish()
	w.Succeeded(op)
}
