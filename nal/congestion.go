package nal

import "portals/nal/mem"

// The congestion map. A target tells a remote peer which of the portals that it
// uses are disabled, and when they reopen. Meanwhile the peer offers its puts to
// them as long messages, header first, so that no payload travels in vain. The map
// may be out of date: it only saves bytes, and the target still decides.

// minWithheld is the shortest payload that is worth a round trip to save.
const minWithheld = 1 << 10

// The values of Op in a KindGate frame.
const (
	gateOpen = iota
	gateShut
)

// gate names a portal of one kind of NI.
type gate struct {
	ni     Flags
	portal uint16
}

func (h *Header) gate() gate { return gate{h.Flags & FlagsNI, h.Portal} }

type congestion struct {
	told map[gate]bool // as target: what the peer has been told is disabled
	shut map[gate]bool // as initiator: what we have been told

	// withheld counts the puts in flight that were offered so. Their data lands
	// late, so short requests wait for them, to take effect in the order sent.
	withheld int
}

// Refused says that the request h was refused because its portal is disabled.
func (s *Session) Refused(h *Header) {
	g := h.gate()
	if !s.limits.Remote || s.told[g] || s.control.Len() > 0 { // news for a peer that does not read must not pile up
		return
	}
	if s.told == nil {
		s.told = make(map[gate]bool)
	}
	s.told[g] = true
	s.announce(g, gateShut)
}

// Reopened says that a portal has been enabled. The caller then flushes the transports.
func (h *Host) Reopened(ni Flags, portal uint16) {
	g := gate{ni & FlagsNI, portal}
	for s := range h.Sessions {
		if s.told[g] {
			delete(s.told, g)
			s.announce(g, gateOpen)
		}
	}
}

func (s *Session) announce(g gate, state uint8) {
	s.post(&Header{Kind: KindGate, Flags: g.ni, Portal: g.portal, Op: state}, mem.Region{})
}

func (s *Session) receiveGate(h *Header) {
	if h.Op == gateOpen {
		delete(s.shut, h.gate())
		return
	}
	if s.shut == nil {
		s.shut = make(map[gate]bool)
	}
	s.shut[h.gate()] = true
}

// withholds reports whether the short request h is to go without its payload.
func (s *Session) withholds(h *Header) bool {
	return len(s.shut) > 0 && h.Kind == KindPut && h.Length >= minWithheld && h.Flags&FlagUnreliable == 0 && s.shut[h.gate()]
}
