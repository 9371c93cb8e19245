package link

import (
	"slices"
	"sort"

	"portals/nal"
	"portals/nal/mem"
)

// Blocks come in two sizes, so that a peer with little in flight costs little.
const (
	smallBlock = 8 << 10
	largeBlock = 128 << 10
	keptBlocks = 64 // of each size, for reuse
)

// block is memory for frames.
type block struct {
	bytes []byte // the length is what has been used
	refs  int    // pieces in it
}

// blockPool recycles blocks among an endpoint's links, most recently used first.
type blockPool struct{ small, large []*block }

func (p *blockPool) list(size int) (*[]*block, int) {
	if size <= smallBlock {
		return &p.small, smallBlock
	}
	return &p.large, largeBlock
}

// get returns an empty block with room for size bytes, at most largeBlock.
func (p *blockPool) get(size int) *block {
	list, size := p.list(size)
	last := len(*list) - 1
	if last < 0 {
		return &block{bytes: make([]byte, 0, size)}
	}
	b := (*list)[last]
	(*list)[last], *list = nil, (*list)[:last]
	return b
}

func (p *blockPool) put(b *block) {
	if list, size := p.list(cap(b.bytes)); size == cap(b.bytes) && len(*list) < keptBlocks {
		b.bytes = b.bytes[:0]
		*list = append(*list, b)
	}
}

// piece is a run of the outgoing stream.
type piece struct {
	end   uint64 // the offset that follows it
	data  mem.Region
	block *block  // nil if data is the user's
	owner message // if so
}

// message names a long message by the frame with which the peer ends it.
type message struct {
	end    nal.Kind
	cookie uint16
}

func (p *piece) start() uint64 { return p.end - p.data.Len() }

// sendLog holds the outgoing stream from the first unacknowledged byte on.
type sendLog struct {
	pool       *blockPool
	start, end uint64
	lentEnd    uint64 // where the last lent piece ends
	pieces     []piece
	tail       *block // the block being filled
}

func (g *sendLog) size() uint64 { return g.end - g.start }

// reserve returns room for the next n bytes, which commit then adds.
func (g *sendLog) reserve(n int) []byte {
	if g.tail == nil || cap(g.tail.bytes)-len(g.tail.bytes) < n {
		g.tail = g.pool.get(n + int(min(g.size(), smallBlock)))
	}
	used := len(g.tail.bytes)
	return g.tail.bytes[used : used+n]
}

func (g *sendLog) commit(n int) {
	b, used := g.tail, len(g.tail.bytes)
	b.bytes = b.bytes[:used+n]
	g.end += uint64(n)
	if last := len(g.pieces) - 1; last >= 0 && g.pieces[last].block == b {
		p := &g.pieces[last]
		p.end, p.data = g.end, p.data.Slice(0, p.data.Len()+uint64(n))
		return
	}
	b.refs++
	g.pieces = append(g.pieces, piece{end: g.end, data: mem.Of(b.bytes[used:]), block: b})
}

// lend adds the payload of the data frame h, which stays where it is.
func (g *sendLog) lend(h *nal.Header, r mem.Region) {
	owner := message{nal.KindResponse, h.Cookie}
	if h.Kind == nal.KindGetData {
		owner.end = nal.KindDone
	}
	g.end += r.Len()
	g.pieces, g.lentEnd = append(g.pieces, piece{end: g.end, data: r, owner: owner}), g.end
}

// belies reports whether the peer's h says that data has arrived which is still lent.
func (g *sendLog) belies(h *nal.Header) bool {
	return g.lentEnd > g.start && nal.Fail(h.Op) == nal.OK &&
		slices.ContainsFunc(g.pieces, func(p piece) bool { return p.block == nil && p.owner == message{h.Kind, h.Cookie} })
}

func (g *sendLog) release(b *block) {
	if b == nil {
		return
	}
	if b.refs--; b.refs == 0 {
		if b == g.tail {
			g.tail = nil
		}
		g.pool.put(b)
	}
}

// trim forgets the bytes before offset.
func (g *sendLog) trim(offset uint64) {
	g.start = offset
	n := 0
	for ; n < len(g.pieces) && g.pieces[n].end <= offset; n++ {
		g.release(g.pieces[n].block)
	}
	if n > 0 {
		kept := copy(g.pieces, g.pieces[n:])
		clear(g.pieces[kept:])
		g.pieces = g.pieces[:kept]
	}
}

// isolate moves what is left of the lent pieces, or of all, to memory of just their
// size. It reports false if one is inaccessible, whose frame it then makes void.
func (g *sendLog) isolate(all bool) (whole bool) {
	whole = true
	for i := range g.pieces {
		p := &g.pieces[i]
		if p.block != nil && !all {
			continue
		}
		rest := p.from(g.start)
		own := &block{bytes: make([]byte, rest.Len()), refs: 1}
		if !rest.Load(own.bytes) {
			whole = false
			g.makeVoid(i)
		}
		g.release(p.block)
		p.data, p.block = mem.Of(own.bytes), own
	}
	return whole
}

// makeVoid sets flagVoid in the head that precedes lent piece number i. It is gone only
// if the peer has acknowledged part of a frame, which no correct one does.
func (g *sendLog) makeVoid(i int) {
	if i == 0 || g.pieces[i-1].data.Len() < headSize {
		return
	}
	before := g.pieces[i-1].data
	head := (*[headSize]byte)(mem.Segment{Base: before.Base(), Len: before.Len()}.Bytes()[before.Len()-headSize:])
	var v envelope
	var h nal.Header
	if v.decode(head, &h) {
		v.flags |= flagVoid
		v.encode(head, &h)
	}
}

// from returns the part of p at or after offset.
func (p *piece) from(offset uint64) mem.Region {
	skip := max(offset, p.start()) - p.start()
	return p.data.Slice(skip, p.data.Len()-skip)
}

// after returns the pieces that end after offset.
func (g *sendLog) after(offset uint64) []piece {
	return g.pieces[sort.Search(len(g.pieces), func(i int) bool { return g.pieces[i].end > offset }):]
}

// gather appends up to most bytes from offset on to list, within its capacity.
func (g *sendLog) gather(list []mem.Segment, offset, most uint64) []mem.Segment {
	for _, p := range g.after(offset) {
		for s := range p.from(offset).Segments() {
			if len(list) == cap(list) || most == 0 {
				return list
			}
			s.Len = min(s.Len, most)
			most -= s.Len
			list = append(list, s)
		}
	}
	return list
}

// read fills dst from offset on, and reports false if lent memory is inaccessible.
func (g *sendLog) read(dst []byte, offset uint64) bool {
	for _, p := range g.after(offset) {
		if len(dst) == 0 {
			break
		}
		r := p.from(offset)
		n := min(r.Len(), uint64(len(dst)))
		if !r.Slice(0, n).Load(dst) {
			return false
		}
		dst = dst[n:]
	}
	return true
}
