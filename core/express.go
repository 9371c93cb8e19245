package core

import (
	"math"
	"runtime/debug"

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

// qualifies reports whether puts to p's entries with these options can go express.
func (p *portal) qualifies(options uint32) bool {
	const examined = MEOpPut | IOVec | MEManageLocal | MEAckDisable
	silent := options&MEUseOnce == 0 || options&(MEUnlinkDisable|MESuccessDisable) != 0 || p.eq == nil
	return options&examined == MEOpPut && silent
}

// queuedFor returns how many commands there are, if they are inert appends to p that can go
// express. The oldest is then used up by a put that matches it, without ever being linked.
func (e *Engine) queuedFor(p *portal) uint32 {
	f, d := e.front, &e.deferred
	count := f.Tail.Load() - f.Head
	if f.Inert == 0 || f.Appends.Valid.Load() == 0 || !d.express || d.portal != p || d.draining {
		return 0
	}
	return count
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
			command := &f.Commands[f.Head%frontCommands]
			if queued == 0 || command.Kind != appendMark { // see oldestInert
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
