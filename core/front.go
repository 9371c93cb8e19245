package core

import (
	"sync/atomic"

	"portals/nal"
	"portals/nal/mem"
)

const (
	frontViews    = 1024 // a queue or counter has the view that its handle indexes, if that is free
	frontCommands = 64
)

// Front is the memory through which the C front saves calls into the engine, as a
// card's user library does. capi/front.h has the same layout.
//
// The front knows no rules. When the engine accepts an operation or append, it may
// issue a permit that spells out which others it is sure to accept too; the front
// queues those, and passes everything else on. Before a permit stops being true the
// engine revokes it and drains the queue. The front checks the permit again after
// queueing, so either it was in time or it calls Sync and gets the verdict.
// docs/architecture.md argues that no caller can tell.
type Front struct {
	Aborted atomic.Uint32 // every wait must reach the engine
	Watched uint32        // waiting threads and armed descriptors: appends cannot wait
	Bundles uint32        // open, on all NIs
	Head    uint32        // commands carried out
	Tail    atomic.Uint32 // commands queued; written by the front
	Inits   atomic.Int32  // references to the library
	Shared  atomic.Uint32 // more than one of the host's threads uses the front; it then needs fences

	Ops      OpPermit
	Appends  AppendPermit
	Commands [frontCommands]Command
	Queues   [frontViews]QueueView
	Counters [frontViews]CounterView
}

// OpPermit covers the operations that equal Like in kind, descriptors, portal, ack,
// operation and datatype, and lie within the ranges.
type OpPermit struct {
	Like                 Op
	MinLength, MaxLength uint64
	Extent               uint64 // at least MaxLength; no local offset plus length is above it
	LastRank             uint32
	Valid                atomic.Uint32
}

// AppendPermit covers the appends that equal its fields.
type AppendPermit struct {
	NI, CT          Handle
	Portal, Options uint32
	List            List
	Style           Style
	Valid           atomic.Uint32
}

// Command is a queued call.
type Command struct {
	Body     Op // or an Append, which is as large
	IsAppend uint32
	Spare    Handle // what an append queued here is told its entry is called
}

// deferred is the engine's private side of the command queue.
type deferred struct {
	spares   [frontCommands]*entry
	draining bool
	verdict  error // of a command queued as its permit was revoked

	// What the checks behind the permits found.
	opsQueued bool // operations may have been queued since the last bundle ended
	portal    *portal
	ct        *counter
	silent    bool // the appends queue no LINK event
}

// enterAhead is enter for a call that sends. Queued appends that will queue no event
// need not hold it up: they are carried out before anything is matched.
func (e *Engine) enterAhead() {
	e.lock.acquire()
	e.catchUpAhead()
}

func (e *Engine) catchUpAhead() {
	if d := &e.deferred; d.opsQueued || !d.silent || d.portal.unexpected.Len() > 0 {
		e.catchUp()
	}
}

// drain carries out the queued commands and the due triggers, in order.
func (e *Engine) drain() {
	f, d := e.front, &e.deferred
	if d.draining {
		return
	}
	d.draining = true
	for tail := f.Tail.Load(); ; {
		if len(e.due) > 0 {
			e.fire()
		}
		if f.Head == tail {
			break
		}
		if i := f.Head % frontCommands; f.Commands[i].IsAppend != 0 {
			e.drainAppend(i)
		} else {
			e.drainOp(&f.Commands[i].Body)
		}
		mem.Publish32(&f.Head, f.Head+1)
	}
	d.draining = false
}

func (e *Engine) drainAppend(i uint32) {
	d := &e.deferred
	en, a := d.spares[i], e.front.Commands[i].append()
	if p := d.portal; e.front.Appends.Valid.Load() != 0 && p.roomy() { // the permit has done the checking
		en.fill(a, p.ni, span(a.ME.Start, a.ME.Length), d.ct)
		en.enrol(p)
	} else if err := e.admit(en, a, AnyStyle); err != nil {
		d.verdict = err
		return
	}
	e.place(en)
	e.restock(i)
	if e.afford(objectSize) != nil {
		e.front.Appends.Valid.Store(0) // so that the next one is refused
	}
}

func (e *Engine) drainOp(o *Op) {
	if e.repeat(o) {
		return
	}
	if err := e.prepare(o); err != nil {
		e.deferred.verdict = err
	} else if s := e.start(o); s != nil && e.congested(s, 1) {
		e.front.Ops.Valid.Store(0) // so that the next one waits
	}
}

func (e *Engine) restock(i uint32) {
	en := e.newEntry()
	e.deferred.spares[i], e.front.Commands[i].Spare = en, en.handle
}

// revoke precedes any change that could make a permit untrue.
func (e *Engine) revoke() {
	e.front.Ops.Valid.Store(0)
	e.front.Appends.Valid.Store(0)
	e.catchUp()
	e.precedent.session = nil
}

// watch counts one more, or one fewer, of those who could see that an append is put off.
func (e *Engine) watch(change int) {
	mem.Publish32(&e.front.Watched, e.front.Watched+uint32(change))
	if change > 0 && e.front.Shared.Load() != 0 {
		mem.Fence()
	}
}

// Meet waits for any call that began before Front.Shared was set.
func (e *Engine) Meet() {
	e.enter()
	e.leave()
}

// Sync carries out the queued commands, and returns the verdict on the last.
func (e *Engine) Sync() error {
	e.enter()
	defer e.leave()
	err := e.deferred.verdict
	e.deferred.verdict = nil
	return err
}

// permitOps issues a permit for operations like o, which is now e.next.
func (e *Engine) permitOps(o *Op) {
	op, p := e.next, &e.front.Ops
	m := op.putMD
	if m == nil {
		m = op.getMD
	}
	// A volatile source, like an operand, has to be read before the call returns.
	if op.ni.bundles == 0 || m.options&MDVolatile != 0 || o.Kind > nal.KindAtomic {
		return
	}
	e.deferred.opsQueued = true
	p.Like, p.Extent, p.LastRank = *o, m.region.Len(), op.ni.lastRank()
	p.MinLength, p.MaxLength = 0, min(op.ni.limits.MsgSize, p.Extent)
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
	d.silent = a.ME.Options&MELinkDisable != 0 || d.portal.eq == nil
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
	mem.Publish32(&e.front.Bundles, e.front.Bundles+uint32(count-n.bundles))
	if n.bundles = count; count == 0 && e.deferred.opsQueued {
		e.front.Ops.Valid.Store(0)
		e.catchUp()
		e.deferred.opsQueued = false
	}
}
