package link

import (
	"testing"

	"portals/nal"
)

func TestOnlyAPutOnAnIdleLinkSkipsTheRendezvous(t *testing.T) {
	for _, datagrams := range []bool{false, true} {
		for _, c := range []struct {
			lengths  []int
			streamed uint64
		}{
			{[]int{Eager + 1}, 0},
			{[]int{8, Lone}, 0},
			{[]int{Lone + 1}, Lone + 1},
			{[]int{Lone, Lone, Lone}, 2 * Lone},
			{[]int{Lone + 1, Lone}, 2*Lone + 1},
		} {
			w := newWorld(t, 1, datagrams)
			a, b := w.pair()
			for _, length := range c.lengths {
				a.put(b, length)
			}
			w.finish()
			w.Succeeded(w.Ops...)
			if got := b.Host.Stats[nal.BytesStreamed]; got != c.streamed {
				t.Errorf("puts of %v bytes: %d came in data frames, want %d", c.lengths, got, c.streamed)
			}
		}
	}
}
