package nal

import (
	"encoding/binary"

	"portals/nal/mem"
)

// A run is several short puts in one frame, which to a channel is one put. They want no
// response, and differ only in what each one's record holds: its match bits, header data,
// offset and length, as little-endian words, and then its payload, padded to a word.

const (
	// opRun is the Op of a put whose payload is a run.
	opRun = 1

	recordSize = 32
	// LongestInRun is the length beyond which a frame costs less than the run's second copy.
	LongestInRun = 1 << 10
	runSize      = 14 << 10 // within every channel's Limits.Eager
)

func padded(length uint64) uint64 { return (length + 7) &^ 7 }

// Run packs puts. The zero value is empty.
type Run struct {
	size uint64
	b    [runSize + recordSize + LongestInRun]byte
}

// Add packs a put of at most LongestInRun bytes, and reports whether there is room for another.
// The caller contains any fault in source, which leaves r as it was.
func (r *Run) Add(matchBits, hdrData, offset uint64, source mem.Segment) (room bool) {
	b, le := (*[recordSize + LongestInRun]byte)(r.b[r.size:]), binary.LittleEndian
	le.PutUint64(b[0:], matchBits)
	le.PutUint64(b[8:], hdrData)
	le.PutUint64(b[16:], offset)
	le.PutUint64(b[24:], source.Len)
	if source.Len%8 != 0 {
		le.PutUint64(b[recordSize+source.Len&^7:], 0)
	}
	mem.MoveUnguarded(&b[recordSize], mem.Pointer[byte](source.Base), source.Len)
	r.size += recordSize + padded(source.Len)
	return r.size < runSize
}

// Send writes r to a channel from Session.Clear, and empties it. h has what the puts share.
func (r *Run) Send(channel Channel, h *Header) Outcome {
	h.MatchBits, h.HdrData, h.Offset, h.Length, h.Op = 0, 0, 0, r.size, opRun
	outcome := channel.Write(h, mem.Of(r.b[:r.size]))
	h.Op, r.size = 0, 0
	return outcome
}

func (s *Session) receiveRun(h *Header, records []byte) error {
	put := &s.host.inRun
	*put = *h
	put.Op, s.run = 0, records
	for len(s.run) > 0 {
		payload, ok := s.Following(put)
		if !ok {
			s.run = nil
			return violation(h, "a malformed run")
		}
		s.host.Sink.Deliver(s, put, payload)
	}
	s.run = nil
	return nil
}

// Following turns h into the next put of the run being received, and returns its payload, or
// reports false. It reads each word once, since the peer may still change them.
func (s *Session) Following(h *Header) (payload []byte, ok bool) {
	b, le := s.run, binary.LittleEndian
	if len(b) < recordSize {
		return nil, false
	}
	length := le.Uint64(b[24:])
	if length > LongestInRun || recordSize+padded(length) > uint64(len(b)) {
		return nil, false
	}
	h.MatchBits, h.HdrData, h.Offset, h.Length = le.Uint64(b), le.Uint64(b[8:]), le.Uint64(b[16:]), length
	s.run = b[recordSize+padded(length):]
	return b[recordSize:][:length], true
}

// InRun reports whether Sink.Deliver, having carried out a put, may go on to the Following one.
func (s *Session) InRun() bool { return len(s.run) > 0 && !s.host.tracing }
