package core

import (
	"portals/nal"
	"portals/nal/mem"
)

// The engine issues and revokes the permits under which the front queues commands: see Front.

// revoke precedes any change that could make a permit untrue.
func (e *Engine) revoke() {
	e.front.Ops.Valid.Store(0)
	e.front.Appends.Valid.Store(0)
	e.catchUp()
	e.precedent.session, e.deferred.silent = nil, false
	e.classify()
}

// permitOps issues a permit for operations like o, which is now e.next, if they may wait.
func (e *Engine) permitOps(o *Op) {
	op, p, d := e.next, &e.front.Ops, &e.deferred
	m, longest := op.descriptor(), op.ni.limits.MsgSize
	// A volatile source, like an operand, has to be read before the call returns.
	if m.options&MDVolatile != 0 || o.Kind > nal.KindAtomic {
		return
	}
	if op.ni.bundles == 0 {
		if o.Length > longestInBurst || !e.mayBurst() {
			return
		}
		longest = min(longest, longestInBurst)
	}
	if !d.opsQueued {
		p.Depth, d.opsQueued = firstQueue, true
		e.classify()
	}
	d.burst.permitted = op.ni.bundles == 0
	p.Like, p.Extent, p.LastRank = *o, m.region.Len(), op.ni.lastRank()
	p.MinLength, p.MaxLength = 0, min(longest, p.Extent)
	if o.Kind == nal.KindAtomic {
		p.MinLength, p.MaxLength = o.Length, o.Length
	}
	p.Valid.Store(1)
}

// roomy reports whether a whole queue of appends to p would stay within the limits.
func (p *portal) roomy() bool {
	n := p.ni
	return n.entries+2*frontCommands < n.limits.Entries && p.entries+2*frontCommands < n.limits.ListSize
}

// permitAppends issues a permit for appends like a, which has just succeeded.
func (e *Engine) permitAppends(a *Append, style Style) {
	// An iovec array has to be read at once, and a count could fire a trigger.
	n, _ := e.ni(a.NI)
	if a.ME.Options&(IOVec|MECTOverflow) != 0 || !n.portals[a.Portal].roomy() {
		return
	}
	d := &e.deferred
	d.portal, d.ct = n.portals[a.Portal], e.counters.Get(a.ME.CT)
	d.silent = (a.ME.Options&MELinkDisable != 0 || d.portal.eq == nil) && d.portal.lowWater[a.List].mark == 0
	d.express = a.List == PriorityList && a.ME.Options&MEUseOnce != 0 && d.portal.qualifies(a.ME.Options)
	e.classify()
	if e.deferred.spares[0] == nil {
		for i := range uint32(frontCommands) {
			e.restock(i)
		}
	}
	p := &e.front.Appends
	p.NI, p.CT, p.Portal, p.Options, p.List, p.Style = a.NI, a.ME.CT, a.Portal, a.ME.Options, a.List, style
	p.Valid.Store(1)
}

// Bundle opens a bundle on an NI, or closes one.
func (e *Engine) Bundle(h Handle, open bool) error {
	e.enterAhead()
	defer e.leave()
	n, err := e.ni(h)
	switch {
	case err != nil:
		return err
	case open:
		e.setBundles(n, n.bundles+1)
	case n.bundles == 0:
		return invalid("no bundle is open on the NI")
	default:
		e.setBundles(n, n.bundles-1)
	}
	return nil
}

func (e *Engine) setBundles(n *ni, count int) {
	e.deferred.bundles += count - n.bundles
	if n.bundles = count; count == 0 {
		e.stopQueueingOps()
	} else {
		mem.Publish32(&e.front.Eager, 1)
	}
}

// stopQueueingOps revokes the operations' permit, and carries out those that are queued.
func (e *Engine) stopQueueingOps() {
	d := &e.deferred
	if d.opsQueued {
		e.front.Ops.Valid.Store(0)
		e.catchUp()
		d.opsQueued, d.burst.permitted = false, false
		e.classify()
	}
	mem.Publish32(&e.front.Eager, uint32(min(d.bundles, 1)))
}
