package nal

// Gate names a portal of one kind of NI.
type Gate uint32

// MakeGate returns the gate for a portal of the NI whose kind is in ni.
func MakeGate(ni Flags, portal uint16) Gate { return Gate(ni&FlagsNI)<<16 | Gate(portal) }

// Refused says that the request h was refused because its portal is disabled.
func (s *Session) Refused(h *Header) {
	s.refused = append(s.refused[:0], MakeGate(h.Flags, h.Portal))
}

// Reopened says that a portal has been enabled.
func (h *Host) Reopened(ni Flags, portal uint16) {
	for s := range h.Sessions {
		if len(s.refused) > 0 && s.refused[0] == MakeGate(ni, portal) {
			s.refused = nil
		}
	}
}
