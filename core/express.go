package core

import (
	"runtime/debug"

	"portals/core/match"
	"portals/nal"
	"portals/nal/mem"
)

// The express lane is for a short put that leaves its target nothing to decide: the oldest entry
// on the priority list that matches it takes it whole, and nothing but its own event and count
// follows. Anything else, a fault included, goes the general way before any state
// has changed. The lane takes less than half the instructions.

// qualifies reports whether puts to p's entries with these options can go express.
func (p *portal) qualifies(options uint32) bool {
	const examined = MEOpPut | IOVec | MEManageLocal | MEAckDisable
	silent := options&MEUseOnce == 0 || options&(MEUnlinkDisable|MESuccessDisable) != 0 || p.eq == nil
	return options&examined == MEOpPut && silent
}

// queuedFor returns how many commands there are, if they are inert appends to p that can go
// express. The oldest is then used up by a put that matches it, without ever being linked.
func (e *Engine) queuedFor(p *portal) uint32 {
	if d := &e.deferred; !d.express || d.portal != p || e.front.Appends.Valid.Load() == 0 {
		return 0
	}
	return e.inertAppends()
}

// Deliver implements nal.Sink.
func (d *device) Deliver(s *nal.Session, h *nal.Header, payload []byte) {
	d.e.catchUpAhead()
	if n := d.nis[h.Flags&nal.FlagsNI]; n != nil && h.Kind == nal.KindPut && h.Portal < portalCount {
		if p := n.portals[h.Portal]; p != nil && !p.disabled && d.express(p, s, h, &payload) {
			return
		}
	}
	d.deliver(s, h, payload)
}

// express carries out the put h, and those that follow it in a run. If it reports false, h
// and payload are a put that it has left untouched. It is mem.Guard written out, once for all.
func (d *device) express(p *portal, s *nal.Session, h *nal.Header, payload *[]byte) (done bool) {
	storing := false
	debug.SetPanicOnFault(true)
	defer func() {
		if storing {
			mem.Contain(recover())
		}
	}()
	e, f, list := d.e, d.e.front, &p.lists[PriorityList]
	var queued uint32
	for key := keyOf(s, h); !p.flowControl || !p.eq.full(); key.Bits = h.MatchBits {
		var en *entry
		if list.Len() > 0 {
			if en = list.Oldest(key); en == nil {
				en = list.Find(key, func(*entry) bool { return true })
			}
		}
		var region mem.Region
		var userPtr uintptr
		var uid, options uint32
		var ct *counter
		if en != nil {
			if !en.express {
				break
			}
			region, userPtr, uid, options, ct = en.region, en.userPtr, en.uid, en.options, en.ct
		} else {
			if queued == 0 {
				queued = e.queuedFor(p)
			}
			command := f.oldest()
			if queued == 0 || command.Kind != appendMark {
				break
			}
			var pattern match.Pattern
			a := command.asAppend()
			if p.ni.pattern(&a.ME, &pattern); !pattern.Takes(key) {
				break
			}
			region, userPtr, uid, options, ct = span(a.ME.Start, a.ME.Length), a.UserPtr, a.ME.UID, a.ME.Options, e.deferred.ct
		}
		if uid != UIDAny && uid != s.UID || !region.Holds(h.Offset, h.Length) {
			break
		}
		start := region.Base() + uintptr(h.Offset)
		storing = true
		mem.StoreUnguarded(start, *payload)
		if storing = false; h.WantsResponse() {
			s.Respond(h, nal.Result{Length: h.Length, Offset: h.Offset}, mem.Region{})
		}
		d.host.Stats[nal.MessagesReceived]++
		d.host.Stats[nal.BytesReceived] += h.Length
		if options&(MECommDisable|MESuccessDisable) == 0 {
			if ev := p.eq.begin(); ev != nil {
				ev.echo(h)
				ev.Start, ev.UserPtr, ev.MLength = start, userPtr, h.Length
				ev.Initiator, ev.UID, ev.Kind, ev.List, ev.Fail = Process(key.Source), s.UID, EventPut, PriorityList, nal.OK
				p.eq.commit()
			}
		}
		if options&MECTComm != 0 && ct != nil {
			ct.record(options, h.Length, nal.OK)
		}
		if en == nil {
			spare := &f.Spares[f.Head%frontCommands]
			*spare = e.entries.Rename(*spare)
			mem.Publish32(&f.Head, f.Head+1)
			queued--
		} else if options&MEUseOnce != 0 {
			p.entries--
			list.Remove(&en.item)
			p.gauge(PriorityList)
			e.freeEntry(en)
		}
		if !s.InRun() || len(e.due) > 0 {
			return true
		}
		next, ok := s.Following(h)
		if !ok {
			return true
		}
		*payload = next
	}
	return false
}
