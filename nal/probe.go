package nal

import "portals/nal/mem"

// NewProbe returns a message that the peer's session answers by itself, so that the
// peer's NIs see nothing of it.
func NewProbe() *Msg { return &Msg{Kind: KindProbe, Flags: FlagRespond} }

func (s *Session) receiveProbe(h *Header) error {
	if s.control.Size() > maxOwed {
		return violation(h, "more requests outstanding than allowed")
	}
	s.Respond(h, Result{}, mem.Region{})
	return nil
}

// Load describes what a session has under way.
type Load struct {
	Awaiting    int    `json:"awaiting_response"`
	Arriving    int    `json:"arriving"`     // long messages from the peer
	QueuedBytes uint64 `json:"queued_bytes"` // waiting for room in the channel
	CreditUsed  uint64 `json:"credit_used"`
	Credit      uint64 `json:"credit"` // zero for a channel that has none, or is not up yet
}

// Load returns what the session has under way.
func (s *Session) Load() Load {
	load := Load{
		Awaiting: len(s.pending) - len(s.freeCalls), Arriving: len(s.inbound),
		QueuedBytes: s.backlog.weight + uint64(s.control.Size()),
	}
	channel := s.channel
	if t, ok := channel.(tracedChannel); ok {
		channel = t.Channel
	}
	if c, ok := channel.(interface{ Credit() (used, limit uint64) }); ok {
		load.CreditUsed, load.Credit = c.Credit()
	}
	return load
}
