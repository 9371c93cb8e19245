package shm

import (
	"slices"

	"portals/nal/sys"
)

const (
	blockSize  = 64 << 10
	poolBlocks = 1024
	// After the blocks comes the owner's presence word: see nal.Nudger.
	presenceAt = blockSize * poolBlocks
	poolSize   = presenceAt + cacheLine

	// maxHeld is the most blocks that may be on their way to one peer.
	maxHeld = 16
	// warmBlocks are used in turn, so that a block has left the reader's cache before it
	// is written again. That makes `portals-perf stream:64K pingpong:1M` up to a tenth faster.
	warmBlocks = 32
	// firstSweep is how many blocks are touched before idle peers give theirs back.
	firstSweep = 4 * maxHeld
)

// pool is where this process puts the payloads that do not fit in a slot, for all
// its peers to read. Pages are touched only as the traffic in flight needs them.
type pool struct {
	fd      int
	memory  []byte
	free    []uint32 // offsets of touched blocks that nobody holds, longest free first
	touched int
	sweepAt int
}

// lease is the blocks that one connection holds, oldest first. Payloads are
// packed into the newest.
type lease struct {
	blocks []heldBlock
	used   uint32 // bytes of the newest block
}

type heldBlock struct {
	offset uint32
	until  uint32 // it is free once the peer has read this many frames
}

// reclaim frees the blocks that a peer which has read so many of the frames written is
// done with. A block may be older than any comparison of the counts could tell, so it
// is kept only if its last frame is among the unread.
func (p *pool) reclaim(l *lease, read, written uint32) {
	n := 0
	for ; n < len(l.blocks) && l.blocks[n].until-1-read >= written-read; n++ {
		p.free = append(p.free, l.blocks[n].offset)
	}
	l.blocks = slices.Delete(l.blocks, 0, n)
}

// allocate finds size bytes for c's next frame, and returns their offset.
func (c *conn) allocate(size uint32) (offset uint32, ok bool) {
	l := &c.lease
	if (len(l.blocks) == 0 || l.used+size > blockSize) && !c.takeBlock() {
		return 0, false
	}
	newest := &l.blocks[len(l.blocks)-1]
	newest.until = c.written + 1
	offset = newest.offset + l.used
	l.used += (size + cacheLine - 1) &^ (cacheLine - 1)
	return offset, true
}

// forgo follows allocate if the frame is not written after all.
func (c *conn) forgo() { c.lease.blocks[len(c.lease.blocks)-1].until = c.written }

func (c *conn) takeBlock() bool {
	p, l := &c.t.pool, &c.lease
	c.gauge()
	c.reclaim()
	if len(p.free) == 0 && p.touched >= p.sweepAt {
		for other := range c.t.conns {
			other.reclaim()
		}
		if len(p.free) < p.touched/4 {
			p.sweepAt = min(2*p.touched, poolBlocks)
		}
	}
	// A connection's share shrinks with what is left, so that stalled peers cannot take it all.
	left := len(p.free) + poolBlocks - p.touched
	if left == 0 || len(l.blocks) >= min(maxHeld, 1+left/32) {
		return false
	}
	block := heldBlock{offset: uint32(p.touched * blockSize)}
	if len(p.free) == 0 || p.touched < warmBlocks {
		if p.touched++; l.used > blockSize/2 { // it filled the last one, so it will fill this
			sys.Populate(p.memory[block.offset:][:blockSize])
		}
	} else {
		block.offset = p.free[0]
		p.free = slices.Delete(p.free, 0, 1)
	}
	l.blocks, l.used = append(l.blocks, block), 0
	return true
}

func (c *conn) reclaim() {
	if len(c.lease.blocks) > 0 {
		c.peerRead = c.peer.read.Load()
		c.t.pool.reclaim(&c.lease, c.peerRead, c.written)
	}
}
