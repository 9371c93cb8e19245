package nal

import "portals/nal/mem"

// call is a request that awaits its response.
type call struct {
	busy       bool
	msg        *Msg      // nil once it has completed ahead of the response
	transfer   *Transfer // for a long request
	fetchBytes uint64
	withheld   bool // it is long only because of the congestion map
}

// Inject sends a short request that wants no response, if it can go at once. After
// Full the caller falls back on Send.
func (s *Session) Inject(h *Header, payload mem.Region) Outcome {
	if s.backlog.head != nil || s.failure != nil || h.Length > s.limits.Eager || s.withheld > 0 || s.withholds(h) {
		return Full
	}
	outcome := s.channel.Write(h, payload)
	if outcome == Written {
		s.used = true
	}
	return outcome
}

// Clear returns the channel, if until the next call to the session any request of up
// to longest bytes that wants no response can be written straight to it. Otherwise it returns nil.
func (s *Session) Clear() (channel Channel, longest uint64) {
	if s.backlog.head != nil || s.failure != nil || s.withheld > 0 || len(s.shut) > 0 || !s.used || s.host.tracing {
		return nil, 0
	}
	return s.channel, s.limits.Eager
}

// Send takes m, and reports whether it had to be queued, or its short payload kept back.
// Sink.Complete is called
// for it exactly once, perhaps before Send returns. m.Flags has FlagRespond if the
// caller needs the target's verdict. Until the next call to the session, the caller
// may point the Source of a queued message at a copy.
func (s *Session) Send(m *Msg) (queued bool) {
	if s.failure != nil {
		s.host.Sink.Complete(m, Result{Fail: Undeliverable})
		return false
	}
	if m.Length > s.limits.Eager && m.Flags&FlagUnreliable != 0 && s.limits.Lossy {
		s.lose(m, DropOversized)
		return false
	}
	if s.backlog.head == nil && s.control.Len() == 0 {
		if outcome, how := s.write(m); outcome != Full {
			s.written(m, outcome, how)
			return how == asWithheld
		}
	}
	s.backlog.push(m)
	return true
}

// Backlog returns a bound on the bytes of memory that queued requests take.
func (s *Session) Backlog() uint64 { return s.backlog.weight }

func (s *Session) sendBacklog() {
	for s.backlog.head != nil {
		outcome, how := s.write(s.backlog.head)
		if outcome == Full {
			return
		}
		s.written(s.backlog.pop(), outcome, how)
	}
}

// form is how a request travels.
type form uint8

const (
	asShort    form = iota // with its payload
	asLong                 // as a header alone
	asWithheld             // likewise, but only because of the congestion map
)

// goesAlone reports whether m, which is past the eager limit, travels with its payload all the same.
func (s *Session) goesAlone(m *Msg) bool {
	return m.Length <= s.limits.Lone && m.Kind == KindPut && m.Flags&FlagUnreliable == 0 &&
		s.longCalls == 0 && len(s.shut) == 0 && s.idler.Idle()
}

// write tries to put m's request in the channel, and records the call.
func (s *Session) write(m *Msg) (Outcome, form) {
	switch {
	case m.Length > s.limits.Eager && !s.goesAlone(m):
		return s.writeCall(call{busy: true, msg: m}, true), asLong
	case s.withholds(&m.Header):
		return s.writeCall(call{busy: true, msg: m, withheld: true}, true), asWithheld
	case s.withheld > 0:
		return Full, asShort
	case m.WantsResponse():
		return s.writeCall(call{busy: true, msg: m}, false), asShort
	}
	return s.channel.Write(&m.Header, m.Source), asShort
}

func (s *Session) writeCall(c call, long bool) Outcome {
	m := c.msg
	if !long && m.Kind.Fetches() {
		c.fetchBytes = m.Length
	}
	if s.fetchBytes+c.fetchBytes > maxFetchBytes || long && s.longCalls == MaxLong {
		return Full // the response that makes room resumes the session
	}
	if len(s.freeCalls) == 0 {
		if len(s.pending) == maxPending {
			return Full
		}
		s.freeCalls = append(s.freeCalls, uint16(len(s.pending)))
		s.pending = append(s.pending, call{})
	}
	last := len(s.freeCalls) - 1
	m.Cookie = s.freeCalls[last]
	s.freeCalls = s.freeCalls[:last]
	s.fetchBytes += c.fetchBytes

	h, payload := &m.Header, m.Source
	if long {
		s.longCalls++
		c.transfer, h, payload = s.offer(m)
	}
	if c.withheld {
		s.withheld++
	}
	s.pending[m.Cookie] = c
	outcome := s.channel.Write(h, payload)
	if outcome != Written {
		s.endCall(m.Cookie)
	}
	return outcome
}

// written tells the sink how far write got with m.
func (s *Session) written(m *Msg, outcome Outcome, how form) {
	if outcome == Faulted {
		s.host.Sink.Complete(m, Result{Fail: Segv})
		return
	}
	s.used = true
	switch {
	case how == asWithheld:
		s.host.Stats[PutsWithheld]++
	case how == asLong:
	case !m.WantsResponse():
		s.host.Sink.Complete(m, Result{Length: m.Length})
	case m.Kind != KindGet:
		s.host.Sink.Sent(m)
	}
}

// offer returns the transfer for a long message, and the frame that announces it.
func (s *Session) offer(m *Msg) (*Transfer, *Header, mem.Region) {
	x := s.newTransfer(&m.Header, true)
	x.Region = m.Sink
	if x.Sending {
		x.Region = m.Source
	}
	s.scratch = m.Header
	s.scratch.Flags = m.Flags&^FlagUnreliable | FlagLong | FlagRespond
	var description []byte
	if s.direct != nil {
		if description = s.direct.Offer(x); description != nil {
			x.direct = true
			s.scratch.Flags |= FlagDirect
		}
	}
	return x, &s.scratch, mem.Of(description)
}

// endCall frees a cookie, and what went with it.
func (s *Session) endCall(cookie uint16) {
	c := &s.pending[cookie]
	s.fetchBytes -= c.fetchBytes
	if c.withheld {
		s.withheld--
	}
	if c.transfer != nil {
		s.longCalls--
		s.freeTransfer(c.transfer)
	}
	*c = call{}
	s.freeCalls = append(s.freeCalls, cookie)
}

// callFor returns the call that h is about, or nil.
func (s *Session) callFor(h *Header) *call {
	if int(h.Cookie) < len(s.pending) && s.pending[h.Cookie].busy {
		return &s.pending[h.Cookie]
	}
	return nil
}

// conclude completes a call's message ahead of the response, which frees the cookie.
func (s *Session) conclude(cookie uint16, r Result) {
	c := &s.pending[cookie]
	m := c.msg
	c.msg = nil
	if c.transfer != nil {
		s.tell(KindDone, cookie, Result{Fail: r.Fail}, mem.Region{})
	}
	s.host.Sink.Complete(m, r)
}

// abandon fails a call, unless the target may still touch its memory.
func (s *Session) abandon(cookie uint16, fail Fail) bool {
	if x := s.pending[cookie].transfer; x != nil {
		if x.direct && !s.direct.Revoke(x) {
			return false
		}
		s.stopStream(x)
	}
	s.conclude(cookie, Result{Fail: fail})
	return true
}

func (s *Session) receiveGrant(h *Header, description []byte) error {
	c := s.callFor(h)
	if c == nil || c.transfer == nil {
		return violation(h, "a grant for no long request")
	}
	if c.msg == nil {
		return nil
	}
	x := c.transfer
	if h.Length == 0 || h.Length > x.Region.Len() || h.Op != uint8(OK) || x.streaming {
		return violation(h, "a grant of the wrong length, or a second one")
	}
	if c.withheld {
		x.Region = c.msg.Source // it may have been copied since
	}
	x.Region = x.Region.Slice(0, h.Length)
	x.result = h.result()
	if h.Flags&FlagDirect != 0 {
		if !x.direct || !s.direct.Join(x, description) {
			return violation(h, "a grant with a bad description")
		}
		return nil
	}
	s.releaseDirect(x) // the target has turned the offer down, or is done with it
	s.startStream(x)
	return nil
}

func (s *Session) receiveResponse(h *Header, payload []byte) error {
	c := s.callFor(h)
	if c == nil {
		return violation(h, "a response to no request")
	}
	m, x, r := c.msg, c.transfer, h.result()
	switch {
	case m == nil:
	case r.Length > m.Length || r.Fail > Segv:
		return violation(h, "a response with a bad length or verdict")
	case r.Fail != OK:
	case x != nil:
		if x.streaming && (x.moved != r.Length || x.moved != x.Region.Len()) || !x.streaming && !x.direct && r.Length > 0 {
			return violation(h, "a response ahead of the data")
		}
	case m.Kind.Fetches():
		if uint64(len(payload)) != r.Length {
			return violation(h, "a reply of the wrong length")
		}
		if !m.Sink.Slice(0, r.Length).Store(payload) {
			r = Result{Fail: Segv}
		}
	}
	if x != nil && r.Fail != OK {
		s.stopStream(x)
	}
	s.endCall(h.Cookie)
	if m != nil {
		s.host.Sink.Complete(m, r)
	}
	if s.backlog.head != nil {
		s.Resume()
	}
	return nil
}
