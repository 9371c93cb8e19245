package core

import (
	"math"

	"portals/core/atomics"
	"portals/core/match"
	"portals/nal"
	"portals/nal/mem"
)

// delivery is a request at its target, from its match until its event, or for as
// long as it is an unexpected header.
type delivery struct {
	h         *nal.Header // &kept, if it outlives the call that brought it
	entry     *entry
	region    mem.Region // the matched bytes
	offset    uint64     // of region in the entry
	promised  int64      // events that flow control keeps room for while it arrives
	initiator Process
	uid       uint32
	fail      nal.Fail
	header    bool // it is, or was, on the unexpected list
	arriving  bool // its data is still moving
	claimed   bool // it has left the unexpected list

	item     match.Item[delivery]
	claimers []*entry // whose events wait for the data
	kept     nal.Header
}

// flowReserve is the room that a queue keeps for each portal with flow control:
// for PT_DISABLED, and for the AUTO_UNLINK and AUTO_FREE of the last message let in.
const flowReserve = 3

// deliver carries out any short request.
func (d *device) deliver(s *nal.Session, h *nal.Header, payload []byte) {
	dl, fail := d.accept(s, h, len(payload))
	if dl == nil {
		if h.WantsResponse() {
			s.Respond(h, nal.Result{Fail: fail}, mem.Region{})
		}
		return
	}
	var reply mem.Region
	ok := true
	switch h.Kind {
	case nal.KindPut:
		ok = dl.region.Store(payload)
	case nal.KindGet:
		reply = dl.region
	default:
		reply, ok = d.e.combine(h, dl.region, payload)
	}
	if ok && h.WantsResponse() {
		ok = s.Respond(h, dl.result(), reply)
	}
	if !ok {
		if dl.fail = nal.Segv; h.WantsResponse() {
			s.Respond(h, nal.Result{Fail: nal.Segv}, mem.Region{})
		}
	}
	d.finish(dl)
}

// Parse implements nal.Sink.
func (d *device) Parse(s *nal.Session, h *nal.Header, x *nal.Transfer) nal.Result {
	dl, fail := d.accept(s, h, 0)
	if dl == nil {
		return nal.Result{Fail: fail}
	}
	dl.keep()
	dl.arriving = true
	p := dl.entry.portal
	if p.arriving++; p.flowControl {
		dl.promised = dl.entry.eventsDue(dl.entry.state == entryUsedUp)
		p.eq.promised += dl.promised
	}
	x.Region, x.Owner = dl.region, dl
	return dl.result()
}

// Finalize implements nal.Sink.
func (d *device) Finalize(x *nal.Transfer, fail nal.Fail) {
	dl := x.Owner.(*delivery)
	p := dl.entry.portal
	dl.fail, dl.arriving = fail, false
	if p.arriving--; p.flowControl {
		p.eq.promised -= dl.promised
	}
	d.finish(dl)
	p.settle()
}

func (dl *delivery) keep() {
	if dl.h != &dl.kept {
		dl.kept, dl.h = *dl.h, &dl.kept
	}
}

func (dl *delivery) result() nal.Result {
	r := nal.Result{Length: dl.region.Len(), Offset: dl.offset}
	if dl.entry.list == OverflowList {
		r.Flags = nal.FlagOverflow
	}
	if dl.entry.options&MEAckDisable != 0 {
		r.Flags |= nal.FlagSilent
	}
	return r
}

// rights are the options that an entry needs for each kind of request.
var rights = [...]uint32{
	nal.KindPut: MEOpPut, nal.KindGet: MEOpGet, nal.KindAtomic: MEOpPut,
	nal.KindFetch: MEOpPut | MEOpGet, nal.KindSwap: MEOpPut | MEOpGet,
}

// keyOf returns what a request is matched by.
func keyOf(s *nal.Session, h *nal.Header) match.Key {
	if h.Flags&nal.FlagLogical != 0 {
		return match.Key{Bits: h.MatchBits, Source: uint64(h.Rank)}
	}
	return match.Key{Bits: h.MatchBits, Source: uint64(s.Peer)}
}

// accept matches a request and reserves its bytes, or says why not.
func (d *device) accept(s *nal.Session, h *nal.Header, carried int) (*delivery, nal.Fail) {
	d.e.catchUp()
	d.host.Stats[nal.MessagesReceived]++
	n := d.nis[h.Flags&nal.FlagsNI]
	if n == nil {
		d.host.Stats[nal.DropNoNI]++
		return nil, nal.Undeliverable
	}
	if h.Portal >= portalCount || n.portals[h.Portal] == nil {
		return nil, n.refuse(s, h, nal.DropNoPortal, nal.Dropped)
	}
	p := n.portals[h.Portal]
	if p.disabled {
		return nil, n.refuse(s, h, nal.DropPortalDisabled, nal.PortalDisabled)
	}
	key := keyOf(s, h)
	fits := func(en *entry) bool { return en.fits(h) }
	en := p.lists[PriorityList].Find(key, fits)
	if en == nil {
		if en = p.lists[OverflowList].Find(key, fits); en == nil {
			return nil, n.refuse(s, h, nal.DropNoMatch, p.exhausted(nil))
		}
	}
	header := en.list == OverflowList && en.options&MEUnexpectedHdrDisable == 0
	switch needed := rights[h.Kind]; {
	case en.uid != UIDAny && en.uid != s.UID:
		return nil, n.refuse(s, h, nal.DropPermission, nal.PermViolation)
	case en.options&needed != needed || h.Kind >= nal.KindAtomic && !wellFormed(h, carried):
		return nil, n.refuse(s, h, nal.DropOperation, nal.OpViolation)
	case header && (n.headers >= n.limits.UnexpectedHeaders || d.e.afford(objectSize) != nil):
		return nil, n.refuse(s, h, nal.DropNoHeaderSpace, p.exhausted(en))
	case p.flowControl && p.eq.full() && en.eventsDue(en.options&(MEUseOnce|MEManageLocal) != 0) > 0:
		return nil, n.refuse(s, h, nal.DropQueueFull, p.exhausted(en))
	}

	dl := d.e.deliveryPool.Get()
	dl.h, dl.entry, dl.initiator, dl.uid = h, en, Process(key.Source), s.UID
	dl.fail, dl.header, dl.claimed = nal.OK, header, false
	en.reserve(dl)
	if header {
		dl.keep()
		dl.item.Value, dl.item.Key = dl, key
		p.unexpected.Append(&dl.item)
		n.headers++
		mem.Publish32(&d.e.front.Inert, 0)
		en.headers++
	}
	return dl, nal.OK
}

// refuse counts a request that is turned away, and returns fail.
func (n *ni) refuse(s *nal.Session, h *nal.Header, reason nal.Stat, fail nal.Fail) nal.Fail {
	register := DropCount
	switch fail {
	case nal.PermViolation:
		register = PermissionViolations
	case nal.OpViolation:
		register = OperationViolations
	case nal.PortalDisabled:
		s.Refused(h)
	}
	if n.registers[register] < math.MaxInt32 {
		n.registers[register]++
	}
	n.dev.host.Stats[reason]++
	return fail
}

// eventsDue returns how many events a successful message on en brings, if it uses
// en up or not.
func (en *entry) eventsDue(usedUp bool) (n int64) {
	if en.options&(MECommDisable|MESuccessDisable) == 0 {
		n++
	}
	if usedUp && en.options&(MEUnlinkDisable|MESuccessDisable) == 0 {
		n += 1 + int64(en.list) // an overflow entry also has AUTO_FREE
	}
	return n
}

// reserve gives dl its bytes of en, and unlinks en if that uses it up.
func (en *entry) reserve(dl *delivery) {
	offset, room := en.room(dl.h.Offset)
	length := min(dl.h.Length, room)
	if dl.h.Kind >= nal.KindAtomic {
		length &^= atomics.Datatype(dl.h.Datatype).Size() - 1
	}
	dl.offset, dl.region = offset, en.region.Slice(en.region.Len()-room, length)
	en.busy++
	if en.options&MEManageLocal != 0 && en.advance(length) || en.options&MEUseOnce != 0 {
		en.unlink(entryUsedUp)
	}
}

// commEvents are the target's events for each kind of request.
var commEvents = [...]EventKind{
	nal.KindPut: EventPut, nal.KindGet: EventGet, nal.KindAtomic: EventAtomic,
	nal.KindFetch: EventFetchAtomic, nal.KindSwap: EventFetchAtomic,
}

// finish reports a request whose data has moved, or has failed to.
func (d *device) finish(dl *delivery) {
	e, en := d.e, dl.entry
	switch dl.fail {
	case nal.OK:
		d.host.Stats[nal.BytesReceived] += dl.region.Len()
	case nal.Segv:
		d.host.Stats[nal.DropFault]++
	default:
		d.host.Stats[nal.DropUndeliverable]++
	}
	en.report(dl, commEvents[dl.h.Kind], MECommDisable, MECTComm)
	en.busy--
	e.retire(en)
	if dl.header {
		e.arrived(dl)
	} else {
		e.deliveryPool.Put(dl)
	}
}

// report queues and counts en's event about dl, as the two options given allow.
func (en *entry) report(dl *delivery, kind EventKind, disable, count uint32) {
	if dl.fail == nal.OK {
		disable |= MESuccessDisable
	}
	if p, h := en.portal, dl.h; en.options&disable == 0 {
		if ev := p.eq.begin(); ev != nil {
			ev.echo(h)
			ev.Start, ev.UserPtr, ev.MLength, ev.Initiator, ev.UID = dl.region.Start(), en.userPtr, dl.region.Len(), dl.initiator, dl.uid
			ev.Kind, ev.List, ev.Fail = kind, dl.entry.list, dl.fail
			p.eq.commit()
		}
	}
	if en.ct != nil && en.options&count != 0 {
		en.ct.record(en.options, dl.region.Len(), dl.fail)
	}
}

// echo fills in the fields of a target's event that repeat the request.
func (ev *Event) echo(h *nal.Header) {
	ev.HdrData, ev.MatchBits, ev.RLength, ev.RemoteOffset = h.HdrData, h.MatchBits, h.Length, h.Offset
	ev.Portal, ev.Operation, ev.Datatype = uint32(h.Portal), atomics.Op(h.Op), atomics.Datatype(h.Datatype)
}
