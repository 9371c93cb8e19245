package link

import (
	"slices"
	"testing"
	"time"
)

// More dial in each round trip than may be unproven at once, and they keep coming back.
func TestACrowdOfDialersGetsIn(t *testing.T) {
	const waves, latency = 6, maxBackoff / 2
	w := newWorld(t, 1, true)
	server := w.add()
	for round := 0; (round < waves || w.Open > 0) && w.now < 10*time.Second; round++ {
		for i := 0; round < waves && i < maxUnproven+20; i++ {
			w.add().put(server, 8)
		}
		for _, n := range w.nodes {
			n.poll()
		}
		w.now += latency
		for range len(w.air) {
			w.step()
		}
	}
	w.Succeeded(w.Ops...)
}

// A server with a long queue answers each datagram late, but within the timeout.
func TestADialerWaitsForASlowServer(t *testing.T) {
	w := newWorld(t, 1, true)
	a, server := w.add(), w.add()
	op := a.put(server, 8)
	for op.Completions == 0 {
		queued := len(w.air)
		for range 60 {
			w.now += 100 * time.Millisecond
			a.poll()
			server.poll()
		}
		for range queued {
			w.step()
		}
		// The answers come at once.
		slices.SortStableFunc(w.air, func(p, q packet) int { return int(p.to.Port()) - int(q.to.Port()) })
		for len(w.air) > 0 && w.air[0].from == server {
			w.step()
		}
		if len(a.e.links) > 0 && a.e.links[server.Host.Addr].attached() {
			w.finish()
		}
	}
	w.Succeeded(op)
}

func TestIdlePeersAreNotLookedAt(t *testing.T) {
	eachCarrier(t, func(_ *testing.T, w *world) {
		hub, busy := w.pair()
		for range 50 {
			hub.put(w.add(), 8)
		}
		w.finish()
		w.pass(50 * time.Millisecond)
		for _, l := range hub.e.links {
			if l.peer != busy.Host.Addr {
				l.e = nil // so that any work on its behalf panics
			}
		}
		for range 100 {
			hub.put(busy, 8)
			busy.put(hub, 8)
			w.pass(5 * time.Millisecond)
		}
		w.Succeeded(w.Ops...)
	})
}
