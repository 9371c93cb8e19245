package nal

import (
	"slices"

	"portals/nal/mem"
)

// Transfer is one end of a long message.
//
// The initiator sends the request alone. The target matches it, and either moves
// the data through Direct, or sends a grant, after which the side that has the
// data sends it in data frames. The initiator of a get says KindDone when it has
// them all, since until then they may have to be sent again. The target ends
// every request with exactly one response.
type Transfer struct {
	Region    mem.Region // this end's bytes
	Sending   bool       // Region is the source
	Initiator bool       // this end made the request
	Owner     any        // for the Sink's own use
	State     any        // for Direct's own use

	session   *Session
	cookie    uint16
	ni        Flags
	result    Result // from Parse, or from the grant
	direct    bool   // Direct holds it
	abandoned Fail   // why the initiator has given up meanwhile
	streaming bool   // it has been granted data frames
	moved     uint64 // bytes sent or received in them
}

func (s *Session) newTransfer(request *Header, initiator bool) *Transfer {
	x := s.spare.Get()
	*x = Transfer{
		Sending: (request.Kind == KindPut) == initiator, Initiator: initiator,
		session: s, cookie: request.Cookie, ni: request.Flags & FlagsNI,
	}
	return x
}

func (s *Session) releaseDirect(x *Transfer) {
	if x.direct {
		x.direct = false
		s.direct.Release(x)
	}
}

func (s *Session) freeTransfer(x *Transfer) {
	s.releaseDirect(x)
	if x.streaming {
		s.burstOf(x).count--
	}
	*x = Transfer{}
	s.spare.Put(x)
}

// Moved is how Direct ends a transfer at the target, once neither process will
// touch the two regions again.
func (x *Transfer) Moved(fail Fail) {
	if fail == OK {
		x.session.host.Stats[BytesDirect] += x.Region.Len()
	}
	x.session.finish(x, fail)
}

// Fallback is Moved for a transfer that Direct cannot carry out after all. It
// starts afresh in data frames, unless the initiator has given up.
func (x *Transfer) Fallback() {
	if x.abandoned != OK {
		x.Moved(x.abandoned)
		return
	}
	x.session.releaseDirect(x)
	x.session.grantStream(x)
}

func (s *Session) startStream(x *Transfer) {
	x.streaming = true
	s.burstOf(x).add(x.Region)
	if x.Sending {
		s.streams = append(s.streams, x)
		s.Resume()
	}
}

// stopStream makes sure that no data frame reads x.Region from now on.
func (s *Session) stopStream(x *Transfer) {
	if x.streaming && x.Sending {
		s.streams = slices.DeleteFunc(s.streams, func(y *Transfer) bool { return y == x })
		if s.failure == nil {
			s.channel.Recall()
		}
	}
}

// sendStreams sends data frames, one message after another in the order granted.
func (s *Session) sendStreams() {
	for len(s.streams) > 0 && s.control.Len() == 0 {
		x := s.streams[0]
		n := min(x.Region.Len()-x.moved, s.limits.Fragment)
		kind := KindGetData
		if x.Initiator {
			kind = KindPutData
		}
		Result{Offset: x.moved, Length: n}.frame(&s.scratch, kind, x.cookie)
		switch s.channel.Write(&s.scratch, x.Region.Slice(x.moved, n)) {
		case Full:
			return
		case Faulted:
			s.streamFault(x)
		case Written:
			if x.moved += n; x.moved == x.Region.Len() {
				s.streams = slices.Delete(s.streams, 0, 1)
			}
		}
	}
}

// streamFault fails x because this end's memory is inaccessible.
func (s *Session) streamFault(x *Transfer) {
	if x.Initiator {
		s.stopStream(x)
		s.conclude(x.cookie, Result{Fail: Segv})
	} else {
		s.finish(x, Segv)
	}
}

// receiving returns the transfer that the data frame h is for, or nil if it has ended.
func (s *Session) receiving(h *Header) *Transfer {
	if s.failure != nil {
		return nil
	}
	if h.Kind == KindPutData {
		return s.inbound[uint32(h.Cookie)]
	}
	if c := s.callFor(h); c != nil && c.msg != nil {
		return c.transfer
	}
	return nil
}

// Destination and Landed stand in for Receive where a channel can read the n bytes
// of a data frame straight into place. A payload that is not wanted is discarded.
// The answer holds only until the engine's lock is next let go, so a channel that
// reads a frame in pieces asks again for each.
func (s *Session) Destination(h *Header, n uint64) (dst mem.Region, wanted bool, err error) {
	x := s.receiving(h)
	if x == nil {
		return mem.Region{}, false, nil
	}
	if !x.streaming || x.Sending || h.Offset != x.moved || n == 0 || n > x.Region.Len()-x.moved {
		return mem.Region{}, false, violation(h, "data out of place")
	}
	return x.Region.Slice(x.moved, n), true, nil
}

// Landed says that all of a data frame's Destination has been written, or, if not
// stored, that it is inaccessible.
func (s *Session) Landed(h *Header, n uint64, stored bool) {
	x := s.receiving(h)
	if x == nil {
		return
	}
	if !stored {
		s.streamFault(x)
		return
	}
	s.host.Stats[BytesStreamed] += n
	if x.moved += n; x.moved < x.Region.Len() {
		return
	}
	if x.Initiator {
		s.conclude(x.cookie, x.result)
	} else {
		s.finish(x, OK)
	}
}
