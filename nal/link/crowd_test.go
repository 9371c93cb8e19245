package link

import (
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
