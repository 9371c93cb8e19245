package shm

import "testing"

func TestEachBlockIsFreeOrHeldOnce(t *testing.T) {
	j, a, b := pair(t)
	for range 4 * warmBlocks {
		a.Put(b.Host.Addr, blockSize/2)
		j.Finish()
	}
	p, owners := &transport(a).pool, map[uint32]int{}
	for _, offset := range p.free {
		owners[offset]++
	}
	for _, held := range connTo(a, b).lease.blocks {
		owners[held.offset]++
	}
	for i := range p.touched {
		if n := owners[uint32(i*blockSize)]; n != 1 {
			t.Errorf("block %d has %d owners", i, n)
		}
	}
}
