package nal

import "portals/nal/mem"

// RelayDeclined is the Op with which a process that has no routes sends a relay
// frame's header back. Package route gives the other values their meaning.
const RelayDeclined = 0

// Relay sends a KindRelay frame, now or when there is room, and reports false if
// payload is inaccessible. The caller sends no bulk while the session is Blocked.
func (s *Session) Relay(h *Header, payload mem.Region) bool { return s.post(h, payload) }

func (s *Session) receiveRelay(h *Header, payload []byte) error {
	switch {
	case s.control.Size() > maxOwed:
		return violation(h, "more answers outstanding than allowed")
	case s.host.Relayed != nil:
		return s.host.Relayed(s, h, payload)
	case h.Op != RelayDeclined:
		s.scratch = Header{Kind: KindRelay, Op: RelayDeclined, MatchBits: h.MatchBits}
		s.post(&s.scratch, mem.Region{})
	}
	return nil
}
