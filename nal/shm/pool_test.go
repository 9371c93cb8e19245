package shm

import (
	"runtime"
	"testing"

	"portals/nal"
	"portals/nal/mem"
)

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

// Frames that fit in a slot never look at the lease, and 2^31 of them take two minutes.
func TestBlocksComeBackAfterBillionsOfTinyFrames(t *testing.T) {
	j, a, b := pair(t)
	from, to := connTo(a, b), connTo(b, a)
	a.Put(b.Host.Addr, blockSize/2) // the next will not fit beside it
	j.Finish()
	b.Step()
	for _, count := range []*uint32{&from.written, &from.peerRead, &to.read, &to.reported} {
		*count += 1 << 31 // the stamps are the same again
	}
	to.report()
	for range 4 * maxHeld {
		a.Put(b.Host.Addr, blockSize/2)
		if from.blocked {
			t.Fatal("it waits for blocks that have been read")
		}
		j.Finish()
		b.Step()
	}
	j.Succeeded(j.Ops...)
}

func TestAFaultNeitherFreesNorStrandsABlock(t *testing.T) {
	j, a, b := pair(t)
	c := connTo(a, b)
	a.Put(b.Host.Addr, 100)
	if c.Write(&nal.Header{}, mem.At(0, 100)) != nal.Faulted {
		t.Fatal("no fault")
	}
	if c.reclaim(); len(c.lease.blocks) != 1 {
		t.Error("a block was freed unread")
	}
	j.Finish()
	b.Step()
	if c.reclaim(); len(c.lease.blocks) != 0 {
		t.Error("a block waits for a frame that was never written")
	}
}

func TestQueuedRepliesLeaveNoMemoryWithAnIdlePeer(t *testing.T) {
	const peers, gets, length = 40, 46, 22 << 10 // two fill a block, so a third of them queue
	j, hub, _ := pair(t)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	for range peers {
		peer := j.Add()
		for range gets {
			peer.Send(hub.Host.Addr, j.NewOp(nal.KindGet, length, 0))
		}
		peer.Stopped = true
		j.RunUntil(func() bool { return j.Ops[len(j.Ops)-1].Landed })
		peer.Stopped = false
		j.Finish()
	}
	for _, op := range j.Ops {
		op.Buffer = nil
	}
	if each := (heap() - before) / peers; each > 64<<10 {
		t.Errorf("each idle peer keeps %d bytes", each)
	}
	j.Succeeded(j.Ops...)
}
