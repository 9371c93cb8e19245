package route

import (
	"crypto/rand"
	"encoding/binary"
	"slices"

	"portals/nal/mem"
)

// owner is what a leg belongs to: an end of its tunnel, or a gateway's crossing.
type owner interface {
	// receive takes opOpened, opData or opTaken, and keeps neither argument.
	receive(l *leg, f *frame, payload []byte)
	// resume says that it is l's turn to send.
	resume(l *leg)
	// ended says that l has been closed by somebody else.
	ended(l *leg, v verdict)
}

type legName struct {
	id      uint64
	outward bool // this process opened it
}

// newLegName names an outward leg. A gateway does not pass on the id that it was given,
// which could clash on a hop that others share.
func newLegName() legName {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it never fails
	return legName{binary.LittleEndian.Uint64(id[:]), true}
}

// leg is a tunnel's part of one hop.
type leg struct {
	legName
	ends
	hop    *hop
	owner  owner
	opened bool
	closed bool

	waiting, turn bool

	// Of an outward leg.
	window   uint32
	passed   path       // at a gateway, all but the way out
	gateways []*gateway // those of its route, if it has one
	untried  []*gateway
	hopeful  bool // one that refused it may not do so again
}

func (l *leg) join(h *hop) { l.hop, h.legs[l.legName] = h, l }

func (l *leg) send(f *frame, payload mem.Region) bool {
	f.id, f.backward = l.id, !l.outward
	return l.hop.send(f, payload)
}

// mayWrite reports whether the leg can send a frame of bulk. If not, its owner is
// resumed when it can.
func (l *leg) mayWrite() bool {
	h := l.hop
	if h.hasRoom() && (l.turn || len(h.waiting) == 0) {
		l.turn = false
		return true
	}
	if !l.waiting {
		l.waiting, h.waiting = true, append(h.waiting, l)
	}
	if !h.busy {
		h.busy, h.r.busy = true, append(h.r.busy, h)
	}
	return false
}

// start opens an outward leg towards d, and reports whether there was a way to.
func (r *Relay) start(l *leg, d destination) bool {
	if d.side != nil {
		h := r.hopTo(d.side, l.target, 0)
		if h != nil {
			l.open(h)
		}
		return h != nil
	}
	l.gateways, l.untried = d.gateways, r.rank(l.ends, d.gateways)
	r.watch()
	return l.tryNext(r)
}

// tryNext opens the leg at the best gateway that has not refused it, if there is one.
func (l *leg) tryNext(r *Relay) bool {
	for len(l.untried) > 0 {
		g := l.untried[0]
		l.untried = l.untried[1:]
		if h := r.hopTo(g.side, g.addr, 0); h != nil {
			l.open(h)
			return true
		}
	}
	return false
}

func (l *leg) open(h *hop) {
	l.join(h)
	passed := l.passed
	if len(passed) > 0 {
		passed = passed.with(h.side.Host.Addr)
	}
	l.send(&frame{op: opOpen, ends: l.ends, window: l.window}, mem.Of(passed))
}

// lose acts on the leg's being closed from the other side, or with its hop.
func (l *leg) lose(v verdict) {
	h := l.hop
	delete(h.legs, l.legName)
	if !l.opened && v.reason != nobody {
		if l.hopeful = l.hopeful || v.reason == broken; h.heard && v.reason != broken && v.reason != draining {
			h.r.shun(l)
		}
		if l.tryNext(h.r) {
			return
		}
		if l.hopeful {
			v.reason = broken
		}
	}
	l.forget()
	l.owner.ended(l, v)
}

// close ends the leg, and tells the other side.
func (l *leg) close(v verdict) {
	if !l.closed {
		l.forget()
		l.send(&frame{op: opClose, verdict: v}, mem.Region{})
	}
}

func (l *leg) forget() {
	l.closed = true
	delete(l.hop.legs, l.legName)
	if l.waiting {
		l.hop.waiting = slices.DeleteFunc(l.hop.waiting, func(other *leg) bool { return other == l })
	}
}
