package core

import (
	"math"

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
	op      operation
	md      Handle
	target  Process // as the user named it
	named   Process // the bits of that which count
}

func (p *precedent) set(o *Op, op *operation, s *nal.Session) {
	if o.Kind == nal.KindPut && o.Ack == NoAck {
		if p.session, p.md, p.target, p.named = s, o.PutMD, o.Target, math.MaxUint64; op.ni.logical() {
			p.named = math.MaxUint32
		}
		p.op.Rank, p.op.Flags, p.op.ni, p.op.putMD = op.Rank, op.Flags, op.ni, op.putMD
	}
}

// repeat carries out o if it can go as the precedent did, and reports whether it has.
func (e *Engine) repeat(o *Op) bool {
	p := &e.precedent
	op := &p.op
	if p.session == nil || o.PutMD != p.md || (o.Target^p.target)&p.named != 0 || o.Kind != nal.KindPut || o.Ack != NoAck ||
		o.Portal >= portalCount || o.Length > op.ni.limits.MsgSize || !op.putMD.region.Holds(o.PutOffset, o.Length) {
		return false
	}
	op.aim(o)
	op.HdrData, op.Portal, op.Source = o.HdrData, uint16(o.Portal), op.putMD.region.Slice(o.PutOffset, o.Length)
	e.wrote = true
	return op.inject(p.session)
}

// qualifies reports whether puts to en, which is about to be linked, can go express.
func (en *entry) qualifies() bool {
	const examined = MEOpPut | IOVec | MEManageLocal | MEAckDisable
	silent := en.options&MEUseOnce == 0 || en.options&(MEUnlinkDisable|MESuccessDisable) != 0 || en.portal.eq == nil
	return en.options&examined == MEOpPut && silent
}

// Deliver implements nal.Sink.
func (d *device) Deliver(s *nal.Session, h *nal.Header, payload []byte) {
	d.e.catchUp()
	var en *entry
	key := keyOf(s, h)
	if n := d.nis[h.Flags&nal.FlagsNI]; n != nil && h.Kind == nal.KindPut && h.Portal < portalCount {
		if p := n.portals[h.Portal]; p != nil && !p.disabled && (!p.flowControl || !p.eq.full()) {
			if en = p.lists[PriorityList].Oldest(key); en == nil && p.lists[PriorityList].Len() > 1 {
				en = p.lists[PriorityList].Find(key, func(*entry) bool { return true })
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
	p := en.portal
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
	if en.options&MEUseOnce != 0 {
		p.entries--
		p.lists[PriorityList].Remove(&en.item)
		p.gauge(PriorityList)
		d.e.freeEntry(en)
	}
}
