package route

import (
	"portals/nal"
	"portals/nal/link"
	"portals/nal/mem"
	"portals/nal/sys"
)

// end is a tunnel as a link.Pipe.
//
// It keeps at most a window of bytes in the tunnel, which is the least credit of the
// gateways on the path. So a gateway can take every frame, and one stalled tunnel
// never blocks a hop that others share.
type end struct {
	r       *Relay
	side    *side
	leg     *leg
	conn    *link.Conn
	path    []nal.Addr // from here to the peer
	heardAt sys.Time
	segment [1]mem.Segment

	// In bytes, counting each frame's header.
	window             uint64 // zero until the tunnel is open
	sent, sentTaken    uint64
	taken, takenAsTold uint64
}

// dial is link.Config's.
func (r *Relay) dial(s *side, c *link.Conn) (link.Pipe, error) {
	e := &end{r: r, side: s, conn: c, heardAt: r.now}
	e.leg = &leg{
		legName: newLegName(), ends: ends{s.Host.Addr, c.Peer()}, owner: e, window: MaxCredit,
	}
	if d := r.table.find(c.Peer()); d.side != nil || !r.start(e.leg, d) {
		return nil, &link.Refusal{Cause: errNoRoute} // the peer dialled first, and may do so again
	}
	return e, nil
}

func (r *Relay) acceptEnd(s *side, l *leg, window uint32, passed path) {
	e := &end{r: r, side: s, leg: l, path: passed.seenFrom(false), window: uint64(window), heardAt: r.now}
	l.owner = e
	l.send(&frame{op: opOpened, window: window}, mem.Of(passed))
	e.conn = s.links.Accept(e)
}

func (e *end) receive(l *leg, f *frame, payload []byte) {
	e.heardAt = e.r.now
	switch f.op {
	case opOpened:
		e.window, e.path = uint64(f.window), path(payload).seenFrom(true)
		e.conn.Writable()
	case opTaken:
		e.sentTaken = min(f.taken, e.sent)
		e.conn.Writable()
	default:
		if e.taken += nal.HeaderSize + uint64(len(payload)); e.taken-e.takenAsTold >= e.window/4 {
			e.takenAsTold = e.taken
			l.send(&frame{op: opTaken, taken: e.taken}, mem.Region{})
		}
		e.side.links.SetTime(sys.Now())
		e.conn.Receive(payload)
	}
}

func (e *end) resume(*leg) { e.conn.Writable() }

func (e *end) ended(_ *leg, v verdict) { e.conn.Break(v.cause()) }

// Push implements link.Pipe.
func (e *end) Push() {
	for !e.leg.closed && e.sent-e.sentTaken < e.window {
		most := min(maxData, e.window-(e.sent-e.sentTaken))
		list := e.conn.Gather(e.segment[:0], most)
		if len(list) == 0 || !e.leg.mayWrite() {
			return
		}
		n := min(list[0].Len, most)
		if !e.leg.send(&frame{op: opData}, mem.At(list[0].Base, n)) {
			e.conn.Fault()
			return
		}
		e.sent += nal.HeaderSize + n
		e.conn.Advance(int(n))
	}
}

// Close implements link.Pipe.
func (e *end) Close(orderly bool) {
	if orderly {
		e.leg.close(verdict{reason: fine})
		return
	}
	if !e.leg.closed && e.r.now-e.heardAt >= e.r.timeout/4 { // the gateway may be well, and cut off on its other side
		e.r.shun(e.leg)
	}
	e.leg.close(verdict{reason: reset})
}
