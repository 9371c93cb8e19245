package shm

import (
	"testing"

	"portals/nal"
)

// skip moves an idle connection on by whole laps of both rings, at this end.
func (c *conn) skip(laps uint32) {
	counts := []*uint32{&c.written, &c.peerRead, &c.read, &c.reported, &c.nudged}
	for i := range c.lease.blocks {
		counts = append(counts, &c.lease.blocks[i].until)
	}
	for _, count := range counts {
		*count += laps * ringSlots
	}
	c.mine.read.Store(c.reported)
	for i := range c.mine.ring {
		c.mine.ring[i].stamp += lap(laps*ringSlots) - lap(0)
	}
}

func TestRingsPassTheWrapOfTheirLapsAndCounts(t *testing.T) {
	for _, wrap := range []uint32{1 << 16, 1 << 31 / ringSlots, 1 << 32 / ringSlots} {
		j, a, b := pair(t)
		there, back := connTo(a, b), connTo(b, a)
		there.skip(wrap - 3)
		back.skip(wrap - 3)
		for i := range 6 * ringSlots {
			a.Send(b.Host.Addr, j.NewOp(nal.Kind(i%2), []int{0, inlineSize, 100, 20_000, 100_000}[i%5], nal.FlagRespond))
		}
		j.Finish()
		j.Succeeded(j.Ops...)
		if past := int32(there.written - wrap*ringSlots); past < ringSlots {
			t.Errorf("the ring got %d frames past lap %d", past, wrap)
		}
	}
}
