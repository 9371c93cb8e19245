package nal

import (
	"errors"

	"portals/nal/mem"
)

// What an initiator may have outstanding with one target. They bound the
// responses that a target ever holds for it, so a target never refuses a frame
// and two saturated peers cannot deadlock.
const (
	maxPending    = 4096    // requests that await a response
	maxFetchBytes = 1 << 20 // bytes that short fetches will bring back
	// MaxLong is the most long messages in flight from one initiator to one target.
	MaxLong = 128

	// maxOwed is more than a peer that keeps those limits can make us queue.
	maxOwed = 2*maxPending*HeaderSize + maxFetchBytes + MaxLong*MaxDescription
)

// Session is this process's conversation with one peer over one Channel, as
// initiator, as target, or both.
type Session struct {
	Peer Addr
	UID  uint32 // the peer's; set by the transport before the first Receive

	host    *Host
	channel Channel
	direct  Direct // nil if the channel is not one
	idler   Idler  // likewise
	limits  Limits
	failure error // why the session is over, or nil
	used    bool  // a frame has been written

	// Frames wait here for room in the channel, and leave in this order.
	control FrameQueue  // grants, responses and KindDone
	backlog msgQueue    // requests
	streams []*Transfer // long messages with data frames to send

	// As initiator.
	pending    []call   // by cookie
	freeCalls  []uint16 // cookies to reuse
	fetchBytes uint64
	longCalls  int

	// As target.
	run     []byte               // the records that are left of the run being received
	inbound map[uint32]*Transfer // by the peer's cookie, widened for a quicker map

	congestion
	inflow, outflow burst

	spare   mem.Pool[Transfer]
	scratch Header
}

// NewSession starts a session over ch, which may also be a Direct or an Idler.
func NewSession(h *Host, peer Addr, ch Channel, limits Limits) *Session {
	direct, _ := ch.(Direct)
	idler, _ := ch.(Idler)
	s := &Session{Peer: peer, host: h, channel: h.traced(ch, peer), direct: direct, idler: idler, limits: limits}
	if h.Sessions == nil {
		h.Sessions = make(map[*Session]struct{})
	}
	if h.Sessions[s] = struct{}{}; h.Met != nil {
		h.Met(limits.Name)
	}
	return s
}

// NAL returns the name of the transport.
func (s *Session) NAL() string { return s.limits.Name }

// Failed reports whether Fail has been called.
func (s *Session) Failed() bool { return s.failure != nil }

// Blocked reports whether frames are waiting for room in the channel.
func (s *Session) Blocked() bool {
	return s.control.Len() > 0 || len(s.streams) > 0 || s.backlog.head != nil
}

// Unsent reports whether Promised frames are among those.
func (s *Session) Unsent() bool { return s.control.Promised() }

// Expecting reports whether the peer owes us frames, so that its silence matters.
func (s *Session) Expecting() bool { return len(s.pending) > len(s.freeCalls) || len(s.inbound) > 0 }

// Serving reports whether a long message that the peer initiated is under way.
func (s *Session) Serving() bool { return len(s.inbound) > 0 }

// AwaitsData reports whether a long message is under way.
func (s *Session) AwaitsData() bool { return s.longCalls > 0 || len(s.inbound) > 0 }

// SetFragment changes Limits.Fragment.
func (s *Session) SetFragment(n uint64) { s.limits.Fragment = n }

// Receive acts on a frame from the peer. h and payload need last only for the
// call, and only payload may be memory that the peer can still change. After an
// error the transport calls Fail.
func (s *Session) Receive(h *Header, payload []byte) error {
	if s.failure != nil {
		return nil
	}
	switch {
	case h.Kind == KindPut && h.Flags&(FlagRespond|FlagLong) == 0 && h.Length == uint64(len(payload)):
		if h.Op == opRun {
			return s.receiveRun(h, payload)
		}
		s.host.Sink.Deliver(s, h, payload) // the commonest frame needs no more checks
		return nil
	case h.Kind.IsRequest():
		return s.receiveRequest(h, payload)
	case h.Kind == KindResponse:
		return s.receiveResponse(h, payload)
	case h.Kind == KindGrant:
		return s.receiveGrant(h, payload)
	case h.Kind == KindDone:
		return s.receiveDone(h)
	case h.Kind == KindGate:
		s.receiveGate(h)
		return nil
	case h.Kind.IsData():
		n := uint64(len(payload))
		dst, wanted, err := s.Destination(h, n)
		if wanted {
			s.Landed(h, n, s.inflow.store(dst, payload))
		}
		return err
	case h.Kind == KindProbe:
		return s.receiveProbe(h)
	case h.Kind == KindRelay:
		return s.receiveRelay(h, payload)
	}
	return violation(h, "unknown kind")
}

// Resume sends what has been waiting, as far as the channel has room.
func (s *Session) Resume() {
	if s.failure == nil && s.sendControl() {
		s.sendBacklog()
		s.sendStreams()
	}
}

func (s *Session) sendControl() (empty bool) {
	for s.control.Len() > 0 {
		h, payload := s.control.Front()
		if s.channel.Write(h, mem.Of(payload)) == Full {
			return false
		}
		if s.control.Pop(); s.control.Len() == 0 {
			s.host.spareQueue, s.control = s.control, FrameQueue{}
		}
	}
	return true
}

// post sends a control frame, now or later. It reports false, and sends nothing,
// if payload is inaccessible.
func (s *Session) post(h *Header, payload mem.Region) bool {
	if s.failure != nil {
		return true
	}
	if s.control.Len() == 0 {
		if outcome := s.channel.Write(h, payload); outcome != Full {
			return outcome == Written
		}
		s.control, s.host.spareQueue = s.host.spareQueue, FrameQueue{}
	}
	return s.control.Push(h, payload)
}

// tell posts a control frame that carries r.
func (s *Session) tell(kind Kind, cookie uint16, r Result, payload mem.Region) bool {
	r.frame(&s.scratch, kind, cookie)
	return s.post(&s.scratch, payload)
}

// Fail ends the session, and every message in it with Undeliverable. The channel
// is not written again, and must itself stop referring to payloads. Fail reports
// false while the peer may still touch our memory through Direct; the transport
// then calls it again later.
func (s *Session) Fail(cause error) (done bool) {
	if s.failure == nil {
		s.failure = cause
		s.control = FrameQueue{}
		s.dropUnreliable()
		var untried []*Msg
		if !s.used && errors.Is(cause, ErrUnreachable) {
			untried = s.backlog.extract(func(*Msg) bool { return true })
		}
		s.host.Lost(s, untried)
	}
	if !s.Cancel(func(Flags) bool { return true }) {
		return false
	}
	for cookie := range s.pending {
		if s.pending[cookie].busy {
			s.endCall(uint16(cookie))
		}
	}
	delete(s.host.Sessions, s)
	return true
}

// dropUnreliable loses the queued puts that a failed session was allowed to.
func (s *Session) dropUnreliable() {
	reason := DropNoReceiver
	if errors.Is(s.failure, ErrWrongKey) {
		reason = DropWrongKey
	}
	for _, m := range s.backlog.extract(func(m *Msg) bool { return s.limits.Lossy && m.Flags&FlagUnreliable != 0 }) {
		s.lose(m, reason)
	}
}

// lose ends an unreliable put as if the network had lost it.
func (s *Session) lose(m *Msg, reason Stat) {
	s.host.Stats[reason]++
	s.host.Sink.Complete(m, Result{Length: m.Length})
}

// Restart asks whether the session can go on with a new process at the peer's
// address, which the channel will give the requests of so many calls. It can if
// those are all that is under way.
func (s *Session) Restart(calls int) bool {
	if len(s.pending)-len(s.freeCalls) != calls || len(s.inbound) > 0 || s.control.Len() > 0 {
		return false
	}
	s.told, s.shut = nil, nil
	return true
}

// Cause returns what was given to Fail.
func (s *Session) Cause() error { return s.failure }

// Cancel ends, with Undeliverable, the messages in either direction whose kind of
// NI is chosen. It reports false while the peer may still touch the memory of
// one; the caller then calls it again later.
func (s *Session) Cancel(chosen func(ni Flags) bool) (done bool) {
	for _, m := range s.backlog.extract(func(m *Msg) bool { return chosen(m.Flags & FlagsNI) }) {
		s.host.Sink.Complete(m, Result{Fail: Undeliverable})
	}
	done = true
	for cookie := range s.pending {
		if m := s.pending[cookie].msg; m != nil && chosen(m.Flags&FlagsNI) {
			done = s.abandon(uint16(cookie), Undeliverable) && done
		}
	}
	for _, x := range s.inbound {
		if !chosen(x.ni) {
			continue
		}
		if x.direct && !s.direct.Revoke(x) {
			done = false
			continue
		}
		s.finish(x, Undeliverable)
	}
	s.Resume()
	return done
}

// Owes reports whether the session still has something to send or to move for a
// chosen kind of NI: a request, a response, or the data of a long message.
func (s *Session) Owes(chosen func(ni Flags) bool) bool {
	for m := s.backlog.head; m != nil; m = m.next {
		if chosen(m.Flags & FlagsNI) {
			return true
		}
	}
	for _, c := range s.pending {
		if c.transfer != nil && c.msg != nil && chosen(c.transfer.ni) {
			return true
		}
	}
	for _, x := range s.inbound {
		if chosen(x.ni) {
			return true
		}
	}
	return s.control.Len() > 0
}
