package verbs

import (
	"crypto/rand"
	"errors"
	"slices"

	"portals/nal"
	"portals/nal/link"
	"portals/nal/verbs/ibv"
)

// The initiator of a long message registers its bytes for that message alone, and
// offers their keys. The target matches, registers the matched bytes for its own
// device only, and reads or writes. Nothing stays registered, so no change to the
// address space can make a registration stale.
const (
	// minPiece is the mean length of segment below which copying is taken to be
	// cheaper than registering.
	minPiece = 64 << 10
	// A connection has at most maxRDMAs requests of maxRDMA bytes outstanding, which
	// bounds how long a short message waits behind them.
	maxRDMAs = 4
	maxRDMA  = 256 << 10

	// An offer is a list of extents: address, length and key.
	extentSize = 20
	// A registration's address keeps these bits of the real one, so that the device
	// can use huge pages.
	alignment = 2<<20 - 1
)

var _ [nal.MaxDescription - nal.MaxSegments*extentSize]struct{}

var (
	errRevoked    = errors.New("a transfer was cancelled while the device was moving it")
	errForkUnsafe = errors.New("this kernel does not protect registered memory from fork; " +
		"use Linux 5.12 or later, or set RDMAV_FORK_SAFE=1")
)

// extent is a run of registered bytes, as a device addresses it.
type extent struct {
	address, length uint64
	key             uint32
}

func (e extent) append(offer []byte) []byte {
	return le.AppendUint32(le.AppendUint64(le.AppendUint64(offer, e.address), e.length), e.key)
}

// advance drops n bytes, at most all, from the first of extents.
func advance(extents []extent, n uint64) []extent {
	extents[0].address += n
	if extents[0].length -= n; extents[0].length == 0 {
		return extents[1:]
	}
	return extents
}

// move is one end of a transfer by RDMA.
type move struct {
	t       *transport
	x       *nal.Transfer // nil once released
	regions []ibv.MR
	local   []extent // at the target, what has yet to be posted

	// At the target.
	remote      []extent
	pipe        *pipe // nil once it no longer drives the move
	outstanding int   // requests
}

// channel is a link that is also a nal.Direct.
type channel struct {
	*link.Link
	t *transport
}

// secretAddress returns where a device is to see the memory at base. Keys are easily
// guessed and soon reused. With this as well, another peer or a late request finds nothing.
func secretAddress(base uintptr) uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // it never fails
	return le.Uint64(b[:])>>2&^alignment | uint64(base)&alignment
}

// pin registers x.Region, or returns nil if it is to go in data frames, which also
// tell a hole from memory that only cannot be pinned.
func (t *transport) pin(x *nal.Transfer, access uint32) *move {
	count := uint64(0)
	for range x.Region.Segments() {
		count++
	}
	if count*minPiece > x.Region.Len() {
		return nil
	}
	if !t.q.forkSafe {
		t.warn("copying long messages", errForkUnsafe)
		return nil
	}
	if x.Sending && !x.Region.Readable() { // the kernel may pin a source whatever its protection
		return nil
	}
	m := &move{t: t, x: x}
	for s := range x.Region.Segments() {
		address := secretAddress(s.Base)
		region, err := t.q.pd.Register(s, address, access)
		if err != nil {
			if m.unpin(); lacksMemory(err) {
				t.warn("copying long messages", explain(err))
			}
			return nil
		}
		key := region.LocalKey()
		if x.Initiator {
			key = region.RemoteKey()
		}
		m.regions, m.local = append(m.regions, region), append(m.local, extent{address, s.Len, key})
	}
	x.State, t.moves[m] = m, struct{}{}
	return m
}

func (m *move) unpin() {
	for _, region := range m.regions {
		region.Close()
	}
	m.regions = nil
	delete(m.t.moves, m)
}

// Offer is nal.Direct's.
func (c *channel) Offer(x *nal.Transfer) (offer []byte) {
	if !c.MayOffer() {
		return nil
	}
	access := uint32(ibv.LocalWrite | ibv.RemoteWrite)
	if x.Sending {
		access = ibv.RemoteRead
	}
	if m := c.t.pin(x, access); m != nil {
		for _, e := range m.local {
			offer = e.append(offer)
		}
	}
	return offer
}

// parseOffer returns the extents of the first length bytes, or nil if there are not that many.
func parseOffer(offer []byte, length uint64) (extents []extent) {
	for ; length > 0; offer = offer[extentSize:] {
		if len(offer) < extentSize || le.Uint64(offer[8:]) == 0 {
			return nil
		}
		e := extent{le.Uint64(offer), min(le.Uint64(offer[8:]), length), le.Uint32(offer[16:])}
		extents, length = append(extents, e), length-e.length
	}
	return extents
}

// Accept is nal.Direct's. The initiator has no part to play, so it gets no grant.
func (c *channel) Accept(x *nal.Transfer, offer []byte) ([]byte, bool) {
	p, _ := c.Pipe().(*pipe)
	remote := parseOffer(offer, x.Region.Len())
	if p == nil || remote == nil {
		return nil, false
	}
	access := uint32(ibv.LocalWrite)
	if x.Sending {
		access = 0
	}
	m := c.t.pin(x, access)
	if m == nil {
		return nil, false
	}
	m.remote, m.pipe, p.moves = remote, p, append(p.moves, m)
	p.pump()
	return nil, true
}

// Join is nal.Direct's.
func (*channel) Join(*nal.Transfer, []byte) bool { return false }

// Revoke is nal.Direct's. Either way it costs the connection if the device is in the
// middle of the transfer: at the initiator, because the target's next request fails.
func (*channel) Revoke(x *nal.Transfer) bool {
	m := x.State.(*move)
	if m.pipe != nil && m.outstanding > 0 {
		m.pipe.conn.Break(errRevoked)
	}
	m.unpin()
	return true
}

// Release is nal.Direct's.
func (*channel) Release(x *nal.Transfer) {
	m := x.State.(*move)
	if p := m.pipe; p != nil {
		i := slices.Index(p.moves, m)
		p.moves = slices.Delete(p.moves, i, i+1)
	}
	m.unpin()
	m.x, m.pipe = nil, nil
}

// pump posts the next requests of the moves. Each is cut wherever either side is,
// so that it has one SGE.
func (p *pipe) pump() {
	if p.state != up {
		return
	}
	defer p.post()
	for _, m := range p.moves {
		for len(m.local) > 0 {
			if p.rdmas == maxRDMAs {
				return
			}
			if !p.hasRoom(true) {
				p.block()
				return
			}
			local, remote := m.local[0], m.remote[0]
			n := min(local.length, remote.length, maxRDMA)
			opcode := uint32(ibv.OpRead)
			if m.x.Sending {
				opcode = ibv.OpWrite
			}
			wr := p.add(opcode, ibv.SGE{Addr: local.address, Length: uint32(n), Key: local.key}, work{move: m})
			wr.Remote, wr.Key = remote.address, remote.key
			m.local, m.remote = advance(m.local, n), advance(m.remote, n)
			m.outstanding++
			if p.rdmas++; p.rdmas == maxRDMAs/2 {
				wr.Flags = ibv.Signalled // so that more are posted while the other half moves
			}
		}
	}
}

// finishMoves ends the moves whose requests have all completed.
func (p *pipe) finishMoves() {
	for len(p.moves) > 0 && len(p.moves[0].local) == 0 && p.moves[0].outstanding == 0 {
		p.moves[0].x.Moved(nal.OK) // which releases it
	}
}

// abandonMoves has a lost connection's moves start again in data frames. Nothing
// tells how far they got, or whether the fault was in their keys.
func (p *pipe) abandonMoves() {
	for _, m := range p.moves {
		m.pipe = nil
		p.t.later(func() {
			if m.x != nil {
				m.x.Fallback()
			}
		})
	}
	p.moves = nil
}
