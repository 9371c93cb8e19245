package nal

import "portals/nal/mem"

// Respond answers the short request h with r, and with data if it fetches any. It
// reports false, and sends nothing, if data is inaccessible.
func (s *Session) Respond(h *Header, r Result, data mem.Region) bool {
	return s.tell(KindResponse, h.Cookie, r, data)
}

func (s *Session) receiveRequest(h *Header, payload []byte) error {
	if h.WantsResponse() && s.control.Len() > 0 && s.control.Size() > maxOwed {
		return violation(h, "more requests outstanding than allowed")
	}
	if h.Flags&FlagLong != 0 {
		return s.receiveLong(h, payload)
	}
	// A swap's payload also holds an operand, which the engine checks.
	carried, limit := h.Length, s.limits.Eager
	switch h.Kind {
	case KindGet:
		carried = 0
	case KindPut:
		limit = max(limit, s.limits.Lone)
	}
	if n := uint64(len(payload)); h.Length > limit || n < carried || n > carried && h.Kind != KindSwap ||
		h.Kind.Fetches() && !h.WantsResponse() {
		return violation(h, "a malformed request")
	}
	s.host.Sink.Deliver(s, h, payload)
	return nil
}

func (s *Session) receiveLong(h *Header, offer []byte) error {
	if h.Kind > KindGet || !h.WantsResponse() || len(s.inbound) == MaxLong || s.inbound[uint32(h.Cookie)] != nil {
		return violation(h, "a malformed long request, or too many")
	}
	x := s.newTransfer(h, false)
	x.result = s.host.Sink.Parse(s, h, x)
	if x.result.Fail != OK {
		s.Respond(h, x.result, mem.Region{})
		s.freeTransfer(x)
		return nil
	}
	if s.inbound == nil {
		s.inbound = make(map[uint32]*Transfer)
	}
	s.inbound[uint32(x.cookie)] = x
	if x.Region.Len() == 0 {
		s.finish(x, OK)
		return nil
	}
	if h.Flags&FlagDirect != 0 && s.direct != nil {
		var description []byte
		if description, x.direct = s.direct.Accept(x, offer); x.direct {
			if description != nil {
				grant := x.result
				grant.Flags |= FlagDirect
				s.tell(KindGrant, x.cookie, grant, mem.Of(description))
			}
			return nil
		}
	}
	s.grantStream(x)
	return nil
}

// grantStream has x moved in data frames.
func (s *Session) grantStream(x *Transfer) {
	s.tell(KindGrant, x.cookie, x.result, mem.Region{})
	s.startStream(x)
}

func (s *Session) receiveDone(h *Header) error {
	fail := Fail(h.Op)
	x := s.inbound[uint32(h.Cookie)]
	switch {
	case x == nil: // the response is on its way
	case fail > Segv || fail == OK && (!x.Sending || x.moved != x.Region.Len()):
		return violation(h, "done ahead of the data")
	case x.direct: // it learns by itself that it was revoked, or falls back
		x.abandoned = fail
	default:
		s.finish(x, fail)
	}
	return nil
}

// finish ends a long request at the target.
func (s *Session) finish(x *Transfer, fail Fail) {
	r := x.result
	if fail != OK {
		s.stopStream(x)
		r = Result{Fail: fail}
	}
	delete(s.inbound, uint32(x.cookie))
	s.tell(KindResponse, x.cookie, r, mem.Region{})
	s.releaseDirect(x)
	s.host.Sink.Finalize(x, fail)
	s.freeTransfer(x)
}
