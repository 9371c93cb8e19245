package core

import (
	"math"

	"portals/nal"
	"portals/nal/mem"
)

// Short puts that are like the one before, and want no ack, skip its checks and share frames.
// Anything else, a fault included, goes the general way before any state has changed.

// precedent is the last put that was sent at once and wanted no ack, with what
// checking it found. Engine.revoke forgets it.
type precedent struct {
	session *nal.Session // nil if there is none
	header  nal.Header
	source  *md
	md      Handle
	target  Process // as the user named it
	named   Process // the bits of that which count
	run     nal.Run
}

func (p *precedent) set(o *Op, op *operation, s *nal.Session) {
	if o.Kind == nal.KindPut && o.Ack == NoAck {
		if p.session, p.md, p.target, p.named = s, o.PutMD, o.Target, math.MaxUint64; op.ni.logical() {
			p.named = math.MaxUint32
		}
		p.header.Rank, p.header.Flags, p.source = op.Rank, op.Flags, op.putMD
	}
}

// covers reports whether o, of at most longest bytes, can go as the precedent did.
func (p *precedent) covers(o *Op, longest uint64) bool {
	return o.Kind == nal.KindPut && o.PutMD == p.md && (o.Target^p.target)&p.named == 0 && o.Ack == NoAck &&
		o.Length <= longest && p.source.region.Holds(o.PutOffset, o.Length)
}

// repeat carries out some of the first of ops if they can go as the precedent did, and returns how many.
func (e *Engine) repeat(ops []Op) (n int) {
	p, o := &e.precedent, &ops[0]
	if p.session == nil {
		return 0
	}
	m, h := p.source, &p.header
	channel, longest := p.session.Clear()
	if longest = min(longest, m.ni.limits.MsgSize); channel == nil || o.Portal >= portalCount || !p.covers(o, longest) {
		return 0
	}
	var outcome nal.Outcome
	var bytes uint64
	if h.Portal, e.wrote = uint16(o.Portal), true; len(ops) > 1 {
		n, bytes = p.pack(ops, min(longest, nal.LongestInRun))
	}
	if n > 0 {
		outcome = p.run.Send(channel, h)
	} else {
		h.MatchBits, h.HdrData, h.Offset, h.Length = o.MatchBits, o.HdrData, o.RemoteOffset, o.Length
		n, bytes, outcome = 1, o.Length, channel.Write(h, m.region.Slice(o.PutOffset, o.Length))
	}
	if outcome != nal.Written {
		return 0
	}
	m.ni.countSent(uint64(n), bytes)
	for i := 0; i < n && m.eq != nil; i++ {
		m.showSent(ops[i].UserPtr, ops[i].Length, nal.OK)
	}
	if m.counts(MDCTSend) {
		m.ct.recordSuccesses(m.options, uint64(n), bytes)
	}
	return n
}

// pack adds the first of ops to the run for as long as it can, and returns how many, and their bytes.
func (p *precedent) pack(ops []Op, longest uint64) (n int, bytes uint64) {
	m := p.source
	// What one put's count fires must go ahead of the next put.
	if ops[0].Length > longest || !m.region.Contiguous() || m.options&MDUnreliable != 0 || m.ct != nil && !m.ct.triggers.empty() {
		return 0, 0
	}
	mem.Guard(func() {
		for base, portal, room := m.region.Base(), ops[0].Portal, true; room && n < len(ops); n++ {
			o := &ops[n]
			if o.Portal != portal || !p.covers(o, longest) {
				return
			}
			room = p.run.Add(o.MatchBits, o.HdrData, o.RemoteOffset, mem.Segment{Base: base + uintptr(o.PutOffset), Len: o.Length})
			bytes += o.Length
		}
	})
	return n, bytes
}
