package route

import (
	"errors"
	"fmt"
	"syscall"

	"portals/nal"
	"portals/nal/mem"
)

// hop is a direct session with a neighbour, and the legs that share it.
type hop struct {
	r       *Relay
	side    *side
	session *nal.Session
	gateway *gateway // the neighbour, if a route names it
	next    int      // the carrier to try if this one does not reach it
	heard   bool     // a relay frame has come
	legs    map[legName]*leg
	waiting []*leg // for room, in turn
	busy    bool   // it is in r.busy
}

func (r *Relay) hopOf(s *side, session *nal.Session) *hop {
	h := r.hops[session]
	if h == nil {
		h = &hop{r: r, side: s, session: session, gateway: r.table.gateways[session.Peer], legs: map[legName]*leg{}}
		r.hops[session] = h
		if known := s.byPeer[session.Peer]; known == nil || !known.heard {
			s.byPeer[session.Peer] = h
		}
	}
	return h
}

// hopTo returns the hop to a neighbour, or else starts one on a carrier from number
// first on. It returns nil if none is left.
func (r *Relay) hopTo(s *side, peer nal.Addr, first int) *hop {
	if h := s.byPeer[peer]; h != nil {
		return h
	}
	for i := first; i < len(s.Carriers); i++ {
		if session, err := s.Carriers[i].Connect(peer); err == nil {
			h := r.hopOf(s, session)
			h.next = i + 1
			return h
		}
	}
	return nil
}

// send reports false if payload is inaccessible.
func (h *hop) send(f *frame, payload mem.Region) bool {
	h.r.wrote, h.r.scratch = true, f.header()
	return h.session.Relay(&h.r.scratch, payload)
}

func (h *hop) hasRoom() bool { return !h.session.Blocked() }

// takeTurns lets the waiting legs send a frame each, for as long as there is room.
func (h *hop) takeTurns() {
	for len(h.waiting) > 0 && h.hasRoom() {
		l := h.waiting[0]
		h.waiting[0], h.waiting = nil, h.waiting[1:]
		if l.waiting = false; !l.closed {
			l.turn = true
			l.owner.resume(l)
			l.turn = false
		}
	}
}

var errFrame = fmt.Errorf("%w: a malformed relay frame", nal.ErrProtocol)

// receive acts on a neighbour's frame. The neighbour has proven the key.
func (r *Relay) receive(s *side, session *nal.Session, header *nal.Header, payload []byte) error {
	f := frameOf(header)
	opening := f.op == opOpen || f.op == opOpened
	if name := session.NAL(); name == Name || name == "shm" || f.op > opHealth || len(payload) > maxData ||
		opening && (!path(payload).valid() || f.window < MinCredit) {
		return errFrame
	}
	h := r.hopOf(s, session)
	if h.heard = true; h.gateway != nil {
		h.gateway.missed = 0
	}
	if f.op == opDeclined {
		f.op, f.backward, f.verdict = opClose, true, verdict{declined, session.Peer}
		h.gateway.setUp(false)
	}
	switch l := h.legs[legName{f.id, f.backward}]; {
	case f.op == opCheck:
		h.send(&frame{op: opHealth, reason: r.refusal()}, mem.Region{})
	case f.op == opHealth:
		h.gateway.setUp(f.reason == fine)
	case f.op == opOpen && (l != nil || f.backward), f.op == opOpened && l != nil && l.opened:
		return errFrame
	case f.op == opOpen:
		r.accept(h, &f, payload)
	case l == nil && f.op != opClose: // this process may have restarted
		h.send(&frame{op: opClose, id: f.id, backward: !f.backward, reason: broken}, mem.Region{})
	case l == nil:
	case f.op == opClose:
		l.lose(f.verdict)
	case !l.opened && f.op != opOpened:
		return errFrame
	default:
		l.opened = true
		l.owner.receive(l, &f, payload)
	}
	return nil
}

// accept acts on opOpen.
func (r *Relay) accept(h *hop, f *frame, passed path) {
	l := &leg{id: f.id, ends: f.ends, opened: true}
	l.join(h)
	if s := r.sideAt(f.target); s != nil {
		r.acceptEnd(s, l, f.window, passed)
	} else if why := r.forward(l, f.window, passed); why != fine {
		l.close(verdict{why, h.side.Host.Addr})
	}
}

// failed follows the end of the hop's session.
func (h *hop) failed() {
	r, peer, cause := h.r, h.session.Peer, h.session.Cause()
	delete(r.hops, h.session)
	if h.side.byPeer[peer] == h {
		delete(h.side.byPeer, peer)
	}
	if !h.heard && errors.Is(cause, nal.ErrUnreachable) {
		if next := r.hopTo(h.side, peer, h.next); next != nil {
			for _, l := range h.legs {
				l.open(next)
			}
			if h.gateway != nil {
				next.send(&frame{op: opCheck}, mem.Region{})
			}
			return
		}
	}
	v := verdict{broken, peer}
	switch {
	case errors.Is(cause, nal.ErrWrongKey):
		v.reason = wrongKey
	case h.heard:
	case errors.Is(cause, syscall.ECONNREFUSED) && h.gateway == nil:
		v.reason = nobody
	case errors.Is(cause, nal.ErrUnreachable):
		v.reason = unreachable
	}
	h.gateway.setUp(false)
	for _, l := range h.legs {
		l.lose(v)
	}
}
