package core

import (
	"sync/atomic"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/sys"
)

const (
	frontViews    = 1024 // a queue or counter has the view that its handle indexes, if that is free
	frontCommands = 128

	// appendMark is the Kind of a command that is an append. It lies over Append.List.
	appendMark = 0xff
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
	Eager   uint32        // a bundle is open or a burst may be under way: operations may get a permit
	Inert   uint32        // the commands are all appends that will queue no event
	Head    uint32        // commands carried out
	Tail    atomic.Uint32 // commands queued; written by the front
	Inits   atomic.Int32  // references to the library
	Shared  atomic.Uint32 // more than one of the host's threads uses the front; it then needs fences

	Ops      OpPermit
	Appends  AppendPermit
	Commands [frontCommands]Op     // or the ME and UserPtr of an Append, which is as large
	Spares   [frontCommands]Handle // what an append queued at each place is told its entry is called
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
	Depth                uint32 // once this many commands wait, the front calls Sync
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

// deferred is the engine's private side of the command queue.
type deferred struct {
	spares     [frontCommands]*entry
	draining   bool
	backlogged bool  // an operation has had to wait for its session
	verdict    error // of a command queued as its permit was revoked
	bundles    int   // open, on all NIs

	// What the checks behind the permits found.
	opsQueued bool // operations have had a permit since Front.Eager was set
	portal    *portal
	ct        *counter
	silent    bool // the appends queue no LINK event, and no low-water mark counts them
	express   bool // they are use-once entries for the priority list, and qualify

	burst burst
}

// catchUp carries out whatever should already have happened.
func (e *Engine) catchUp() {
	if e.front.Tail.Load() != e.front.Head || len(e.due) > 0 {
		e.drain()
	}
}

// catchUpAhead is catchUp for a step that only sends, polls or takes events. Inert
// appends need not hold that up: they are carried out before they could match.
func (e *Engine) catchUpAhead() {
	if f := e.front; len(e.due) > 0 || f.Tail.Load() != f.Head && f.Inert == 0 {
		e.drain()
	}
}

// classify sets Front.Inert.
func (e *Engine) classify() {
	inert := uint32(0)
	if d := &e.deferred; d.silent && !d.opsQueued && d.portal.unexpected.Len() == 0 {
		inert = 1
	}
	mem.Publish32(&e.front.Inert, inert)
}

// drain carries out the queued commands and the due triggers, in order.
func (e *Engine) drain() {
	f, d := e.front, &e.deferred
	if d.draining {
		return
	}
	d.draining = true
	tail := f.Tail.Load()
	if d.burst.permitted && tail != f.Head {
		d.burst.account(tail-f.Head, sys.Now())
	}
	for f.Head != tail {
		i := f.Head % frontCommands
		if f.Commands[i].Kind == appendMark {
			e.drainAppend()
			continue
		}
		done := e.drainOps(f.Commands[i:min(i+tail-f.Head, frontCommands)])
		mem.Publish32(&f.Head, f.Head+uint32(done))
		e.fire()
	}
	e.fire()
	e.classify()
	d.draining = false
}

// drainAppend carries out the oldest command, which is an append.
func (e *Engine) drainAppend() {
	f, d := e.front, &e.deferred
	i := f.Head % frontCommands
	en, a, p := d.spares[i], f.Commands[i].asAppend(), d.portal
	en.handle = f.Spares[i]                       // the express lane may have renamed it
	if f.Appends.Valid.Load() != 0 && p.roomy() { // the permit has done the checking
		en.fill(a, f.Appends.List, p.ni, span(a.ME.Start, a.ME.Length), d.ct)
		en.enrol(p)
	} else if d.verdict = e.admitLate(en, *a); d.verdict != nil {
		mem.Publish32(&f.Head, f.Head+1)
		return
	}
	e.place(en)
	e.restock(i)
	if e.afford(objectSize) != nil {
		f.Appends.Valid.Store(0) // so that the next one is refused
	}
	mem.Publish32(&f.Head, f.Head+1)
}

// admitLate is admit for a queued append whose permit no longer vouches for it.
func (e *Engine) admitLate(en *entry, a Append) error {
	p := &e.front.Appends
	a.NI, a.Portal, a.List = p.NI, p.Portal, p.List
	return e.admit(en, &a, AnyStyle)
}

// oldestInert returns the oldest command if it is an inert append, or else nil. Another thread
// may have queued an operation just as its permit was revoked, and be on its way to Sync.
func (e *Engine) oldestInert() *Append {
	f := e.front
	if c := &f.Commands[f.Head%frontCommands]; f.Tail.Load() != f.Head && f.Inert != 0 && c.Kind == appendMark && !e.deferred.draining {
		return c.asAppend()
	}
	return nil
}

// useIdleRound carries out one inert append, if there is one.
func (e *Engine) useIdleRound() {
	if d := &e.deferred; e.oldestInert() != nil {
		d.draining = true
		e.drainAppend()
		d.draining = false
	}
}

// drainOps carries out some of commands, of which the first is an operation, and returns how many.
func (e *Engine) drainOps(commands []Op) int {
	if n := e.repeat(commands); n > 0 {
		return n
	}
	o := &commands[0]
	if err := e.prepare(o); err != nil {
		e.deferred.verdict = err
	} else if s := e.start(o); s != nil {
		if e.deferred.backlogged = true; e.congested(s, 1) {
			e.front.Ops.Valid.Store(0) // so that the next one waits
		}
	}
	return 1
}

func (e *Engine) restock(i uint32) {
	en := e.newEntry()
	e.deferred.spares[i], e.front.Spares[i] = en, en.handle
}

// revoke precedes any change that could make a permit untrue.
func (e *Engine) revoke() {
	e.front.Ops.Valid.Store(0)
	e.front.Appends.Valid.Store(0)
	e.catchUp()
	e.precedent.session, e.deferred.silent = nil, false
	e.classify()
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

// Sync carries out the queued commands, and returns the verdict on the last. The producer
// calls it when a permit has been revoked under it, or its Depth is reached.
func (e *Engine) Sync() error {
	e.lock.acquire()
	e.catchUp()
	d, p := &e.deferred, &e.front.Ops
	err := d.verdict
	if d.verdict, p.Depth = nil, min(2*p.Depth, deepestQueue); d.backlogged {
		d.backlogged = false
		e.look()
	}
	if d.burst.permitted {
		e.extendBurst()
	}
	e.leave()
	return err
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
