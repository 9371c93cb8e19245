package core

import (
	"math"

	"portals/core/match"
	"portals/nal"
	"portals/nal/mem"
)

// The express lane is for a short put that leaves nothing to decide. At the initiator,
// it is like the one before and wants no ack. At the target, the oldest entry
// on the priority list that matches it takes it whole, and nothing but its own event and count
// follows. Anything else, a fault included, goes the general way before any state
// has changed. The lane takes less than half the instructions.

// precedent is the last put that was sent at once and wanted no ack, with what
// checking it found. Engine.revoke forgets it.
type precedent struct {
	session *nal.Session // nil if there is none
	header  nal.Header
	source  *md
	md      Handle
	target  Process // as the user named it
	named   Process // the bits of that which count
}

func (p *precedent) set(o *Op, op *operation, s *nal.Session) {
	if o.Kind == nal.KindPut && o.Ack == NoAck {
		if p.session, p.md, p.target, p.named = s, o.PutMD, o.Target, math.MaxUint64; op.ni.logical() {
			p.named = math.MaxUint32
		}
		p.header.Rank, p.header.Flags, p.source = op.Rank, op.Flags, op.putMD
	}
}

// repeat carries out as many of ops as can go as the precedent did, and returns how many.
func (e *Engine) repeat(ops []Op) (n int) {
	p := &e.precedent
	if p.session == nil {
		return 0
	}
	channel, longest := p.session.Clear()
	if channel == nil {
		return 0
	}
	m, h := p.source, &p.header
	if m.ct != nil && !m.ct.triggers.empty() { // what one put fires goes ahead of the next
		ops = ops[:1]
	}
	longest = min(longest, m.ni.limits.MsgSize)
	var bytes uint64
	for ; n < len(ops); n++ {
		o := &ops[n]
		if o.Kind != nal.KindPut || o.PutMD != p.md || (o.Target^p.target)&p.named != 0 || o.Ack != NoAck ||
			o.Portal >= portalCount || o.Length > longest || !m.region.Holds(o.PutOffset, o.Length) {
			break
		}
		h.MatchBits, h.HdrData, h.Offset, h.Length, h.Portal = o.MatchBits, o.HdrData, o.RemoteOffset, o.Length, uint16(o.Portal)
		if channel.Write(h, m.region.Slice(o.PutOffset, o.Length)) != nal.Written {
			break
		}
		if bytes += o.Length; m.eq != nil {
			m.showSent(o.UserPtr, o.Length, nal.OK)
		}
	}
	if e.wrote = true; n > 0 {
		m.ni.countSent(uint64(n), bytes)
		if m.counts(MDCTSend) {
			m.ct.recordSuccesses(m.options, uint64(n), bytes)
		}
	}
	return n
}

// qualifies reports whether puts to p's entries with these options can go express.
func (p *portal) qualifies(options uint32) bool {
	const examined = MEOpPut | IOVec | MEManageLocal | MEAckDisable
	silent := options&MEUseOnce == 0 || options&(MEUnlinkDisable|MESuccessDisable) != 0 || p.eq == nil
	return options&examined == MEOpPut && silent
}

// oldestQueued returns the entry of the oldest command, if that is an inert append to
// p that takes k and can go express. Such an entry is used up without ever being linked.
func (e *Engine) oldestQueued(p *portal, k match.Key) *entry {
	a, d := e.oldestInert(), &e.deferred
	if a == nil || e.front.Appends.Valid.Load() == 0 || !d.express || d.portal != p {
		return nil
	}
	en := d.spares[e.front.Head%frontCommands]
	if en.fill(a, PriorityList, p.ni, span(a.ME.Start, a.ME.Length), d.ct); !en.item.Takes(k) {
		return nil
	}
	en.express = true
	return en
}

// Deliver implements nal.Sink.
func (d *device) Deliver(s *nal.Session, h *nal.Header, payload []byte) {
	e := d.e
	e.catchUpAhead()
	var en *entry
	var p *portal
	key := keyOf(s, h)
	if n := d.nis[h.Flags&nal.FlagsNI]; n != nil && h.Kind == nal.KindPut && h.Portal < portalCount {
		if p = n.portals[h.Portal]; p != nil && !p.disabled && (!p.flowControl || !p.eq.full()) {
			if list := &p.lists[PriorityList]; list.Len() > 0 {
				if en = list.Oldest(key); en == nil {
					en = list.Find(key, func(*entry) bool { return true })
				}
			}
			if en == nil {
				en = e.oldestQueued(p, key)
			}
		}
	}
	if en == nil || !en.express || en.uid != UIDAny && en.uid != s.UID || !en.region.Holds(h.Offset, h.Length) ||
		!en.region.Slice(h.Offset, h.Length).StoreContiguous(payload) {
		d.deliver(s, h, payload)
		return
	}
	if h.WantsResponse() {
		s.Respond(h, nal.Result{Length: h.Length, Offset: h.Offset}, mem.Region{})
	}
	d.host.Stats[nal.MessagesReceived]++
	d.host.Stats[nal.BytesReceived] += h.Length
	if en.options&(MECommDisable|MESuccessDisable) == 0 {
		if ev := p.eq.begin(); ev != nil {
			ev.echo(h)
			ev.Start, ev.UserPtr, ev.MLength = en.region.Base()+uintptr(h.Offset), en.userPtr, h.Length
			ev.Initiator, ev.UID, ev.Kind, ev.List, ev.Fail = Process(key.Source), s.UID, EventPut, PriorityList, nal.OK
			p.eq.commit()
		}
	}
	if en.options&MECTComm != 0 && en.ct != nil {
		en.ct.record(en.options, h.Length, nal.OK)
	}
	if f := e.front; en.state == entryWaiting {
		en.handle = e.entries.Rename(en.handle)
		f.Spares[f.Head%frontCommands] = en.handle
		mem.Publish32(&f.Head, f.Head+1)
	} else if en.options&MEUseOnce != 0 {
		p.entries--
		p.lists[PriorityList].Remove(&en.item)
		p.gauge(PriorityList)
		e.freeEntry(en)
	}
}
